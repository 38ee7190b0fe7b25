# What a parameter called `ctx` is given.

FORMS <- c(data.frame = "data_frame", arrow = "arrow", spark = "spark", files = "files", object = "object")
STATE_MARK <- "R:"

new_context <- function(task) {
  ctx <- new.env(parent = emptyenv())
  ctx$vars <- structure(list(), values = task$vars, class = "tablemill_vars")
  ctx$state <- if (is.null(task$state)) list() else restored_state(task$state)
  ctx$secrets <- structure(list(), known = as.character(task$secrets), given = new.env(), class = "tablemill_secrets")
  ctx$root <- root
  ctx$log <- function(...) cat(..., "\n", sep = "")
  ctx$is_whole <- function(parameter) {
    used$asked_whole <- c(used$asked_whole, parameter)
    Find(function(handed) handed$alias == parameter, task$inputs)$whole
  }
  ctx$read <- function(table, as = "data.frame") load_input(need(table, FORMS[[match.arg(as, names(FORMS))]]))
  ctx
}

restored_state <- function(text) {
  tryCatch(unserialize(charToRaw(substring(text, nchar(STATE_MARK) + 1, 1e9))), error = function(error) {
    hint <- "use the R that saved it, or start the table afresh: `tablemill run TABLE --full-refresh`"
    refuse("the step's saved state cannot be read", hint)
  })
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

# The engine hands over a value only when the step asks for it.
read_secret <- function(x, name, ...) {
  name <- chartr("-", "_", tolower(name))
  if (!name %in% attr(x, "known")) stop("the secret `", name, "` is not set; run `tablemill secret set ", name, "`", call. = FALSE)
  given <- attr(x, "given")
  if (is.null(given[[name]])) given[[name]] <- ask_engine(list(ask = list(secret = name)))
  given[[name]]
}

registerS3method("$", "tablemill_secrets", read_secret)
registerS3method("[[", "tablemill_secrets", read_secret)
registerS3method("names", "tablemill_secrets", function(x) attr(x, "known"))
registerS3method("$", "tablemill_vars", read_var)
registerS3method("[[", "tablemill_vars", read_var)
registerS3method("as.list", "tablemill_vars", all_vars)
registerS3method("names", "tablemill_vars", function(x) names(all_vars(x)))
registerS3method("length", "tablemill_vars", function(x) length(all_vars(x)))
registerS3method("print", "tablemill_vars", function(x, ...) print(all_vars(x)))
