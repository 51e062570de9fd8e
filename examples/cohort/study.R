# The study of `study.dml`, in R. Run it in this folder.

library(fedra)

sites <- fedra_simulate("sites", secure_sums = TRUE)
labs <- subset(fedra_table(sites, "labs"), test == "creatinine")
creatinine <- fedra_summarise(labs, by = "patient_id", creatinine = "last(value, by=taken)")
patients <- fedra_table(sites, "patients") |>
  merge(creatinine, by = "patient_id", all.x = TRUE) |>
  transform(age = (admitted - born) %/% 365.25, years = (last_seen - admitted) / 365.25)

results <- fedra_study(
  table1 = fedra_describe(subset(patients, select = c(treatment, age, sex, diabetes, creatinine)), by = "treatment"),
  logistic = fedra_regression(complication ~ treatment + ns(age, 3) + diabetes + log(creatinine), patients, binomial),
  mixed = fedra_regression(complication ~ treatment + age + diabetes + (1 | site), patients, binomial),
  cox = fedra_regression(Surv(years, died) ~ treatment + age + diabetes + strata(site), patients),
  survival = fedra_survfit(Surv(years, died) ~ treatment, patients, times = c(1, 3, 5))
)
print(summary(results$cox))
