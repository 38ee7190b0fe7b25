# Reading a file's functions, and running one step so that the next finds nothing of it.

# From parsing alone; no code runs.
discover <- function(file) {
  code <- parse_code(readLines(file, warn = FALSE, encoding = "UTF-8"), file)
  found <- Map(code, attr(code, "srcref"), f = function(statement, place) {
    is_assignment <- is.call(statement) && deparse(statement[[1]])[[1]] %in% c("<-", "=", "<<-")
    if (!is_assignment || !is.call(statement[[3]]) || !identical(statement[[3]][[1]], quote(`function`))) return(NULL)
    parameters <- as.list(statement[[3]][[2]])
    required <- names(parameters)[vapply(parameters, identical, TRUE, quote(expr = ))]
    list(
      name = as.character(statement[[2]])[[1]], line = place[[1]], code = "", modules = list(), packages = list(),
      parameters = as.list(names(parameters)), required = as.list(setdiff(required, "..."))
    )
  })
  list(found = unname(Filter(Negate(is.null), found)), watched = list(file))
}

# `code` starts at line `first` of `file`.
parse_code <- function(code, file, first = 1) {
  lines <- c(character(first - 1), sub("^\ufeff", "", unlist(strsplit(paste(code, collapse = "\n"), "\n"))), "")
  parse(text = lines, srcfile = srcfilecopy(file.path(root, file), lines), encoding = "UTF-8")
}

define <- function(code, file, first = 1) eval(parse_code(code, file, first), globalenv())

# Calls a function by its name, so that a call stack shows names and not whole tables.
call_with <- function(name, arguments) {
  symbols <- structure(lapply(names(arguments), as.name), names = names(arguments))
  eval(as.call(c(as.name(name), symbols)), list2env(arguments, parent = globalenv()))
}

run_step <- function(task) {
  loadNamespace("arrow")
  entry <- task$entry
  before <- suspend()
  on.exit({
    note_namespaces()
    resume(before)
  })
  used$journaled <- new.env()
  used$folder <- dirname(file.path(root, entry$file))
  used$image <- "png"
  options(device = function(...) open_plot(task$plots))
  attach(list(tm_object = tm_object, tm_files = tm_files, tm_unchanged = function() UNCHANGED), name = "tablemill", warn.conflicts = FALSE)
  if (isTRUE(entry$spark)) start_spark(entry$conf)

  ctx <- new_context(task)
  adapter <- list2env(list(run = run_native), parent = worker)
  if (!is.null(entry$r_adapter)) sys.source(file.path(dirname(home), entry$r_adapter), adapter, keep.source = FALSE)
  outputs <- adapter$run(task, ctx)
  grDevices::graphics.off()
  attached <- sub("^package:", "", grep("^package:", setdiff(search(), before$search), value = TRUE))
  list(outputs = outputs, state = saved_state(ctx), observed = list(
    vars = as.list(unique(used$vars)),
    all_vars = isTRUE(used$all_vars),
    asked_whole = as.list(unique(used$asked_whole)),
    modules = as.list(unique(shown(as.character(used$files)))),
    packages = as.list(observed_packages(c(entry$global, entry$code), attached))
  ))
}

run_native <- function(task, ctx) {
  entry <- task$entry
  define(entry$code, entry$file)
  arguments <- load_inputs(task, load_input)
  if ("ctx" %in% setdiff(names(formals(get(entry$name, globalenv()))), names(arguments))) arguments$ctx <- ctx
  result <- call_with(entry$name, arguments)
  Map(save_output, paired(result, task$outputs), task$outputs, list(task$inputs), USE.NAMES = FALSE)
}

load_inputs <- function(task, load) {
  structure(lapply(task$inputs, load), names = vapply(task$inputs, function(handed) handed$alias, ""))
}

# One value for each output: from a list by name, if it has their names, or else in order.
paired <- function(result, outputs) {
  if (length(outputs) == 1 || is.null(result) || identical(result, UNCHANGED)) return(rep(list(result), length(outputs)))
  if (is.object(result) || !is.list(result) || length(result) != length(outputs)) {
    refuse(sprintf("the step has %d outputs, and did not return a list of that many", length(outputs)), "return `list(first, second)`")
  }
  tables <- vapply(outputs, function(output) sub("^[^.]*\\.", "", output$table), "")
  if (all(tables %in% names(result))) result[tables] else result
}

open_plot <- function(folder) {
  dir.create(folder, showWarnings = FALSE)
  name <- sprintf("plot-%02d-%%02d.%s", length(list.files(folder)) + 1, used$image)
  path <- file.path(gsub("%", "%%", folder), name)
  if (used$image == "svg") grDevices::svg(path) else grDevices::png(path, width = 1050, height = 750, res = 130)
}

# Sets aside what a step that is waiting for this one has defined.
suspend <- function() {
  before <- list(
    globals = as.list(globalenv(), all.names = TRUE), used = as.list(used), search = search(), options = options(),
    variables = Sys.getenv(), folder = setwd(root), libraries = .libPaths(), session = spark$session, generator = RNGkind()
  )
  for (place in c(globalenv(), used)) rm(list = ls(place, all.names = TRUE), envir = place)
  before
}

resume <- function(before) {
  grDevices::graphics.off()
  while (sink.number() > 0) sink()
  for (name in setdiff(search(), before$search)) suppressWarnings(detach(name, character.only = TRUE, force = TRUE))
  do.call(RNGkind, as.list(before$generator))
  for (place in c(globalenv(), used)) rm(list = ls(place, all.names = TRUE), envir = place)
  list2env(before$globals, globalenv())
  list2env(before$used, used)
  options(before$options)
  Sys.unsetenv(setdiff(names(Sys.getenv()), names(before$variables)))
  do.call(Sys.setenv, as.list(before$variables))
  setwd(before$folder)
  .libPaths(before$libraries)
  if (!is.null(before$session)) use_spark_session(before$session)
}
