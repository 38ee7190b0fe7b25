# Results. Dates and times are converted here, since arrow would cut off their fractions.

UNCHANGED <- structure(list(), class = "tablemill_unchanged")

save_output <- function(value, output, inputs) {
  folder <- output$folder
  if (is.null(value)) return(list(shape = "nothing"))
  if (inherits(value, "tablemill_unchanged")) return(empty_object())
  if (inherits(value, "tablemill_object")) return(write_object(value$value, folder))
  if (inherits(value, "tablemill_files")) return(write_files(value, folder))
  if (inherits(value, "SparkDataFrame")) return(write_spark(value, folder))
  if (inherits(value, c("ArrowTabular", "RecordBatchReader", "Dataset", "arrow_dplyr_query"))) {
    return(write_table(arrow::as_arrow_table(value), folder))
  }
  if (is.data.frame(value)) return(write_data_frame(value, output, inputs))
  refuse(
    sprintf("unsupported type `%s` returned for `%s`", class(value)[[1]], output$table),
    "return a `data.frame`, an Arrow table, a Spark frame, `tm_object(value)`, `tm_files(…)`, `tm_unchanged()` or `NULL`"
  )
}

NO_COLUMNS <- list(shape = "table", files = list())

write_data_frame <- function(frame, output, inputs) {
  if (!length(frame) && !nrow(frame)) return(NO_COLUMNS)
  written <- write_table(from_data_frame(frame, inputs), output$folder)
  label <- lost_label(frame, max(nrow(frame), vapply(inputs, function(handed) as.numeric(handed$rows), 0)))
  if (!is.null(label)) {
    written$warnings <- list(list(
      kind = "step",
      message = sprintf("the row names of `%s` are dropped, and %s is no row number", output$table, label),
      hint = "keep them in a column, or drop them with `rownames(x) <- NULL`"
    ))
  }
  written
}

# Row numbers are dropped; names hold data, unless they are only what is left of numbers.
has_row_labels <- function(frame) {
  rows <- attr(frame, "row.names")
  is.character(rows) && !all(grepl("^([0-9.]+|NA[0-9.]*)$", rows))
}

# A row name that is dropped as a number, although it is no position among so many rows.
lost_label <- function(frame, rows) {
  if (.row_names_info(frame) <= 0 || has_row_labels(frame)) return(NULL)
  labels <- attr(frame, "row.names")
  positions <- if (is.character(labels)) suppressWarnings(as.numeric(sub("\\..*", "", labels))) else labels
  is_stray <- positions < 1 | positions > rows
  if (is.character(labels)) is_stray <- is_stray | startsWith(labels, "0")
  if (!any(is_stray, na.rm = TRUE)) return(NULL)
  is_kept <- any(vapply(frame, function(values) is.atomic(values) && identical(as.character(values), as.character(labels)), TRUE))
  if (!is_kept) labels[[which(is_stray)[[1]]]]
}

write_table <- function(table, folder) {
  if (!table$num_columns) return(NO_COLUMNS)
  types <- empty_object()
  for (position in seq_len(table$num_columns)) {
    column <- table$column(position - 1L)
    if (inherits(column$type, "DictionaryType") && column$num_chunks > 0) {
      levels <- unique(unlist(lapply(column$chunks, function(chunk) as.vector(chunk$dictionary()))))
      category <- list(levels = as.list(as.character(levels)), ordered = column$type$ordered)
      types[[table$ColumnNames()[[position]]]] <- list(category = category)
    }
  }
  table$metadata <- NULL
  path <- file.path(folder, "0.parquet")
  arrow::write_parquet(table, path, chunk_size = 491520L)
  list(shape = "table", files = list(path), types = types)
}

