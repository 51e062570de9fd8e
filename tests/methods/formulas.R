check <- function(label, formula, data = P) {
  model <- lm(formula, data)
  report(label, coefficients_of(model))
  names_of(paste0(label, "_names"), names(coef(model)))
}
Q <- transform(P, arm = relevel(arm, "placebo"))
check("crossed", sbp ~ arm * sex + smoker + bmi, Q)
check("slopes", sbp ~ arm + arm:age + sex:smoker:dose)
check("no_intercept", sbp ~ 0 + arm + sex + age)
check("cells", sbp ~ arm:sex - 1)
check("dot", log(sbp) ~ .^2 - age:dose, P[c("sbp", "age", "dose", "sex")])
check("functions", sbp ~ I(age^2) + log(dose) + sqrt(bmi) + I(bmi > 27 & age < 70) + factor(stage) + offset(age/10))
check("nested", sbp ~ sex/age + relevel(factor(stage), "3") + I(arm %in% c("low", "high")) + site)
check("splines", sbp ~ ns(age, 4) + ns(bmi, df = 2) * sex + ns(dose, 1))
check("polynomials", sbp ~ poly(age, 3) + poly(dose, 2, raw = TRUE) + scale(bmi))
check("mean", sbp ~ 1)
report("stated", coefficients_of(lm(
  sbp ~ ns(age, knots = c(55, 62), Boundary.knots = c(45, 75)) + ns(dose, 3, Boundary.knots = c(5, 30)) +
    factor(stage, levels = c(3, 1, 2)) + cut(bmi, c(0, 25, 30, Inf)), P)))

model <- exact_glm(relapsed ~ arm + ns(age, 3) + poly(dose, 2) + scale(bmi), binomial, P[P$age < 70, ])
report("rows", c(nobs(model), length(model$na.action)))
# These rows lack a level, and lie beyond the knots.
other <- P[P$age >= 70 & P$arm != "high", ]
chance <- predict(model, other, type = "response")
report("predicted", c(sum(is.na(chance)), mean(chance, na.rm = TRUE), sd(chance, na.rm = TRUE),
                      mean(predict(model, other), na.rm = TRUE)))
