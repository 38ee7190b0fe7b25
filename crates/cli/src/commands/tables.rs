//! `ls` and `show`.

use tablemill_engine::{TableDetail, TableSummary};
use tablemill_model::text::{counted, grouped, joined};
use tablemill_model::{Result, Shape, TableName};
use tablemill_store::MAIN;

use super::{Call, plain};
use crate::diagnostic::{Level, render};
use crate::grid::Grid;
use crate::output::{bytes, local_time, printable};

pub fn ls(call: &Call, all: bool, at: Option<&str>) -> Result<()> {
    call.report(&call.workspace.tables(at, all)?, |tables| {
        let mut grid = Grid::new([
            ("table", false),
            ("kind", false),
            ("state", false),
            ("rows", true),
            ("size", true),
            ("updated", false),
        ]);
        let mut warnings = String::new();
        for table in tables {
            let TableSummary { name, state, language, rows, bytes: size, updated, .. } = &table.summary;
            for warning in &table.warnings {
                warnings += &format!("warning: `{name}`: {}\n", printable(&warning.to_string()));
            }
            let known = [rows.map(grouped), size.map(bytes), updated.as_deref().map(local_time)];
            let cells = [name.as_str(), language.unwrap_or_default(), state].map(str::to_owned);
            grid.add(cells.into_iter().chain(known.map(Option::unwrap_or_default)));
        }
        let gap = if warnings.is_empty() { "" } else { "\n" };
        format!("{}{gap}{warnings}", grid.take(""))
    })
}

pub fn show(call: &Call, table: &str, rows: u64, at: Option<&str>) -> Result<()> {
    let workspace = call.workspace;
    // A Foundry path may have an `@` of its own.
    let detail = workspace.table(&TableName::new(table), at, rows).or_else(|unknown| {
        let (table, version) = table.rsplit_once('@').ok_or(unknown)?;
        let table = TableName::new(table);
        let commit = workspace.snapshot_of(&table, version, at.unwrap_or(MAIN))?.commit;
        workspace.table(&table, commit.as_deref(), rows)
    });
    call.report(&detail?, |table| {
        let mut sections = vec![facts(table)];
        sections.extend(
            table
                .warnings
                .iter()
                .map(|warning| plain(&render(warning, &call.progress.root(), Level::Warning))),
        );
        if !table.columns.is_empty() {
            let mut columns = Grid::new([("column", false), ("type", false)]);
            table
                .columns
                .iter()
                .for_each(|column| columns.add([printable(&column.name), printable(&column.kind)]));
            sections.push(columns.take(""));
        }
        for (title, names) in [("file", &table.file_names), ("plot", &table.plots)]
            .into_iter()
            .filter(|(_, names)| !names.is_empty())
        {
            let mut grid = Grid::new([(title, false)]);
            names.iter().take(rows.max(10) as usize).for_each(|name| grid.add([printable(name)]));
            let more = names.len().saturating_sub(rows.max(10) as usize);
            sections
                .push(grid.take("") + &if more > 0 { format!("and {more} more\n") } else { String::new() });
        }
        sections.extend((!table.versions.is_empty()).then(|| super::log::versions(&table.versions)));
        sections.extend(table.sample.iter().map(|sample| Grid::of_sample(sample).take("")));
        sections.join("\n")
    })
}

fn facts(table: &TableDetail) -> String {
    let TableSummary { name, state, reasons, language, rows, bytes: size, .. } = &table.summary;
    let size = rows
        .filter(|_| table.shape == Some(Shape::Table))
        .map(|rows| counted(rows, "row"))
        .into_iter()
        .chain(size.map(bytes));
    let facts = [
        (
            "step",
            table
                .origin
                .as_ref()
                .zip(*language)
                .map(|(origin, language)| format!("{origin} ({language})"))
                .unwrap_or_default(),
        ),
        (
            "state",
            if reasons.is_empty() { state.to_string() } else { format!("{state}: {}", reasons.join("; ")) },
        ),
        ("size", joined(size, ", ")),
        ("write", table.write.filter(|write| *write != "replace").unwrap_or_default().to_owned()),
        ("reads", joined(&table.inputs, ", ")),
        ("read by", joined(&table.readers, ", ")),
        ("checks", table.checks.join("; ")),
    ];
    let lines = facts
        .iter()
        .filter(|(_, value)| !value.is_empty())
        .map(|(label, value)| format!("  {label:<8} {}\n", printable(value)));
    format!("{name}\n{}", lines.collect::<String>())
}
