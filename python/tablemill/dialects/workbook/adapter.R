# Runs one R node: the workbook's global code, its cell, and then its function.

run <- function(task, ctx) {
  entry <- task$entry
  output <- new.env()
  if (grepl("(^|\n)[ \t]*#[ \t]*image:[ \t]*svg", entry$code)) used$image <- "svg"
  assign("new.output", function() new_output(task, output), globalenv())
  delayedAssign("graphicsFile", assign.env = globalenv(), {
    dir.create(task$plots, showWarnings = FALSE)
    file.path(task$plots, paste0("plot.", used$image))
  })
  define(entry$global, entry$file)
  define(entry$code, entry$file, entry$line)

  arguments <- load_inputs(task, function(handed) if (handed$form == "files") transform_input(handed) else load_input(handed))
  parameters <- names(formals(get(entry$name, globalenv())))
  result <- call_with(entry$name, arguments["..." %in% parameters | names(arguments) %in% parameters])
  if (isTRUE(output$is_used)) {
    if (is.null(output$frame)) return(list(list(shape = "files")))
    result <- output$frame
  } else if (!is.null(result) && !is.data.frame(result) && !inherits(result, c("SparkDataFrame", "tablemill_object"))) {
    refuse(
      sprintf("unsupported type `%s` returned for `%s`", class(result)[[1]], task$outputs[[1]]$table),
      "an R node returns a `data.frame`, a Spark frame, `tm_object(value)` or `NULL`"
    )
  }
  list(save_output(result, task$outputs[[1]], task$inputs))
}

transform_input <- function(handed) {
  files <- input_files(handed)
  list(
    spark.df = function() load_input(need(handed$table, "spark")),
    data.frame = function() load_input(need(handed$table, "data_frame")),
    fileSystem = function() file_system(function() files, function(path, open) {
      if (grepl("[wa+]", open)) refuse(sprintf("`%s` belongs to an input, and cannot be written", path), "write through `new.output()`")
      files$path(path)
    })
  )
}

new_output <- function(task, output) {
  if (!task$entry$saved) refuse("`new.output()` needs a node that is saved as a dataset", "save it in the workbook, and export again")
  output$is_used <- TRUE
  folder <- task$outputs[[1]]$folder
  # Partitions, buckets and sorting only lay out files, which the store does itself.
  write <- function(df, ...) invisible(output$frame <- df)
  list(
    write.spark.df = write,
    write.data.frame = write,
    fileSystem = function() file_system(function() tm_files(folder), function(path, open) place_for(folder, path))
  )
}

# `locate` gives the local path of a file that is to be opened in some mode.
file_system <- function(files, locate) {
  list(
    ls = function(glob = NULL, regex = ".*", show_hidden = FALSE) {
      names <- grep(regex, files()$ls(sub("**/", "", glob %||% "*", fixed = TRUE)), value = TRUE)
      lapply(names[show_hidden | !grepl("(^|/)[._]", names)], function(name) {
        info <- file.info(files()$path(name))
        list(path = name, size = info$size, modified = as.numeric(info$mtime) * 1000)
      })
    },
    open = function(path, open = "r", disk_optimal = FALSE, encoding = getOption("encoding")) file(locate(path, open), open, encoding = encoding),
    get_path = function(path, open = "r", ...) locate(path, open),
    upload = function(local_path, remote_path) stopifnot(file.copy(local_path, locate(remote_path, "w"), overwrite = TRUE))
  )
}