from_data_frame <- function(frame, inputs) {
  columns <- as.list(frame)
  if (has_row_labels(frame)) columns <- c(list(rowname = attr(frame, "row.names")), columns)
  if (!length(columns)) refuse("the frame has rows, and no columns", "give it at least one column")
  # An empty frame that was made from a matrix or from `NA` is logical only because it must have some type.
  if (!nrow(frame) && all(vapply(columns, is.logical, TRUE)) && !any(names(columns) %in% input_names(inputs))) {
    return(table_of(lapply(columns, function(values) arrow::Array$create(vctrs::unspecified(0), type = arrow::null()))))
  }
  integers <- do.call(c, unname(lapply(inputs, function(handed) handed$integers)))
  table_of(Map(columns, names(columns), f = function(values, name) {
    array <- tryCatch(to_array(values), error = function(error) {
      refuse(sprintf("column `%s` cannot be stored: %s", name, conditionMessage(error)), "give it one plain type, for example with `as.character()`")
    })
    returned <- if (nzchar(name)) integers[[name]]
    if (is.null(returned) || !is.numeric(values) || is.factor(values)) return(array)
    # Whole numbers go back in the type that they came in. The cast refuses a fraction or an overflow.
    tryCatch(array$cast(getExportedValue("arrow", returned)()), error = function(error) array)
  }))
}

input_names <- function(inputs) unlist(lapply(inputs, function(handed) lapply(handed$columns, function(column) column$name)))

to_array <- function(values) {
  if (is.factor(values)) return(arrow::Array$create(factor(values, exclude = NA, levels = enc2utf8(levels(values)))))
  # With a type given, arrow takes the slow way for text.
  if (is.character(values) && is.null(dim(values))) return(arrow::Array$create(enc2utf8(as.vector(unclass(values)))))
  prototype <- prototype_of(values)
  stored <- arrow_type(prototype, as_numbers = TRUE)
  final <- arrow_type(prototype, as_numbers = FALSE)
  array <- arrow::Array$create(as_numbers(values, prototype), type = stored)
  if (stored == final) array else array$cast(final)
}

# A value with no elements that has the type of all of them. For a list, it is a list of one prototype.
prototype_of <- function(values) {
  if (inherits(values, "POSIXlt")) values <- as.POSIXct(values)
  if (is.data.frame(values)) return(structure(lapply(values, prototype_of), class = "data.frame", row.names = integer()))
  if (NCOL(values) > 1) stop("it is a matrix")
  if (!is.list(values)) return(values[0])
  if (inherits(values, c("arrow_binary", "arrow_large_binary", "blob"))) return(list(raw()))
  items <- Filter(Negate(is.null), unclass(values))
  if (any(vapply(items, function(item) !is.data.frame(item) && is.list(item) && !is.null(names(item)), TRUE))) stop("it holds named lists")
  items <- Filter(function(item) NROW(item) > 0, items)
  list(if (length(items)) common_prototype(items) else prototype_of(attr(values, "ptype") %||% logical()))
}

# The prototype that holds the elements of all these vectors, at any depth.
common_prototype <- function(vectors) {
  if (any(vapply(vectors, function(vector) !is.data.frame(vector) && NCOL(vector) > 1, TRUE))) stop("it holds a matrix")
  # A bare `NA` fits any type.
  typed <- Filter(function(vector) !(is.logical(vector) && all(is.na(vector))), vectors)
  if (!length(typed)) return(logical())
  kinds <- vapply(typed, kind_of, "")
  examples <- which(!duplicated(kinds))
  if (all(kinds %in% c("integer", "numeric"))) return(if (all(kinds == "integer")) integer() else double())
  if (length(examples) > 1) {
    shown <- vapply(examples, function(at) sprintf("%s (%s)", toString(format(utils::head(typed[[at]], 1))), kinds[[at]]), "")
    stop("its elements have different types: ", paste(shown, collapse = " and "))
  }
  first <- typed[[1]]
  if (is.data.frame(first)) {
    columns <- lapply(seq_along(first), function(position) common_prototype(lapply(typed, `[[`, position)))
    return(structure(columns, names = names(first), class = "data.frame", row.names = integer()))
  }
  if (inherits(first, "POSIXt")) {
    # A column has one zone, so the instants of several are shown in UTC.
    zones <- unique(vapply(typed, zone_of, ""))
    return(.POSIXct(double(), if (length(zones) == 1) zones else "UTC"))
  }
  if (!is.list(first) || length(typed) == 1) return(prototype_of(first))
  prototype_of(structure(unlist(lapply(unname(typed), unclass), recursive = FALSE), ptype = attr(first, "ptype")))
}

zone_of <- function(times) (attr(times, "tzone") %||% "")[[1]]

