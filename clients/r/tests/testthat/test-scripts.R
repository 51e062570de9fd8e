run <- function(lines, ...) {
  script <- tempfile(fileext = ".dml")
  writeLines(lines, script)
  suppressMessages(fedra_run(simulated(), script, ...))
}

test_that("a script's results have R's types", {
  lines <- c(
    'P = federated("people", type="frame")', 'print("hello " + $who)', 'M = matrix("1 2 3 4", rows=2, cols=2)',
    "M[1, 1] = NaN", "M[2, 2] = -Inf", 'F = as.frame(list("a", "b"), list("x"))',
    'output(share=$share, first=min(P[, "seen"]), M=M, arms=table(P[, "arm"]), F=F, more=list(a=1, b="x"))'
  )
  expect_output(results <- run(lines, arguments = list(who = "you", share = 1 / 3)), "hello you")
  expect_identical(results$share, 1 / 3)
  expect_identical(results$first, min(people$seen))
  expect_identical(results$M, rbind(c(NA, 2), c(3, -Inf)))
  expect_equal(results$arms[[2]], as.vector(table(people$arm)))
  expect_identical(results$F, data.frame(x = c("a", "b")))
  expect_equal(results$more, list(a = 1, b = "x"))
})

test_that("errors, refusals and warnings are conditions", {
  expect_error(run("x = colMean(1)"), "did you mean `colMeans`", class = "fedra_script_error")
  expect_error(run('print(federated("people", type="frame"))'), "refuses", class = "fedra_refused")
  expect_warning(run('warning("mind this")'), "mind this")
})
