# What a step's code uses: packages, and the files that it sources.

used <- new.env()

# Where renv keeps the project's packages for this version of R, if it does.
project_libraries <- function() {
  version <- paste0("R-", R.version$major, ".", sub("\\..*", "", R.version$minor))
  folders <- list.dirs(file.path(root, "renv", "library"), recursive = FALSE)
  versions <- c(folders, list.dirs(folders, recursive = FALSE))
  file.path(versions[basename(versions) == version], R.version$platform)
}

# With the libraries that do not exist yet, since installing a package may create one.
library_folders <- function() {
  named <- path.expand(unlist(strsplit(Sys.getenv(c("R_LIBS", "R_LIBS_USER", "R_LIBS_SITE")), ":"), use.names = FALSE))
  as.list(unique(c(project_libraries(), normalizePath(named, mustWork = FALSE), .libPaths())))
}

shown <- function(path) {
  path <- normalizePath(path, mustWork = FALSE)
  ifelse(startsWith(path, paste0(root, "/")), substring(path, nchar(root) + 2), path)
}

# Has `source()` note its file, and find it beside the step too.
watch_sourcing <- function() {
  for (name in c("source", "sys.source")) local({
    plain <- get(name, baseenv())
    watching <- function(file, ...) {
      call <- match.call(plain, sys.call())
      call[[1]] <- plain
      if (!missing(file) && is.character(file) && !is.null(used$folder)) {
        beside <- file.path(used$folder, file)
        used$files <- c(used$files, if (startsWith(file, "/")) file else file.path(getwd(), file))
        call$file <- if (!file.exists(file) && file.exists(beside)) beside else file
        used$files <- c(used$files, normalizePath(call$file, mustWork = FALSE))
      }
      eval(call, parent.frame())
    }
    unlockBinding(name, baseenv())
    assign(name, watching, baseenv())
    lockBinding(name, baseenv())
  })
}

# `attached` are those that the step put on the search path.
observed_packages <- function(code, attached) {
  sourced <- unlist(lapply(Filter(file.exists, unique(used$files)), readLines, warn = FALSE))
  words <- regmatches(c(code, sourced), gregexpr("[[:alnum:].]+(?=::)|(?<=requireNamespace\\([\"'])[[:alnum:].]+", c(code, sourced), perl = TRUE))
  found <- unique(c("base", "arrow", attached, unlist(words)))
  pending <- found
  while (length(pending)) {
    imports <- lapply(intersect(setdiff(pending, "base"), loadedNamespaces()), function(name) names(getNamespaceImports(name)))
    pending <- setdiff(unlist(imports), c(found, ""))
    found <- c(found, pending)
  }
  paste0("R:", sort(found))
}
