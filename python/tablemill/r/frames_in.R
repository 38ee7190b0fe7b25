# Inputs. The engine has chosen each column's type, and refused any value that R would change.

load_input <- function(handed) {
  if (is.null(handed$shape)) return(NULL)
  switch(handed$form,
    data_frame = read_data_frame(handed),
    arrow = read_arrow(handed),
    spark = read_spark(handed),
    files = input_files(handed),
    object = read_object(handed)
  )
}

arrow_schema <- function(handed) {
  starts <- seq(1, nchar(handed$arrow_schema), by = 2)
  bytes <- as.raw(strtoi(substring(handed$arrow_schema, starts, starts + 1), 16L))
  arrow::RecordBatchStreamReader$create(bytes)$schema
}

category_of <- function(column) if (is.list(column$type)) column$type$category

# The columns, each cast to its type. A category stays as its file has it, if all files agree.
read_columns <- function(handed) {
  schema <- arrow_schema(handed)
  tables <- lapply(handed$files, function(file) arrow::ParquetFileReader$create(file)$ReadTable())
  columns <- lapply(seq_along(handed$columns), function(position) {
    type <- schema$fields[[position]]$type
    pieces <- lapply(tables, function(table) table$column(position - 1L))
    if (length(pieces) == 1 && !is.null(category_of(handed$columns[[position]]))) return(pieces[[1]])
    pieces <- lapply(pieces, function(piece) if (piece$type == type) piece else piece$cast(type))
    if (length(pieces) == 1) pieces[[1]] else do.call(c, pieces)
  })
  structure(columns, names = vapply(handed$columns, function(column) column$name, ""))
}

as_factor <- function(column, category) {
  values <- as.vector(column)
  levels <- as.character(category$levels)
  if (!length(levels)) levels <- sort(unique(as.character(if (is.factor(values)) levels(values) else values)))
  codes <- if (is.factor(values)) match(levels(values), levels)[unclass(values)] else match(values, levels)
  structure(codes, levels = levels, class = c(if (category$ordered) "ordered", "factor"))
}

read_data_frame <- function(handed) {
  columns <- Map(read_columns(handed), handed$columns, f = function(column, described) {
    category <- category_of(described)
    if (is.null(category)) plain(as.vector(column)) else as_factor(column, category)
  })
  structure(columns, class = "data.frame", row.names = .set_row_names(as.integer(handed$rows)))
}

plain <- function(values) if (is.data.frame(values)) as.data.frame(values) else values

read_arrow <- function(handed) {
  columns <- Map(read_columns(handed), handed$columns, f = function(column, described) {
    category <- category_of(described)
    if (is.null(category)) column else arrow::Array$create(as_factor(column, category))
  })
  table_of(columns)
}

# Columns are passed by position, since one may be called `schema`.
table_of <- function(columns) {
  table <- do.call(arrow::Table$create, structure(columns, names = sprintf("c%d", seq_along(columns))))
  table$RenameColumns(enc2utf8(names(columns)))
}
