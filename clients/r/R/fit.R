# The usual methods of a fitted model.

coef.fedra_fit <- function(object, ...) stats::setNames(object$summary$estimate, object$summary$term)

vcov.fedra_fit <- function(object, ...) {
  covariance <- as.matrix(object$covariance[-1])
  dimnames(covariance) <- list(object$summary$term, object$summary$term)
  covariance
}

# As in R, a Cox model counts its events.
nobs.fedra_fit <- function(object, ...) if (is.null(object[["events"]])) object[["rows"]] else object[["events"]]

confint.fedra_fit <- function(object, parm, level = 0.95, ...) {
  table <- object$summary
  # A pooled fit has degrees of freedom for each term.
  df <- if (!is.null(table[["df"]])) table[["df"]] else if (!is.null(table[["t"]])) object[["df"]] else Inf
  margin <- stats::qt((1 + level) / 2, df) * table$std.error
  limits <- cbind(table$estimate - margin, table$estimate + margin)
  dimnames(limits) <- list(table$term, paste(format(100 * (1 + c(-level, level)) / 2, trim = TRUE, digits = 3), "%"))
  if (missing(parm)) limits else limits[parm, , drop = FALSE]
}

summary.fedra_fit <- function(object, ...) {
  table <- object$summary
  statistic <- names(table)[4]
  coefficients <- as.matrix(table[2:5])
  dimnames(coefficients) <- list(
    table$term, c("Estimate", "Std. Error", paste(statistic, "value"), sprintf("Pr(>|%s|)", statistic))
  )
  structure(
    list(title = object[["title"]], coefficients = coefficients, table = table, notes = unlist(object[["notes"]])),
    class = "summary.fedra_fit"
  )
}

print.summary.fedra_fit <- function(x, ...) {
  cat(x$title, "\n\n", sep = "")
  stats::printCoefmat(x$coefficients, ...)
  ratios <- grep("ratio", names(x$table))
  if (length(ratios) > 0) {
    cat("\n")
    print(data.frame(x$table[ratios], row.names = x$table$term, check.names = FALSE), digits = 4)
  }
  cat("", x$notes, sep = "\n")
  invisible(x)
}

print.fedra_fit <- function(x, ...) {
  cat(x[["title"]], "\n\n", sep = "")
  print(coef(x), ...)
  invisible(x)
}
