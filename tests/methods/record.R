# Records what R gives on the pooled people. Each NAME.R writes NAME.out, which NAME.dml must match. Run it in this folder.
# A line has a label, how it may differ, and its numbers. They may differ by `bound` times their size, or with
# `absolute` by that bound itself.
suppressMessages(for (package in c("survival", "splines", "sandwich", "lme4", "MASS", "mice")) library(package, character.only = TRUE))
invisible(Sys.setlocale("LC_COLLATE", "C"))
P <- do.call(rbind, lapply(dir("sites"), function(site)
  cbind(read.csv(file.path("sites", site, "people.csv"), na.strings = "", stringsAsFactors = TRUE), site = site)))
P$site <- factor(P$site)
P$unit <- interaction(P$site, P$ward, drop = TRUE)
tight <- list(epsilon = 1e-14, maxit = 200)

report <- function(label, values, bound = 1e-6, absolute = FALSE) {
  numbers <- sprintf("%.12g", as.numeric(t(as.matrix(values))))
  cat(label, if (absolute) "absolute" else "relative", bound, sub("NA", "NaN", numbers), "\n")
}
names_of <- function(label, names) cat(label, "text", paste(names, collapse = " | "), "\n")
table_of <- function(estimate, covariance) cbind(estimate, sqrt(diag(as.matrix(covariance))))
coefficients_of <- function(model) table_of(coef(model), vcov(model))
# One more step makes the covariance that of the final coefficients.
exact_glm <- function(...) {
  call <- match.call()
  call[[1]] <- quote(glm)
  call$control <- tight
  call$start <- coef(suppressWarnings(eval(call, parent.frame())))
  suppressWarnings(eval(call, parent.frame()))
}

for (case in setdiff(dir(pattern = "\\.R$"), c("record.R", "make_sites.R"))) {
  lines <- capture.output(source(case, local = new.env()))
  writeLines(trimws(lines), sub("\\.R$", ".out", case))
}
versions <- sapply(c("base", "survival", "sandwich", "lme4", "MASS", "mice"), function(name) format(packageVersion(name)))
writeLines(paste(names(versions), versions), "versions.txt")
