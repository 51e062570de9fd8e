curves <- survfit(Surv(exit, died) ~ sex, P)
at <- summary(curves, times = c(365, 730, 1095))
report("survival", cbind(at$surv, at$std.err, at$lower, at$upper), 0.003, absolute = TRUE)
# A site does not tell how many fail at that very time, and its counts are estimated where it has too few.
report("events", at$n.event, 2, absolute = TRUE)
report("at_risk", at$n.risk, 4, absolute = TRUE)
report("sizes", summary(curves)$table[, c("records", "events")])
report("medians", summary(curves)$table[, c("median", "0.95LCL", "0.95UCL")], 0.02)

# Where the times are few, the grid has them all and the curve is exact.
P$year <- pmin(ceiling(P$exit / 365), 3)
yearly <- survfit(Surv(year, died) ~ 1, P, conf.type = "log-log")
report("exact", with(summary(yearly), cbind(time, n.risk, n.event, surv, std.err, lower, upper, 0)))
report("exact_median", summary(yearly)$table[c("median", "0.95LCL", "0.95UCL")])

test <- survdiff(Surv(exit, died) ~ arm + sex + strata(site), P)
report("log_rank", c(test$chisq, test$pvalue))
report("expected", cbind(rowSums(test$obs), rowSums(test$exp)))
report("stratified", survdiff(Surv(exit, died) ~ smoker + strata(site, stage), P)$chisq)
report("across_sites", survdiff(Surv(exit, died) ~ arm, P)$chisq, 0.02)
report("tied_across_sites", survdiff(Surv(year * 365.25, died) ~ arm, P)$chisq)
report("tied_median", summary(survfit(Surv(year * 365.25, died) ~ 1, P))$table[c("median", "0.95LCL", "0.95UCL")])