# Vectors of one kind convert to one type without loss.
kind_of <- function(vector) {
  if (is.data.frame(vector)) return(sprintf("data.frame of %s", toString(names(vector))))
  if (inherits(vector, "POSIXt")) return(if (nzchar(zone_of(vector))) "POSIXct with a zone" else "POSIXct")
  if (is.list(vector)) return("list")
  if (is.factor(vector)) return("character")
  c(setdiff(oldClass(vector), "AsIs"), class(unclass(vector)[0]))[[1]]
}

arrow_type <- function(prototype, as_numbers) {
  if (is.data.frame(prototype)) return(do.call(arrow::struct, lapply(prototype, arrow_type, as_numbers)))
  if (is.list(prototype)) return(if (is.raw(prototype[[1]])) arrow::binary() else arrow::list_of(arrow_type(prototype[[1]], as_numbers)))
  if (inherits(prototype, "Date")) return(if (as_numbers) arrow::int32() else arrow::date32())
  if (inherits(prototype, "integer64") || (as_numbers && inherits(prototype, c("POSIXct", "difftime")))) return(arrow::int64())
  # The worker's own zone is UTC, so a time without one reads there as it does on the wall.
  if (inherits(prototype, "POSIXct")) return(arrow::timestamp("us", zone_of(prototype)))
  if (inherits(prototype, "hms")) return(arrow::time64("us"))
  if (inherits(prototype, "difftime")) return(arrow::duration("us"))
  if (is.factor(prototype)) return(arrow::utf8())
  switch(typeof(prototype),
    logical = arrow::boolean(), integer = arrow::int32(), double = arrow::float64(), character = arrow::utf8(), raw = arrow::uint8(),
    stop("it has the type ", typeof(prototype))
  )
}

as_numbers <- function(values, prototype) {
  if (inherits(values, "POSIXlt")) values <- as.POSIXct(values)
  if (is.logical(values) && !is.logical(prototype)) {
    values <- if (is.data.frame(prototype)) prototype[rep(NA_integer_, length(values)), , drop = FALSE] else prototype[0][rep(NA_integer_, length(values))]
  }
  if (is.data.frame(values)) return(structure(Map(as_numbers, values, prototype), class = "data.frame", row.names = .set_row_names(nrow(values))))
  if (is.list(values)) {
    item_prototype <- prototype[[1]]
    return(lapply(unname(unclass(values)), function(item) {
      # A bare `NA` in place of a table or of bytes is a missing one.
      is_missing <- is.null(item) || (identical(item, NA) && (is.data.frame(item_prototype) || is.raw(item_prototype)))
      if (!is_missing) as_numbers(if (NROW(item)) item else empty_like(item_prototype), item_prototype)
    }))
  }
  if (inherits(values, "integer64")) return(values)
  if (is.factor(values)) return(as.character(values))
  if (inherits(values, "Date")) return(as.integer(floor(within_range(unclass(values), .Machine$integer.max - 1, "days"))))
  if (inherits(values, "POSIXct")) return(microseconds(as.numeric(values)))
  if (inherits(values, "difftime")) return(microseconds(as.numeric(values, units = "secs")))
  if (is.null(attributes(values))) values else as.vector(unclass(values))
}

empty_like <- function(prototype) if (is.list(prototype) && !is.data.frame(prototype)) list() else prototype

# R would make `NA` of a count that is too large for its type.
within_range <- function(counts, most, unit) {
  ends <- range(counts, 0, na.rm = TRUE)
  stray <- ends[abs(ends) > most]
  if (!length(stray)) return(counts)
  if (is.infinite(stray[[1]])) stop("it holds an infinite date or time, which must be replaced, for example with `NA`")
  stop("it holds a date or time of ", format(stray[[1]]), " ", unit, ", which is out of range")
}

microseconds <- function(seconds) {
  ends <- within_range(range(seconds, 0, na.rm = TRUE), 9.2e12, "seconds")
  whole <- floor(seconds)
  fraction <- round((seconds - whole) * 1e6)
  if (max(abs(ends)) < 9e9) return(bit64::as.integer64(whole * 1e6 + fraction))
  bit64::as.integer64(whole) * bit64::as.integer64(1e6) + bit64::as.integer64(fraction)
}
