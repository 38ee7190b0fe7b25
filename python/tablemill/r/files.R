# Values that are not tables: files, and objects such as models.

OBJECT_FILE <- "value.rds"

input_files <- function(handed) {
  paths <- structure(vapply(handed$blobs, function(blob) blob$path, ""), names = vapply(handed$blobs, function(blob) blob$name, ""))
  files_of(as.list(paths), are_paths = TRUE)
}

# `contents` has each file's path or, unless `are_paths`, its text or its bytes.
files_of <- function(contents, are_paths) {
  path <- function(name) contents[[name]] %||% refuse(sprintf("there is no file `%s`", name), "`$ls()` lists them")
  structure(class = "tablemill_files", list(
    ls = function(glob = "*") sort(grep(utils::glob2rx(glob), as.character(names(contents)), value = TRUE)),
    path = path,
    open = function(name, open = "r", ...) {
      if (!open %in% c("r", "rt", "rb")) refuse(sprintf("`%s` belongs to an input, and cannot be written", name), "return `tm_files(…)`")
      file(path(name), open, ...)
    },
    contents = contents,
    are_paths = are_paths
  ))
}

# From a folder, or from names with their text or bytes.
tm_files <- function(files) {
  if (is.list(files)) return(files_of(files, are_paths = FALSE))
  if (!dir.exists(files)) refuse(sprintf("`%s` is not a folder", files), "give `tm_files()` a folder, or a named list of contents")
  names <- list.files(files, recursive = TRUE, all.files = TRUE)
  files_of(structure(as.list(file.path(normalizePath(files), names)), names = names), are_paths = TRUE)
}

# The path for a file of this name in an output's folder.
place_for <- function(folder, name) {
  if (!nzchar(name) || grepl("^/|(^|/)\\.\\.(/|$)", name)) {
    refuse(sprintf("`%s` cannot be the name of a stored file", name), "use a relative path without `..`")
  }
  dir.create(dirname(file.path(folder, name)), recursive = TRUE, showWarnings = FALSE)
  file.path(folder, name)
}

write_files <- function(files, folder) {
  for (position in seq_along(files$contents)) {
    target <- place_for(folder, names(files$contents)[position] %||% "")
    content <- files$contents[[position]]
    if (files$are_paths) {
      stopifnot(file.copy(content, target))
    } else {
      writeBin(if (is.raw(content)) content else charToRaw(paste(enc2utf8(content), collapse = "\n")), target)
    }
  }
  list(shape = "files")
}

tm_object <- function(value) structure(list(value = value), class = "tablemill_object")

write_object <- function(value, folder) {
  saveRDS(value, file.path(folder, OBJECT_FILE))
  list(shape = "object")
}

read_object <- function(handed) {
  path <- input_files(handed)$contents[[OBJECT_FILE]]
  if (is.null(path)) {
    refuse(sprintf("the object in `%s` was made in Python, and R cannot read it", handed$table), "pass a table or files between languages")
  }
  readRDS(path)
}
