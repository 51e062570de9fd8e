# R's values and expressions as DML. All of a user's text goes through `quoted`, so none of it can become code.

quoted <- function(text) {
  escapes <- c("\\" = "\\\\", "\"" = "\\\"", "\n" = "\\n", "\r" = "\\r", "\t" = "\\t")
  text <- enc2utf8(text)
  for (mark in names(escapes)) text <- gsub(mark, escapes[[mark]], text, fixed = TRUE)
  paste0("\"", text, "\"")
}

is_dml_name <- function(text) {
  keywords <- c(
    "if", "else", "while", "for", "parfor", "function", "return", "source", "TRUE", "FALSE", "pi", "Inf", "NaN"
  )
  grepl("\\A[A-Za-z][A-Za-z0-9_.]{0,200}\\z", text, perl = TRUE) & !text %in% keywords
}

# The fewest digits that give the same double.
number <- function(value) {
  if (is.na(value)) {
    return("NaN")
  }
  written <- sprintf("%.15g", as.double(value))
  if (as.double(written) == value) written else sprintf("%.17g", as.double(value))
}

# `arguments` are DML already, and may have names.
dml_call <- function(name, arguments) {
  labels <- if (is.null(names(arguments))) character(length(arguments)) else names(arguments)
  for (word in c(name, labels[nzchar(labels)])) {
    if (!is_dml_name(word)) stop(sprintf("DML allows no name such as `%s`", word), call. = FALSE)
  }
  sprintf("%s(%s)", name, paste0(labels, ifelse(nzchar(labels), "=", ""), unlist(arguments), collapse = ", "))
}

literal <- function(value) {
  is_several <- if (is.atomic(value)) length(value) != 1 || !is.null(names(value)) else identical(class(value), "list")
  if (inherits(value, "formula")) {
    quoted(formula_text(value))
  } else if (is_several) {
    dml_call("list", lapply(stats::setNames(seq_along(value), names(value)), function(at) literal(value[[at]])))
  } else if (is.atomic(value) && is.na(value)) {
    "NaN"
  } else if (inherits(value, "Date")) {
    dml_call("as.Date", quoted(format(value)))
  } else if (is.character(value) || is.factor(value)) {
    quoted(as.character(value))
  } else if (is.logical(value)) {
    as.character(value)
  } else if (is.numeric(value)) {
    number(value)
  } else {
    stop(sprintf("a study cannot take a value of the class %s", class(value)[1]), call. = FALSE)
  }
}

# fedra reads R's formulas itself. It knows `Surv` and `ns` without their packages.
formula_text <- function(formula) {
  plain <- function(part) {
    if (is_call_of(part, "::")) part[[3]] else if (is.call(part)) as.call(lapply(part, plain)) else part
  }
  filled <- with_values(as.call(as.list(formula)), environment(formula))
  gsub(" *\n *", " ", paste(deparse(plain(filled), width.cutoff = 500, control = "digits17"), collapse = "\n"))
}

is_call_of <- function(part, names) is.call(part) && is.name(part[[1]]) && as.character(part[[1]]) %in% names

# The operators that mean the same in both languages, from the loosest.
operators <- c(
  "|" = 1, "&" = 2, "!" = 3, "<" = 4, "<=" = 4, ">" = 4, ">=" = 4, "==" = 4, "!=" = 4, "+" = 5, "-" = 5,
  "*" = 6, "/" = 6, "^" = 7
)

element_wise <- c(
  "abs", "sign", "sqrt", "exp", "log", "floor", "ceiling", "is.na", "ifelse", "pmin", "pmax", "cut", "as.Date", "year",
  "month", "day"
)
statistics <- c("sum", "mean", "sd", "var", "min", "max", "median")

# A name is a column of the table in `variable`. The result is in parentheses if it binds less tightly than `needs`.
expression_text <- function(part, variable, needs = 0) {
  within <- function(text, binding) if (binding < needs) sprintf("(%s)", text) else text
  if (is.name(part)) {
    return(sprintf("%s[, %s]", variable, quoted(as.character(part))))
  }
  if (!is.call(part)) {
    if (length(part) != 1) stop("a value in a column's expression must be a single one", call. = FALSE)
    return(within(literal(part), if (is.numeric(part) && isTRUE(part < 0)) 0 else Inf))
  }
  name <- deparse(part[[1]])[1]
  operands <- as.list(part)[-1]
  if (name == "(") {
    expression_text(operands[[1]], variable, needs)
  } else if (name %in% c("==", "!=") && any(vapply(operands, function(one) is.atomic(one) && anyNA(one), NA))) {
    stop("nothing is equal to NA; is.na() finds missing values", call. = FALSE)
  } else if (name %in% c("log2", "log10") && length(operands) == 1) {
    expression_text(call("log", operands[[1]], as.double(sub("log", "", name))), variable, needs)
  } else if (name %in% c("%/%", "%%", "%in%")) {
    expression_text(rewritten(name, operands[[1]], operands[[2]]), variable, needs)
  } else if (name %in% names(operators) && length(operands) == 1) {
    within(paste0(name, expression_text(operands[[1]], variable, Inf)), if (name == "!") operators[["!"]] else 5)
  } else if (name %in% names(operators)) {
    binding <- operators[[name]]
    left <- expression_text(operands[[1]], variable, binding + name %in% c("^", "<", "<=", ">", ">=", "==", "!="))
    within(paste(left, name, expression_text(operands[[2]], variable, binding + 1)), binding)
  } else if (name == "cut") {
    operands <- as.list(match.call(cut.default, part))[-1]
    settings <- lapply(operands[-1], function(setting) literal(constant(setting)))
    dml_call(name, c(expression_text(operands$x, variable), settings))
  } else if (name %in% element_wise || name %in% statistics && length(operands) - "na.rm" %in% names(operands) == 1) {
    if (!is.null(operands[["na.rm"]])) operands[["na.rm"]] <- constant(operands[["na.rm"]])
    dml_call(name, lapply(operands, expression_text, variable))
  } else {
    known <- paste(c(element_wise, "log2", "log10", statistics), collapse = ", ")
    stop(sprintf("`%s` cannot run at the sites like this; these can: %s", name, known), call. = FALSE)
  }
}

variables_hint <- "Every name here is a column. Write .(name) for the value of a variable in R."

constant <- function(part) {
  tryCatch(eval(part, baseenv()), error = function(error) stop(error$message, "\n", variables_hint, call. = FALSE))
}

# DML's own `%/%` and `%%` round towards zero, and it has no `%in%`.
rewritten <- function(operator, left, right) {
  if (operator == "%in%") {
    values <- constant(right)
    tests <- lapply(as.list(values[!is.na(values)]), function(value) call("==", left, value))
    found <- if (length(tests) > 0) Reduce(function(a, b) call("|", a, b), tests) else FALSE
    return(if (anyNA(values)) bquote(is.na(.(left)) | .(found)) else bquote(!is.na(.(left)) & .(found)))
  }
  whole <- call("floor", call("/", left, right))
  if (operator == "%/%") whole else call("-", left, call("*", right, whole))
}
