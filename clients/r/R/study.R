# Results of tables at the sites. Each runs as a job of its own, or many as one study, which one approval covers.

# While `fedra_study` evaluates its arguments, a request is kept and not run.
state <- new.env()
state$is_collecting <- FALSE

fedra_regression <- function(formula, data, family = NULL, weights = NULL, cluster = NULL, ...) {
  if (is.function(family)) family <- family()
  options <- list(family = family)
  if (inherits(family, "family")) options <- list(family = tolower(family$family), link = family$link)
  columns <- Filter(Negate(is.null), list(weights = substitute(weights), cluster = substitute(cluster)))
  options <- c(options, lapply(columns, column_names, parent.frame()))
  request("regression", c(list(formula, data = data), options, list(...)), c("summary", "fit"), kept = "fit")
}

fedra_survfit <- function(formula, data, times = NULL, ...) {
  results <- c("curves", "medians", "grid", "atRisk")
  request("kaplanMeier", list(formula, data = data, times = if (!is.null(times)) as.list(times), ...), results)
}

fedra_describe <- function(data, by = NULL, ...) request("describe", list(data, by = by, ...), "summary")

fedra_call <- function(.name, ..., .results = "result") request(.name, list(...), .results)

request <- function(name, arguments, results, kept = results) {
  arguments <- Filter(Negate(is.null), arguments)
  tables <- Filter(function(argument) inherits(argument, "fedra_table"), arguments)
  if (length(tables) == 0) stop("the data must be a table from fedra_table()", call. = FALSE)
  if (!all(is_dml_name(results))) stop("the results need names that DML allows", call. = FALSE)
  asked <- structure(
    list(name = name, arguments = arguments, tables = unname(tables), results = results, kept = kept),
    class = "fedra_request"
  )
  if (state$is_collecting) asked else run_requests(list(result = asked))$result
}

fedra_study <- function(...) run_requests(collect(...))

fedra_script <- function(...) study_lines(collect(...))

collect <- function(...) {
  was_collecting <- state$is_collecting
  on.exit(state$is_collecting <- was_collecting)
  state$is_collecting <- TRUE
  requests <- list(...)
  if (length(requests) == 0 || !are_all_named(requests) || !all(vapply(requests, inherits, NA, "fedra_request"))) {
    stop("a study takes calls by name, as in fedra_study(fit = fedra_regression(...))", call. = FALSE)
  }
  if (anyDuplicated(names(requests)) || !all(is_dml_name(names(requests)))) {
    stop("the results need different names, of letters, digits, `_` and `.`", call. = FALSE)
  }
  requests
}

tables_of <- function(requests) unique(unlist(lapply(requests, `[[`, "tables"), recursive = FALSE, use.names = FALSE))

study_lines <- function(requests) {
  tables <- tables_of(requests)
  taken <- names(requests)
  variables <- character()
  lines <- character()
  for (table in tables) {
    variable <- variable_name(part_of(table, "name"), taken)
    lines <- c(lines, table_lines(table, variable, taken))
    variables <- c(variables, variable)
    taken <- c(taken, variable)
  }
  written <- function(argument) {
    at <- Position(function(table) identical(table, argument), tables)
    if (is.na(at)) literal(argument) else variables[at]
  }
  for (name in names(requests)) lines <- c(lines, request_lines(requests[[name]], name, written, taken))
  c(lines, dml_call("output", stats::setNames(names(requests), names(requests))))
}

request_lines <- function(request, name, written, taken) {
  own <- utils::tail(make.unique(c(taken, request$results), sep = "_"), length(request$results))
  names(own) <- request$results
  if (length(request$kept) == 1) own[[request$kept]] <- name
  left <- if (length(own) == 1) own else sprintf("[%s]", paste(own, collapse = ", "))
  lines <- paste(left, "=", dml_call(request$name, lapply(request$arguments, written)))
  if (length(request$kept) == 1) lines else c(lines, paste(name, "=", dml_call("list", own[request$kept])))
}

run_requests <- function(requests) {
  federations <- unique(lapply(tables_of(requests), part_of, "federation"))
  if (length(federations) > 1) stop("the tables of one study must be of the same sites", call. = FALSE)
  folder <- tempfile()
  dir.create(folder)
  on.exit(unlink(folder, recursive = TRUE))
  writeLines(study_lines(requests), file.path(folder, "study.dml"), useBytes = TRUE)
  with_hint <- function(error) {
    if (grepl("no column", conditionMessage(error))) error$message <- paste0(error$message, "\n", variables_hint)
    stop(error)
  }
  tryCatch(run_job(federations[[1]], "study.dml", NULL, folder, shows_output = FALSE), fedra_script_error = with_hint)
}
