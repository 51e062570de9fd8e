test_that("subset and transform mean what they do in R", {
  prepare <- function(table) {
    table <- transform(table,
      rest = (age - 60) %% 7, whole = -(age - 60) %/% 7, power = (-2)^2 - -age^2 / (1 + 2) * 3,
      listed = dose %in% c(0.5, NA) | !arm %in% "drug", late = ifelse(seen >= as.Date("2021-01-01"), 1, 0),
      centred = pmax(dose - mean(dose, na.rm = T), -1) * log10(age)
    )
    subset(table, arm != "say \"no\"\\" & (dose > -1 | age > 80), c(rest, whole, power, listed, late, centred))
  }
  described <- quietly(fedra_describe(prepare(fedra_table(simulated(), "people")), quartiles = FALSE))
  pooled <- prepare(people)
  expect_equal(described$column, names(pooled))
  expect_equal(described$mean, unname(colMeans(pooled, na.rm = TRUE)))
})

test_that("what would mean something else is refused", {
  table <- fedra_table(fedra_simulate(tempdir()), "people")
  expect_error(transform(table, age = age + 1, old = age > 60), "second transform")
  expect_error(print(transform(table, top = max(age, dose))), "cannot run at the sites")
  expect_error(print(transform(table, whole = round(dose))), "cannot run at the sites")
  expect_error(print(transform(table, each = .(1:2))), "single one")
  expect_error(print(subset(table, arm != NA)), "is.na")
  expect_error(print(subset(table, arm %in% wanted)), "Write .(name)", fixed = TRUE)
  expect_error(fedra_summarise(table, "arm", mean = mean(age)), "as a string")
  for (misuse in alist(table$age, table$age <- 1, table[1:2, ], table[["age"]] <- 1, nrow(table), head(table))) {
    expect_error(eval(misuse), "no cells here")
  }
  expect_error(fedra_script(a = fedra_call("print(1); f", table)), "no name such as")
})

test_that("a study is one short script, in which text stays text", {
  table <- subset(fedra_table(fedra_simulate(tempdir()), "people"), arm == .("x\")\nprint(\""))
  script <- fedra_script(
    people = fedra_describe(table),
    fit = fedra_regression(survival::Surv(age, died) ~ splines::ns(dose, 2), table, reference = c(arm = "a"))
  )
  expect_equal(script, c(
    'people_1 = federated("people", type="frame")',
    'people_1 = people_1[people_1[, "arm"] == "x\\")\\nprint(\\"", ]',
    "people = describe(people_1)",
    '[summary, fit] = regression("Surv(age, died) ~ ns(dose, 2)", data=people_1, reference=list(arm="a"))',
    "output(people=people, fit=fit)"
  ))
})
