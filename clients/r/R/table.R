# A table at the sites is the steps that make it. Nothing runs until a result is asked of it.

fedra_table <- function(federation, name) {
  check_federation(federation)
  if (!is.character(name) || length(name) != 1 || is.na(name)) stop("`name` is that of one data set")
  structure(list(federation = federation, name = name, steps = list()), class = "fedra_table")
}

# A table has no `$`, so that no one takes it for a data frame.
part_of <- function(table, name) .subset2(table, name)

with_step <- function(table, kind, ...) {
  parts <- unclass(table)
  parts$steps <- c(parts$steps, list(list(kind = kind, ...)))
  structure(parts, class = "fedra_table")
}

# Puts in the R values that the expression marks with `.()`.
with_values <- function(expression, where) do.call(bquote, list(expression, where))

subset.fedra_table <- function(x, subset, select, ...) {
  if (...length() > 0) stop("a table at the sites takes only `subset` and `select`")
  if (!missing(subset)) x <- with_step(x, "filter", condition = with_values(substitute(subset), parent.frame()))
  if (!missing(select)) x <- with_step(x, "select", columns = column_names(substitute(select), parent.frame()))
  x
}

# From `c(age, sex)`, or from names as strings.
column_names <- function(expression, where) {
  expression <- with_values(expression, where)
  parts <- if (is_call_of(expression, "c")) as.list(expression)[-1] else list(expression)
  are_names <- vapply(parts, function(one) is.name(one) || is.character(one), NA)
  if (!all(are_names)) stop("columns are given by their names here", call. = FALSE)
  unlist(lapply(parts, as.character), use.names = FALSE)
}

transform.fedra_table <- function(`_data`, ...) {
  values <- lapply(eval(substitute(alist(...))), with_values, parent.frame())
  if (!are_all_named(values)) stop("each new column needs its name")
  for (at in seq_along(values)) {
    # R would take the column as it was before this call, and DML as it is after the assignment.
    if (any(tolower(all.vars(values[[at]])) %in% tolower(names(values)[seq_len(at - 1)]))) {
      stop(sprintf("`%s` uses a column that this call assigns; use a second transform()", names(values)[at]))
    }
    `_data` <- with_step(`_data`, "assign", column = names(values)[at], value = values[[at]])
  }
  `_data`
}

merge.fedra_table <- function(x, y, ...) {
  if (!inherits(y, "fedra_table") || !identical(part_of(x, "federation"), part_of(y, "federation"))) {
    stop("`y` must be a table of the same sites")
  }
  with_step(x, "merge", other = y, options = lapply(list(...), literal))
}

na.omit.fedra_table <- function(object, ...) with_step(object, "complete")

fedra_summarise <- function(table, by, ...) {
  if (any(vapply(eval(substitute(alist(...))), is_call_of, NA, c(statistics, "first", "last", "count")))) {
    stop('a statistic is given as a string, as in `hdl = "mean(value)"`')
  }
  with_step(table, "summarise", options = lapply(list(by = by, ...), literal))
}

print.fedra_table <- function(x, ...) {
  cat("A table at the sites:", table_lines(x, variable_name(part_of(x, "name"), character()), character()), sep = "\n")
  invisible(x)
}

# A name for a variable that is not yet `taken`.
variable_name <- function(wanted, taken) {
  wanted <- if (is_dml_name(wanted)) wanted else "data"
  utils::tail(make.unique(c(taken, wanted), sep = "_"), 1)
}

# The lines of DML that leave the table in `variable`. They assign to no other name that is `taken`.
table_lines <- function(table, variable, taken) {
  assigned <- function(value) paste(variable, "=", value)
  lines <- assigned(dml_call("federated", c(quoted(part_of(table, "name")), type = quoted("frame"))))
  for (step in part_of(table, "steps")) {
    lines <- c(lines, switch(step$kind,
      filter = assigned(sprintf("%s[%s, ]", variable, expression_text(step$condition, variable))),
      select = assigned(sprintf("%s[, %s]", variable, literal(as.list(step$columns)))),
      assign = sprintf("%s[, %s] = %s", variable, quoted(step$column), expression_text(step$value, variable)),
      complete = assigned(dml_call("dropIncomplete", variable)),
      summarise = assigned(dml_call("summarise", c(variable, step$options))),
      merge = {
        other <- variable_name(part_of(step$other, "name"), c(taken, variable))
        joined <- assigned(dml_call("merge", c(variable, other, step$options)))
        c(table_lines(step$other, other, c(taken, variable)), joined)
      }
    ))
  }
  lines
}
