# Tells the engine which files, folders and environment variables a step uses. `observed/journal.rs` describes
# the entries. Packages that read in C first pass their paths to one of the functions that are watched here.

# The worker's own code finds these copies, which are not watched.
for (name in c("file.exists", "dir.exists", "file.info", "list.files", "normalizePath", "path.expand", "Sys.getenv")) {
  assign(name, get(name, baseenv()))
}

journal_path <- file.path(Sys.getenv("TABLEMILL_TEMP"), "journal")
open_file <- file

# The entry holds the time at which `path` last changed.
add_entry <- function(kind, subject = "", path = NULL) {
  key <- paste(kind, subject)
  if (nchar(key, "bytes") > 5000 || !is.null(used$journaled[[key]])) return()
  used$journaled[[key]] <- TRUE
  changed <- if (is.null(path)) NA else as.numeric(file.info(path, extra_cols = FALSE)$ctime)
  # Opened for each entry, since a step may close all connections.
  connection <- open_file(journal_path, "ab")
  on.exit(close(connection))
  writeBin(sprintf("%s %.0f %s", kind, if (is.na(changed)) 0 else changed * 1e9, subject), connection)
}

note <- function(kind, paths) {
  if (is.null(used$journaled) || !is.character(paths)) return()
  paths <- path.expand(paths[!is.na(paths) & nzchar(paths)])
  is_relative <- !startsWith(paths, "/")
  paths[is_relative] <- file.path(getwd(), paths[is_relative])
  inside <- paste0(root, "/")
  is_relevant <- (paths == root | startsWith(paths, inside)) & !startsWith(paths, paste0(inside, ".tablemill"))
  for (path in paths[is_relevant]) add_entry(kind, paste0(".", substring(path, nchar(root) + 1)), path)
}

note_connection <- function(description, open) {
  if (!is.character(description) || length(description) != 1 || description %in% c("stdin", "clipboard")) return()
  description <- sub("^file://", "", description)
  if (grepl("://", description, fixed = TRUE)) return()
  kind <- switch(substr(open, 1, 1), w = , a = "write", r = if (grepl("+", open, fixed = TRUE)) "update" else "read", "name")
  note(kind, description)
}

note_listing <- function(folders, recursive) {
  if (is.null(used$journaled) || !is.character(folders)) return()
  is_ours <- startsWith(paste0(normalizePath(folders, mustWork = FALSE), "/"), paste0(root, "/"))
  note("list", c(folders, if (isTRUE(recursive)) list_folders(folders[is_ours])))
}
list_folders <- list.dirs
match_paths <- Sys.glob

note_patterns <- function(patterns) {
  if (!is.character(patterns)) return()
  is_pattern <- grepl("[*?[]", patterns)
  note("read", patterns[!is_pattern])
  for (folder in dirname(patterns[is_pattern])) {
    if (!grepl("[*?[]", folder)) {
      note("list", folder)
    } else {
      note("list", match_paths(folder))
      note_patterns(folder)
    }
  }
}

# Another program probably reads or writes the files that its command names.
note_command <- function(command) {
  if (is.null(used$journaled) || !is.character(command)) return()
  add_entry("child")
  words <- unlist(strsplit(command, "[[:space:]'\"<>|;&=(),]+"))
  note("name", words[file.exists(words)])
}

# `caller` is where the call was written. One that `sapply` or the like makes does not name the function.
note_variables <- function(names, caller, call) {
  is_passed_on <- is.function(call[[1]]) || identical(call[[1]], quote(FUN))
  if (is.null(used$journaled) || !(is_passed_on || identical(topenv(caller), globalenv()))) return()
  if (is.null(names)) names <- c("*", names(Sys.getenv()))
  for (name in as.character(names)) add_entry("env", name)
  # R took some of its variables from there as it started.
  note("read", file.path(root, ".Renviron"))
}

# A package stays loaded, so the engine ends this worker once one of them has been installed again.
noted_namespaces <- character()
note_namespaces <- function() {
  for (name in setdiff(loadedNamespaces(), c("base", noted_namespaces))) {
    description <- file.path(getNamespaceInfo(name, "path"), "DESCRIPTION")
    add_entry("keep", description, description)
  }
  noted_namespaces <<- loadedNamespaces()
}

# Puts a call in front of the body of each function, which so keeps its parameters and its place on the stack.
watch_reading <- function() {
  watch <- function(names, first) {
    first <- substitute(first)
    first[[1]] <- get(as.character(first[[1]]), worker)
    for (name in names) {
      watched <- get(name, baseenv())
      body(watched) <- call("{", first, body(watched))
      unlockBinding(name, baseenv())
      assign(name, watched, baseenv())
      lockBinding(name, baseenv())
    }
  }
  watch(c("file", "gzfile", "bzfile", "xzfile"), note_connection(description, open))
  watch("unz", note("read", description))
  watch(c("file.exists", "file.info"), note("read", c(...)))
  watch("dir.exists", note("read", paths))
  watch("file.access", note("read", names))
  watch("file.copy", note("read", from))
  watch(c("normalizePath", "path.expand"), note("name", path))
  watch(c("list.files", "dir", "list.dirs"), note_listing(path, recursive))
  watch("Sys.glob", note_patterns(paths))
  watch(c("file.create", "file.remove"), note("write", c(...)))
  watch("file.rename", note("write", c(from, to)))
  watch("unlink", note("write", x))
  watch("system", note_command(command))
  watch("system2", note_command(c(command, args)))
  watch("pipe", note_command(description))
  watch("Sys.getenv", note_variables(x, parent.frame(), sys.call()))
}
