# The conversation with the engine.

# Handles requests until one comes that answers a question of ours.
serve <- function() {
  repeat {
    line <- readLines(requests, n = 1)
    if (!length(line)) quit(save = "no")
    request <- eval(parse(text = line, keep.source = FALSE), baseenv())
    if (names(request) %in% c("give", "refuse")) return(request)
    send(answer(switch(names(request),
      discover = discover(request$discover$file),
      call = get(request$call$`function`, worker)(),
      run = run_step(request$run)
    )))
  }
}

send <- function(message) {
  flush(stdout())
  writeLines(to_json(message), replies, useBytes = TRUE)
  flush(replies)
}

# A late input, once the engine has brought it up to date.
need <- function(table, form) ask_engine(list(need = list(table = table, form = form)))

ask_engine <- function(question) {
  send(question)
  reply <- serve()
  if (!is.null(reply$refuse)) refuse(reply$refuse$message, reply$refuse$hint)
  reply$give
}

# A named list is an object, any other list an array, and a vector has one value.
to_json <- function(value) {
  if (is.null(value)) return("null")
  if (is.character(value)) return(json_text(value))
  if (!is.list(value)) return(tolower(format(value, scientific = FALSE)))
  items <- vapply(value, to_json, "")
  if (is.null(names(value))) return(paste0("[", paste(items, collapse = ","), "]"))
  paste0("{", paste0(json_text(names(value)), ":", items, collapse = ",", recycle0 = TRUE), "}")
}

json_text <- function(text) {
  text <- gsub('(["\\\\])', "\\\\\\1", iconv(enc2utf8(text), "UTF-8", "UTF-8", sub = "?"))
  if (any(grepl("[\001-\037]", text))) {
    for (code in 1:31) text <- gsub(intToUtf8(code), sprintf("\\u%04x", code), text, fixed = TRUE)
  }
  paste0('"', text, '"', recycle0 = TRUE)
}

empty_object <- function() structure(list(), names = character())

`%||%` <- function(value, otherwise) if (is.null(value)) otherwise else value
