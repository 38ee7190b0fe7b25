//! Several Parquet files as one. Their row groups are copied byte for byte, and only the footer is new.

use std::io::Write;
use std::sync::Arc;

use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use parquet::file::writer::SerializedFileWriter;
use tablemill_duck::excerpt::append_group;
use tablemill_model::Result;

use crate::failure::outside;
use crate::rows::Receiver;
use crate::{Rows, Services, storage};

pub(crate) fn write_parquet(
    rows: &Rows,
    receiver: Receiver,
    sink: &mut (dyn Write + Send),
    services: &dyn Services,
) -> Result<()> {
    let files = rows.files_for(receiver, services)?.files;
    if let [file] = &files[..] {
        return storage::copy(file, sink);
    }
    let footer = |path| {
        ParquetMetaDataReader::new().parse_and_finish(fs_err::File::open(path)?.file()).map_err(outside)
    };
    let footers = files.iter().map(footer).collect::<Result<Vec<_>>>()?;
    let layout = |footer: &ParquetMetaData| footer.file_metadata().schema_descr().root_schema_ptr();
    // Two writers may lay out the same types in different ways.
    if footers.iter().any(|footer| layout(footer).get_fields() != layout(&footers[0]).get_fields()) {
        return storage::copy(&rows.rewritten(receiver, services)?.files[0], sink);
    }
    let mut writer = SerializedFileWriter::new(sink, layout(&footers[0]), Arc::default()).map_err(outside)?;
    for (path, footer) in files.iter().zip(&footers) {
        let file = fs_err::File::open(path)?;
        for group in footer.row_groups() {
            services.limit().check()?;
            append_group(&mut writer, file.file(), group).map_err(outside)?;
        }
    }
    writer.close().map(drop).map_err(outside)
}
