# Made-up people, pooled and at three simulated sites.

set.seed(7)
people <- data.frame(
  age = round(runif(600, 30, 90)),
  arm = sample(c("drug", "placebo", "say \"no\"\\"), 600, replace = TRUE),
  dose = round(rnorm(600), 2),
  seen = as.Date("2020-01-01") + sample(0:900, 600, replace = TRUE)
)
people$cost <- round(100 + people$age + 10 * people$dose + rnorm(600, sd = 20), 1)
people$died <- rbinom(600, 1, plogis((people$age - 60) / 20))
people$dose[seq(3, 600, 10)] <- NA

# Skips the test if there is no `fedra` command, unless tests may not be skipped.
simulated <- function() {
  is_installed <- nzchar(Sys.which(Sys.getenv("FEDRA_BINARY", "fedra")))
  if (!nzchar(Sys.getenv("FEDRA_TEST_NO_SKIP"))) skip_if_not(is_installed, "it needs the `fedra` command")
  folder <- tempfile()
  for (site in 1:3) {
    dir.create(file.path(folder, site), recursive = TRUE)
    write.csv(people[200 * (site - 1) + 1:200, ], file.path(folder, site, "people.csv"), row.names = FALSE)
  }
  fedra_simulate(folder)
}

quietly <- function(job) suppressWarnings(suppressMessages(job))
