# The sites that a script runs at, as the flags of the `fedra` command.

fedra_simulate <- function(folder, secure_sums = FALSE) {
  federation("run", c(paste0("--simulate=", normalizePath(folder, mustWork = TRUE)), if (secure_sums) "--secure-sums"))
}

fedra_connect <- function(config = Sys.getenv("FEDRA_CONFIG"), wait = TRUE) {
  if (!nzchar(config)) stop("no coordinator is named; give the path of your fedra.toml, or set FEDRA_CONFIG")
  federation("submit", c(paste0("--config=", normalizePath(config, mustWork = TRUE)), if (wait) "--wait"))
}

federation <- function(verb, flags) structure(list(verb = verb, flags = flags), class = "fedra_federation")

fedra_run <- function(federation, script, arguments = list(), inputs = character()) {
  check_federation(federation)
  if (!are_all_named(arguments) || any(lengths(arguments) != 1)) stop("`arguments` is a list of single values, by name")
  values <- vapply(arguments, function(value) if (is.numeric(value)) number(value) else as.character(value), "")
  flags <- c(sprintf("--nvargs=%s=%s", names(arguments), values), sprintf("--input=%s", inputs))
  invisible(run_job(federation, sub("^-", "./-", path.expand(script)), flags, folder = NULL, shows_output = TRUE))
}

check_federation <- function(federation) {
  if (!inherits(federation, "fedra_federation")) stop("`federation` comes from fedra_simulate() or fedra_connect()")
}

are_all_named <- function(entries) length(entries) == 0 || (!is.null(names(entries)) && all(nzchar(names(entries))))
