fine <- list(rhoend = 1e-11, maxfun = 1e5)
linear <- function(formula, ...)
  do.call(lmer, list(formula, P, ..., control = lmerControl("bobyqa", optCtrl = fine)))
laplace <- function(formula, family)
  glmer(formula, P, family, control = glmerControl("bobyqa", optCtrl = fine, tolPwrss = 1e-13))
# lme4 searches with no derivatives, and takes the Hessian of Laplace's approximation by finite differences.
check <- function(label, model, bound = 1e-6, error_bound = bound) {
  spreads <- as.data.frame(VarCorr(model))$sdcor
  report(label, c(fixef(model), spreads * (spreads > 1e-6), logLik(model)), bound)
  report(paste0(label, "_errors"), coef(summary(model))[, 2], error_bound)
}
by_site <- linear(sbp ~ arm + age + bmi + (1 | site))
check("linear_site", by_site)
report("effects", ranef(by_site)$site)
report("predicted", c(sd(predict(by_site)), sd(predict(by_site, re.form = NA))))
report("terms", drop1(lmer(sbp ~ arm + age + bmi + (1 | site), P[!is.na(P$bmi), ], REML = FALSE), test = "Chisq")[-1, "LRT"])
check("linear_ward", linear(sbp ~ arm + age + (1 | unit), weights = P$w))
check("likelihood", linear(sbp ~ 1 + (1 | unit), REML = FALSE))
check("singular", suppressMessages(linear(years ~ sex + (1 | site))))
check("logistic_site", laplace(relapsed ~ arm + I(age / 10 - 6) + smoker + (1 | site), binomial), 1e-5, 3e-4)
check("logistic_ward", laplace(relapsed ~ arm + I(age / 10 - 6) + (1 | unit), binomial), 1e-5, 3e-4)
check("binomial_ward", laplace(cbind(successes, trials - successes) ~ sex + (1 | unit), binomial), 1e-5, 3e-4)
check("poisson_site", laplace(visits ~ arm + offset(log(years)) + (1 | site), poisson), 1e-5, 3e-4)
check("poisson_ward", laplace(visits ~ arm + sex + offset(log(years)) + (1 | unit), poisson), 1e-5, 3e-4)
