# Rubin's rules are exact for given imputations.
filled <- lapply(c(22, 26, 31), function(value) transform(P, bmi = ifelse(is.na(bmi), value + dose / 10, bmi)))
check <- function(label, fits) {
  pooled <- pool(as.mira(fits))
  report(label, cbind(summary(pooled, conf.int = TRUE)[c("estimate", "std.error", "p.value", "2.5 %", "97.5 %", "df")], pooled$pooled$fmi))
}
check("linear", lapply(filled, function(own) lm(sbp ~ bmi, own)))
check("logistic", lapply(filled, function(own) exact_glm(relapsed ~ bmi + age, binomial, own)))

# The draws differ, so with 20 imputations each estimate is within half its error of R's with 200, and each error within 10%.
imputed <- mice(P[c("sbp", "age", "bmi", "smoker", "arm", "relapsed")], m = 200, method = c("", "", "norm", "logreg", "", ""),
                seed = 1, printFlag = FALSE)
pooled <- summary(pool(with(imputed, lm(sbp ~ bmi + smoker + age))))
for (j in 1:4) report(paste0("imputed", j), pooled$estimate[j], signif(pooled$std.error[j] / 2, 2), absolute = TRUE)
report("imputed_errors", pooled$std.error, 0.1)
