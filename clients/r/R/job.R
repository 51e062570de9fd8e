# Runs the `fedra` command, and follows its events.

# How long a cancelled job has to tell its sites or its coordinator, before its process is killed.
milliseconds_to_cancel <- 30000

# The class of the error for each exit status.
error_classes <- c(
  "1" = "fedra_script_error", "2" = "fedra_usage_error", "3" = "fedra_refused", "4" = "fedra_unavailable",
  "130" = "fedra_cancelled"
)

binary <- function() {
  path <- Sys.which(Sys.getenv("FEDRA_BINARY", "fedra"))
  if (!nzchar(path)) stop("the `fedra` command is not on the PATH; install it, or set FEDRA_BINARY", call. = FALSE)
  normalizePath(unname(path))
}

# Gives the script's named results. An interrupt, or any other way out of here, cancels the job.
run_job <- function(federation, script, flags, folder, shows_output) {
  outputs <- tempfile(fileext = ".json")
  stderr <- tempfile()
  own_flags <- c(paste0("--outputs=", outputs), "--json", "--attached")
  arguments <- c(federation$verb, script, federation$flags, flags, own_flags)
  process <- processx::process$new(binary(), arguments, stdout = "|", stderr = stderr, wd = folder, encoding = "UTF-8")
  on.exit({
    cancel(process)
    unlink(c(outputs, stderr))
  })

  job <- new.env()
  job$started <- Sys.time()
  while (process$is_incomplete_output()) {
    if (process$poll_io(1000)[["output"]] == "timeout") show_progress(job)
    for (line in process$read_output_lines()) handle(job, jsonlite::parse_json(line), shows_output)
  }
  clear_progress(job)
  process$wait()
  remarks <- readLines(stderr, warn = FALSE, encoding = "UTF-8")
  for (line in grep("^warning: ", remarks, value = TRUE)) show_log(line)
  status <- process$get_exit_status()
  if (status != 0) {
    text <- sub("^error: ", "", if (is.null(job$error)) paste(remarks, collapse = "\n") else job$error)
    class <- error_classes[as.character(status)]
    stop(errorCondition(text, class = c(unname(class[!is.na(class)]), "fedra_error"), status = status))
  }
  if (file.exists(outputs)) decode_entries(jsonlite::read_json(outputs)$outputs) else list()
}

cancel <- function(process) {
  if (process$is_alive()) {
    process$interrupt()
    process$wait(milliseconds_to_cancel)
    process$kill()
  }
}

handle <- function(job, event, shows_output) {
  if (event$event == "progress") {
    job$round <- event$round
    show_progress(job)
  } else if (event$event %in% c("output", "log")) {
    clear_progress(job)
    lines <- strsplit(event$text, "\n", fixed = TRUE)[[1]]
    if (event$event == "log") {
      for (line in lines) show_log(line)
    } else if (shows_output) {
      cat(event$text)
    } else {
      # The library's report is not shown, and its caveats must be.
      for (line in grep("^approximate: ", lines, value = TRUE)) message(line)
    }
  } else if (!is.null(event[["error"]])) {
    job$error <- event[["error"]]
  }
}

show_log <- function(line) {
  if (startsWith(line, "warning: ")) warning(sub("^warning: ", "", line), call. = FALSE) else message(line)
}

show_progress <- function(job) {
  seconds <- as.integer(difftime(Sys.time(), job$started, units = "secs"))
  if (interactive() && seconds >= 1) {
    job$shown <- paste0(sprintf("%d:%02d elapsed", seconds %/% 60, seconds %% 60), sprintf(", round %d", job$round))
    message("\r", job$shown, appendLF = FALSE)
  }
}

clear_progress <- function(job) {
  if (!is.null(job$shown)) message("\r", strrep(" ", nchar(job$shown)), "\r", appendLF = FALSE)
  job$shown <- NULL
}
