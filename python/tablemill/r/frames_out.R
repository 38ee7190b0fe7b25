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
  if (is.data.frame(value)) return(write_table(from_data_frame(value, inputs), folder))
  refuse(
    sprintf("unsupported type `%s` returned for `%s`", class(value)[[1]], output$table),
    "return a `data.frame`, an Arrow table, a Spark frame, `tm_object(value)`, `tm_files(…)`, `tm_unchanged()` or `NULL`"
  )
}

write_table <- function(table, folder) {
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
  if (!length(columns)) refuse("the table has no columns", "give it at least one column, even when it has no rows")
  # Row numbers are dropped; names hold data, unless they are only what is left of numbers.
  rows <- attr(frame, "row.names")
  if (is.character(rows) && !all(grepl("^([0-9.]+|NA[0-9.]*)$", rows))) columns <- c(list(rowname = rows), columns)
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

to_array <- function(values) {
  if (is.factor(values)) return(arrow::Array$create(factor(values, exclude = NA, levels = enc2utf8(levels(values)))))
  # With a type given, arrow takes the slow way for text.
  if (is.character(values) && is.null(dim(values))) return(arrow::Array$create(enc2utf8(as.vector(unclass(values)))))
  prototype <- prototype_of(values)
  stored <- arrow_type(prototype, as_numbers = TRUE)
  final <- arrow_type(prototype, as_numbers = FALSE)
  array <- arrow::Array$create(as_numbers(values), type = stored)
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
  kinds <- unique(lapply(Filter(function(item) NROW(item) > 0, items), prototype_of))
  numbers <- vapply(kinds, function(kind) is.numeric(kind) && !is.object(kind), TRUE)
  if (length(kinds) > 1 && all(numbers)) return(list(double()))
  if (length(unique(lapply(kinds, class))) > 1) stop("its elements have different types")
  list(if (length(kinds)) kinds[[1]] else prototype_of(attr(values, "ptype") %||% logical()))
}

arrow_type <- function(prototype, as_numbers) {
  if (is.data.frame(prototype)) return(do.call(arrow::struct, lapply(prototype, arrow_type, as_numbers)))
  if (is.list(prototype)) return(if (is.raw(prototype[[1]])) arrow::binary() else arrow::list_of(arrow_type(prototype[[1]], as_numbers)))
  if (inherits(prototype, "Date")) return(if (as_numbers) arrow::int32() else arrow::date32())
  if (inherits(prototype, "integer64") || (as_numbers && inherits(prototype, c("POSIXct", "difftime")))) return(arrow::int64())
  # The worker's own zone is UTC, so a time without one reads there as it does on the wall.
  if (inherits(prototype, "POSIXct")) return(arrow::timestamp("us", (attr(prototype, "tzone") %||% "")[[1]]))
  if (inherits(prototype, "hms")) return(arrow::time64("us"))
  if (inherits(prototype, "difftime")) return(arrow::duration("us"))
  if (is.factor(prototype)) return(arrow::utf8())
  switch(typeof(prototype),
    logical = arrow::boolean(), integer = arrow::int32(), double = arrow::float64(), character = arrow::utf8(), raw = arrow::uint8(),
    stop("it has the type ", typeof(prototype))
  )
}

as_numbers <- function(values) {
  if (inherits(values, "POSIXlt")) values <- as.POSIXct(values)
  if (is.data.frame(values)) return(structure(lapply(values, as_numbers), class = "data.frame", row.names = .set_row_names(nrow(values))))
  if (is.list(values)) return(lapply(unname(unclass(values)), function(item) if (!is.null(item)) as_numbers(item)))
  if (inherits(values, "integer64")) return(values)
  if (is.factor(values)) return(as.character(values))
  if (inherits(values, c("Date", "POSIXct", "difftime")) && any(is.infinite(values))) stop("it holds an infinite date or time")
  if (inherits(values, "Date")) return(as.integer(floor(unclass(values))))
  if (inherits(values, "POSIXct")) return(microseconds(as.numeric(values)))
  if (inherits(values, "difftime")) return(microseconds(as.numeric(values, units = "secs")))
  if (is.null(attributes(values))) values else as.vector(unclass(values))
}

microseconds <- function(seconds) {
  whole <- floor(seconds)
  fraction <- round((seconds - whole) * 1e6)
  if (max(abs(range(whole, 0, na.rm = TRUE))) < 9e9) return(bit64::as.integer64(whole * 1e6 + fraction))
  bit64::as.integer64(whole) * bit64::as.integer64(1e6) + bit64::as.integer64(fraction)
}
