groups <- split(P, P$arm)
pairs <- function(difference) mean(combn(groups, 2, function(two) difference(two[[1]], two[[2]])))
of_numbers <- function(name) pairs(function(a, b)
  abs(mean(a[[name]], na.rm = TRUE) - mean(b[[name]], na.rm = TRUE)) /
    sqrt((var(a[[name]], na.rm = TRUE) + var(b[[name]], na.rm = TRUE)) / 2))
of_categories <- function(name) pairs(function(a, b) {
  shares <- lapply(list(a, b), function(own) c(prop.table(table(own[[name]])))[-1])
  covariance <- Reduce(`+`, lapply(shares, function(p) diag(p, length(p)) - p %o% p)) / 2
  sqrt(mahalanobis(shares[[1]], shares[[2]], covariance))
})
report("rows", sapply(groups, nrow))
report("bmi", sapply(groups, function(own)
  with(own, c(mean(bmi, na.rm = TRUE), sd(bmi, na.rm = TRUE), quantile(bmi, 1:3 / 4, na.rm = TRUE), sum(is.na(bmi))))))
report("smoker", sapply(groups, function(own) with(own, c(sum(smoker, na.rm = TRUE), 100 * mean(smoker, na.rm = TRUE)))))
report("treated", sapply(groups, function(own) sum(own$treated)))
report("differences", c(of_numbers("bmi"), of_categories("smoker"), of_categories("treated"), of_categories("site")))
report("histogram", hist(P$age, c(0, 45, 55, 65, 75, 120), plot = FALSE)[c("counts", "density")] |> as.data.frame())

C <- P[!is.na(P$smoker), ]
chance <- fitted(exact_glm(treated ~ age + sex + smoker, binomial, C))
C$weight <- ifelse(C$treated == 1, 1 / chance, 1 / (1 - chance))
balance <- function(x, variance) {
  arms <- rev(split(seq_along(x), C$treated))
  unit <- sqrt(mean(sapply(arms, function(rows) variance(x[rows]))))
  before <- sapply(arms, function(rows) mean(x[rows]))
  after <- sapply(arms, function(rows) weighted.mean(x[rows], C$weight[rows]))
  c(before, -diff(before) / unit, after, -diff(after) / unit)
}
of_share <- function(x) mean(x) * (1 - mean(x))
report("balance", rbind(balance(C$age, var), balance(C$sex == "M", of_share), balance(C$smoker, of_share)))
effect <- exact_glm(relapsed ~ treated, quasibinomial, C, weights = weight)
report("effect", table_of(coef(effect), sandwich(effect)))
report("other_weights", c(sd(ifelse(C$treated == 1, 1, chance / (1 - chance))), sd(ifelse(C$treated == 1, 1 - chance, chance)),
                          sd(C$weight * ifelse(C$treated == 1, mean(C$treated), 1 - mean(C$treated)))))
