# A script's named results, from their JSON to R's own types.

decode_entries <- function(entries) {
  values <- lapply(entries, decode)
  labels <- texts(lapply(entries, `[[`, "name"))
  if (!all(is.na(labels))) names(values) <- ifelse(is.na(labels), "", labels)
  values
}

decode <- function(entry) {
  switch(entry$type,
    double = numbers(list(entry$value)),
    date = dates(list(entry$value)),
    matrix = decode_matrix(entry),
    table = decode_table(entry),
    frame = list2DF(stats::setNames(lapply(entry$columns, decode_column), texts(lapply(entry$columns, `[[`, "name")))),
    list = as_fit(decode_entries(entry$entries)),
    entry$value
  )
}

decode_matrix <- function(entry) {
  cells <- numbers(unlist(entry$cells, recursive = FALSE))
  labels <- list(unlist(entry$rowNames), unlist(entry$columnNames))
  matrix(cells, entry$shape[[1]], entry$shape[[2]], byrow = TRUE, dimnames = if (any(lengths(labels) > 0)) labels)
}

# The names of the rows become the first column, since they may repeat.
decode_table <- function(entry) {
  cells <- decode_matrix(entry)
  columns <- lapply(seq_len(ncol(cells)), function(at) unname(cells[, at]))
  list2DF(stats::setNames(c(list(texts(entry$rowNames)), columns), c(entry$heading, colnames(cells))))
}

decode_column <- function(column) {
  switch(column$type,
    STRING = ,
    TEXT = ,
    CATEGORY = texts(column$cells),
    DATE = dates(column$cells),
    BOOLEAN = as.logical(numbers(column$cells)),
    DURATION = as.difftime(numbers(column$cells), units = "days"),
    numbers(column$cells)
  )
}

# A number that is not finite comes as a string. DML's NaN is R's missing value.
numbers <- function(cells) {
  vapply(cells, function(cell) if (is.null(cell) || identical(cell, "NaN")) NA_real_ else as.double(cell), 0)
}

texts <- function(cells) vapply(cells, function(cell) if (is.null(cell)) NA_character_ else cell, "")

dates <- function(cells) {
  written <- texts(cells)
  has_time <- !is.na(written) & nchar(written) > 10
  if (!any(has_time)) {
    return(as.Date(written))
  }
  as.POSIXct(ifelse(has_time, written, paste(written, "00:00:00")), tz = "UTC", format = "%Y-%m-%d %H:%M:%OS")
}

as_fit <- function(parts) if (identical(parts[["kind"]], "regression")) structure(parts, class = "fedra_fit") else parts
