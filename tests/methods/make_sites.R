# Makes the made-up people in sites/. Run it in this folder.
set.seed(2027)
sizes <- c(east = 500, north = 700, south = 400, west = 600)
shifts <- c(east = -0.4, north = 0.1, south = 0.5, west = -0.1)
for (site in names(sizes)) {
  n <- sizes[[site]]
  ward <- sample(n %/% 12, n, replace = TRUE)
  effect <- rnorm(n %/% 12, sd = 0.6)[ward] + shifts[[site]]
  age <- round(rnorm(n, 60 + 5 * shifts[[site]], 11))
  sex <- sample(c("F", "M"), n, replace = TRUE)
  smoker <- runif(n) < 0.3
  arm <- sample(c("high", "low", "placebo"), n, replace = TRUE)
  bmi <- round(rlnorm(n, log(26) + 0.003 * (age - 60), 0.15), 1)
  dose <- round(runif(n, 1, 40), 2)
  treated <- rbinom(n, 1, plogis(0.04 * (age - 60) + 0.5 * smoker - 0.3))
  eta <- effect + 0.03 * (age - 60) + 0.3 * (sex == "M") + 0.4 * smoker - 0.3 * (arm == "low") - 0.6 * (arm == "high")
  years <- round(runif(n, 0.5, 4), 2)
  trials <- sample(3:9, n, replace = TRUE)
  failure <- ceiling(900 * rweibull(n, 1.4) * exp(-eta / 1.4))
  leaving <- ceiling(runif(n, 60, 2000))
  exit <- pmin(failure, leaving)
  people <- data.frame(
    id = paste0(toupper(substr(site, 1, 1)), seq_len(n)), ward, arm, sex, smoker, age, bmi, dose, treated,
    stage = sample(1:4, n, replace = TRUE), sbp = round(130 + 6 * eta + 0.5 * bmi + rnorm(n, sd = 9), 1),
    relapsed = ifelse(runif(n) < plogis(eta - 0.5), "yes", "no"), years,
    visits = rnbinom(n, mu = years * exp(0.6 * eta), size = 2.5), trials, successes = rbinom(n, trials, plogis(eta)),
    cost = round(rgamma(n, 3, 3 / exp(5 + 0.3 * eta)), 2), entry = floor(exit * runif(n) * (runif(n) < 0.6)), exit,
    died = as.integer(failure <= leaving), w = round(rlnorm(n, 0, 0.4), 3))
  people$bmi[runif(n) < 0.12] <- NA
  people$smoker[runif(n) < 0.08] <- NA
  dir.create(file.path("sites", site), recursive = TRUE, showWarnings = FALSE)
  write.csv(people, file.path("sites", site, "people.csv"), row.names = FALSE, quote = FALSE, na = "")
}
