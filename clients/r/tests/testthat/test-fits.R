test_that("a linear model is that of lm", {
  fit <- quietly(fedra_regression(cost ~ age + dose * arm, fedra_table(simulated(), "people")))
  pooled <- lm(cost ~ age + dose * arm, people)
  expect_equal(coef(fit), coef(pooled))
  expect_equal(vcov(fit), vcov(pooled))
  expect_equal(confint(fit, c("age", "dose"), level = 0.9), confint(pooled, c("age", "dose"), level = 0.9))
  expect_equal(coef(summary(fit)), coef(summary(pooled)))
  expect_equal(nobs(fit), nobs(pooled))
  expect_output(print(summary(fit)), "60 rows are left out")
})

test_that("a family, its link and values from R reach the model", {
  power <- 1 / 3
  fit <- quietly(fedra_regression(died ~ I(age^.(power)), fedra_table(simulated(), "people"), binomial("probit")))
  pooled <- glm(died ~ I(age^power), binomial("probit"), people, control = list(epsilon = 1e-14))
  expect_equal(unname(confint(fit)), unname(confint.default(pooled)), tolerance = 1e-6)
  expect_equal(colnames(coef(summary(fit))), colnames(coef(summary(pooled))))
})

test_that("weights are a column, and na.omit leaves rows out", {
  age <- "dose"
  table <- fedra_table(simulated(), "people")
  fit <- quietly(fedra_regression(cost ~ arm, na.omit(table), weights = age))
  expect_equal(coef(fit), coef(lm(cost ~ arm, na.omit(people), weights = age)))
  expect_error(residuals(fit), "stays at its site")
  expect_error(quietly(fedra_describe(subset(table, age > limit))), "Write .(name)", fixed = TRUE)
})
