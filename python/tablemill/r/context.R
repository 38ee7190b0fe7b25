# What a parameter called `ctx` is given.

FORMS <- c(data.frame = "data_frame", arrow = "arrow", spark = "spark", files = "files", object = "object")
STATE_MARK <- "R:"

new_context <- function(task) {
  ctx <- new.env(parent = emptyenv())
  ctx$vars <- structure(list(), values = task$vars, class = "tablemill_vars")
  # The table's last step may have been in another language, whose state means nothing here.
  ctx$state <- if (startsWith(task$state %||% "", STATE_MARK)) unserialize(charToRaw(substring(task$state, 3, 1e9))) else list()
  ctx$secrets <- structure(list(), values = task$secrets, class = "tablemill_secrets")
  ctx$root <- root
  ctx$log <- function(...) cat(..., "\n", sep = "")
  ctx$is_whole <- function(parameter) {
    used$asked_whole <- c(used$asked_whole, parameter)
    Find(function(handed) handed$alias == parameter, task$inputs)$whole
  }
  ctx$read <- function(table, as = "data.frame") load_input(need(table, FORMS[[match.arg(as, names(FORMS))]]))
  ctx
}

saved_state <- function(ctx) {
  if (length(ctx$state)) paste0(STATE_MARK, rawToChar(serialize(ctx$state, NULL, ascii = NA)))
}

# Reading a variable is noted, so that only those that are read make the step stale.
read_var <- function(x, name, ...) {
  used$vars <- c(used$vars, name)
  value <- attr(x, "values")[[name]]
  if (is.list(value) && is.null(names(value)) && !any(vapply(value, is.list, TRUE))) unlist(value) else value
}

all_vars <- function(x, ...) {
  used$all_vars <- TRUE
  attr(x, "values")
}

read_secret <- function(x, name, ...) {
  name <- chartr("-", "_", tolower(name))
  attr(x, "values")[[name]] %||% stop("the secret `", name, "` is not set; run `tablemill secret set ", name, "`", call. = FALSE)
}

registerS3method("$", "tablemill_secrets", read_secret)
registerS3method("[[", "tablemill_secrets", read_secret)
registerS3method("names", "tablemill_secrets", function(x) names(attr(x, "values")))
registerS3method("$", "tablemill_vars", read_var)
registerS3method("[[", "tablemill_vars", read_var)
registerS3method("as.list", "tablemill_vars", all_vars)
registerS3method("names", "tablemill_vars", function(x) names(all_vars(x)))
registerS3method("length", "tablemill_vars", function(x) length(all_vars(x)))
registerS3method("print", "tablemill_vars", function(x, ...) print(all_vars(x)))
