# An error as the engine's, with the user's own calls.

refuse <- function(message, hint = NULL) {
  stop(structure(list(message = message, call = NULL, hint = hint), class = c("tablemill_error", "error", "condition")))
}

answer <- function(work) {
  calls <- NULL
  tryCatch(
    withCallingHandlers(list(done = work), error = function(error) calls <<- sys.calls()),
    error = function(error) {
      if (spark_has_died()) return(list(broken = list(kind = "step", message = "Spark's JVM ended unexpectedly")))
      list(failed = describe(error, calls))
    }
  )
}

describe <- function(error, calls) {
  # The engine shortens the message further, once it has masked the secrets in it.
  described <- list(kind = "step", message = substr(trimws(conditionMessage(error)), 1, 1e6), hint = error$hint)
  # Spark's own stack says nothing about the step.
  described$message <- sub("\n\tat .*", "", described$message)
  if (inherits(error, "packageNotFoundError")) {
    described$hint <- sprintf("install it: `Rscript -e 'install.packages(\"%s\")'`", error$package[[1]])
  }
  frames <- Filter(Negate(is.null), lapply(calls, user_frame))
  if (length(frames)) {
    described$location <- frames[[length(frames)]][c("file", "line")]
    lines <- vapply(utils::tail(frames, 20), function(frame) sprintf("  %s:%d: %s", frame$file, frame$line, frame$text), "")
    described$detail <- paste(c("call stack, outermost first:", unique(lines)), collapse = "\n")
  }
  syntax <- regmatches(described$message, regexec("^([^\n]*\\.[Rr]):([0-9]+):[0-9]+: ([^\n]*)", described$message))[[1]]
  if (length(syntax)) {
    described$message <- paste("syntax error:", syntax[[4]])
    described$location <- list(file = shown(syntax[[2]]), line = as.integer(syntax[[3]]))
  }
  described
}

user_frame <- function(call) {
  place <- attr(call, "srcref")
  file <- attr(place, "srcfile")$filename
  if (!length(file) || !nzchar(file) || !file.exists(file)) return(NULL)
  list(file = shown(file), line = place[[7]], text = substr(trimws(as.character(place)[[1]]), 1, 100))
}
