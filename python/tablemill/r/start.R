# The R worker. It reads one request a line from descriptor 3, each an R expression, and answers in JSON
# on descriptor 4. Its own code lives in an environment that user code can neither see nor mask.
local(envir = new.env(parent = baseenv()), {
  worker <- environment()
  home <- Sys.getenv("TABLEMILL_R")
  for (name in c("protocol", "library", "journal", "failure", "frames_in", "frames_out", "files", "context", "spark", "step")) {
    sys.source(file.path(home, paste0(name, ".R")), worker, keep.source = FALSE)
  }
  if (!l10n_info()$`UTF-8`) {
    for (locale in c("C.UTF-8", "en_US.UTF-8")) if (nzchar(suppressWarnings(Sys.setlocale("LC_CTYPE", locale)))) break
  }
  root <- getwd()
  requests <- file("/dev/fd/3", "r", raw = TRUE)
  replies <- file("/dev/fd/4", "w", raw = TRUE)
  # A whole number such as an id must not turn into "3e+09" when it is pasted.
  options(warn = 1, scipen = 15, keep.source = TRUE, arrow.int64_downcast = FALSE)
  .libPaths(c(project_libraries(), .libPaths()))
  watch_reading()
  watch_sourcing()
  invisible(serve())
})
