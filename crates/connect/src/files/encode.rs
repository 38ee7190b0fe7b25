//! Rows as the bytes of one file.

use std::io::Write;

use arrow_array::RecordBatch;
use arrow_avro::compression::CompressionCodec;
use arrow_avro::writer::WriterBuilder;
use arrow_avro::writer::format::AvroOcfFormat;
use tablemill_duck::Cells;
use tablemill_duck::relation::{decoded, path_literal};
use tablemill_model::sql_text::literal;
use tablemill_model::{Column, Error, Format, Result, Type};
use tablemill_read::arrow;

use super::write_parquet;
use crate::failure::outside;
use crate::rows::Receiver;
use crate::{Rows, Services, names, storage};

type Sink<'a> = &'a mut (dyn Write + Send);

pub(super) fn encode(
    rows: &Rows,
    format: Format,
    gzip: bool,
    sink: Sink,
    services: &dyn Services,
) -> Result<()> {
    if gzip {
        let mut zipped = flate2::write::GzEncoder::new(sink, flate2::Compression::fast());
        encode(rows, format, false, &mut zipped, services)?;
        return Ok(zipped.try_finish()?);
    }
    match format {
        Format::Parquet => write_parquet(rows, Receiver::Parquet, sink, services),
        Format::Csv => delimited(rows, ",", sink, services),
        Format::Tsv => delimited(rows, "\t", sink, services),
        Format::Json => json_lines(rows, sink, services),
        Format::Avro => avro(rows, sink, services),
        Format::Xlsx | Format::Files => Err(Error::project("rows cannot be written in this format")),
    }
}

/// Null is an empty field, and empty text is `""`.
fn delimited(rows: &Rows, delimiter: &str, sink: Sink, services: &dyn Services) -> Result<()> {
    let path = services.scratch(".csv");
    let (query, to, delimiter) = (rows.query_for(Receiver::Csv), path_literal(&path), literal(delimiter));
    services
        .session()?
        .execute(&format!("copy ({query}) to {to} (format csv, header, delimiter {delimiter})"))?;
    storage::copy(&path, sink)?;
    Ok(fs_err::remove_file(path)?)
}

fn json_lines(rows: &Rows, sink: Sink, services: &dyn Services) -> Result<()> {
    let query = decoded(&rows.schema_for(Receiver::Json), &format!("({})", rows.query_for(Receiver::Json)));
    let keys: Vec<_> = rows.schema.names().map(|name| serde_json::Value::from(name).to_string()).collect();
    let mut session = services.session()?;
    let described = session.describe(&query)?;
    Ok(session.each_text(&query, &described, Cells::Json, |batch| {
        let mut text = String::new();
        for row in 0..batch.rows {
            for (position, (key, cell)) in keys.iter().zip(batch.row(row)).enumerate() {
                text.extend([if position == 0 { "{" } else { "," }, key, ":", cell.unwrap_or("null")]);
            }
            text += "}\n";
        }
        Ok(sink.write_all(text.as_bytes())?)
    })?)
}

fn avro(rows: &Rows, sink: Sink, services: &dyn Services) -> Result<()> {
    let is_unfit = |column: &Column| !names::is_plain(&column.name);
    let has_unfit_field = |kind: &Type| matches!(kind, Type::Struct(fields) if fields.iter().any(is_unfit));
    let schema = rows.schema_for(Receiver::Avro);
    if let Some(column) =
        schema.iter().find(|column| is_unfit(column) || column.kind.contains(&has_unfit_field))
    {
        return Err(Error::step(format!(
            "Avro cannot hold the name of column `{}`, or of a field in it",
            column.name
        ))
        .hint("rename it to letters, digits and `_`, with no digit first"));
    }
    // Every reader has this codec.
    let start = |schema, sink| {
        let builder = WriterBuilder::new(schema).with_compression(Some(CompressionCodec::Deflate));
        builder.build::<_, AvroOcfFormat>(sink).map_err(outside)
    };
    let (mut unused, mut writer) = (Some(sink), None);
    services.session()?.each_batch(&rows.query_for(Receiver::Avro), |batch: &RecordBatch| {
        if let Some(sink) = unused.take() {
            writer = Some(start(batch.schema_ref().as_ref().clone(), sink)?);
        }
        writer.iter_mut().try_for_each(|writer| writer.write(batch).map_err(outside))
    })?;
    writer = unused.map(|sink| start(arrow::schema(&schema), sink)).transpose()?.or(writer);
    writer.iter_mut().try_for_each(|writer| writer.finish().map_err(outside))
}
