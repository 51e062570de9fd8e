# What R's defaults would do to the list behind a table or a fit, with no error and to no purpose.

refuse_on_table <- function(...) {
  stop(
    "a table at the sites has no cells here; use subset(), transform(), merge() and fedra_describe()",
    call. = FALSE
  )
}

`$.fedra_table` <- function(x, name) refuse_on_table()
`$<-.fedra_table` <- function(x, name, value) refuse_on_table()
`[.fedra_table` <- function(x, ...) refuse_on_table()
`[<-.fedra_table` <- function(x, ..., value) refuse_on_table()
`[[.fedra_table` <- function(x, ...) refuse_on_table()
`[[<-.fedra_table` <- function(x, ..., value) refuse_on_table()
`names<-.fedra_table` <- function(x, value) refuse_on_table()
names.fedra_table <- function(x) refuse_on_table()
dim.fedra_table <- function(x) refuse_on_table()
summary.fedra_table <- function(object, ...) refuse_on_table()

residuals.fedra_fit <- function(object, ...) stop("a value for each row stays at its site", call. = FALSE)
fitted.fedra_fit <- residuals.fedra_fit
