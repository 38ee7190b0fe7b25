//! `diff`, `restore`, `branch` and `gc`.

use std::time::Duration;

use tablemill_engine::{NamedDiff, TableDiff};
use tablemill_model::text::{counted, grouped, joined, listed};
use tablemill_model::{Error, Result, TableName};
use tablemill_store::MAIN;

use super::Call;
use crate::grid::Grid;
use crate::output::{bytes, local_time, printable, short};

/// Sorts arguments into tables, each perhaps with `@VERSION`, and the versions that stand alone.
fn tables_and_versions<'a>(
    call: &Call,
    subjects: &'a [String],
) -> (Vec<(TableName, Option<&'a str>)>, Vec<&'a str>) {
    let (mut tables, mut versions) = (Vec::new(), Vec::new());
    for subject in subjects {
        match (subject.rsplit_once('@'), subject.split_once("..")) {
            (Some((table, at)), _) => tables.push((TableName::new(table), Some(at))),
            (_, Some((from, to))) => versions.extend([from, to]),
            _ if subject.contains(['.', '/']) && call.workspace.snapshot(Some(subject)).is_err() => {
                tables.push((TableName::new(subject), None))
            }
            _ => versions.push(subject.as_str()),
        }
    }
    (tables, versions)
}

pub fn diff(call: &Call, subjects: &[String], key: &[String], rows: u64) -> Result<()> {
    let workspace = call.workspace;
    let (tables, versions) = tables_and_versions(call, subjects);
    let versions: Vec<&str> = tables.iter().filter_map(|(_, at)| *at).chain(versions).collect();
    let table = tables.first().map(|(table, _)| table);
    let is_branch =
        |name: &str| workspace.store.branches().is_ok_and(|all| all.iter().any(|branch| branch.name == name));
    let (from, to) = match versions[..] {
        _ if tables.iter().any(|(other, _)| Some(other) != table) => {
            return Err(Error::usage("`diff` compares versions of one table"));
        }
        [] => ("HEAD~1", "HEAD"),
        [branch] if is_branch(branch) => (MAIN, branch),
        [from] => (from, "HEAD"),
        [from, to] => (from, to),
        _ => return Err(Error::usage("`diff` compares two versions")),
    };
    let snapshot = |at: &str| {
        table.map_or_else(|| workspace.snapshot(Some(at)), |table| workspace.snapshot_of(table, at, MAIN))
    };
    let diffs = workspace.diff(table, &snapshot(from)?, &snapshot(to)?, key, rows)?;
    call.report(&serde_json::json!({ "from": from, "to": to, "tables": diffs }), |_| match diffs.is_empty() {
        true => format!("No differences between {from} and {to}\n"),
        false => joined(diffs.iter().map(table_diff), "\n"),
    })
}

fn table_diff(NamedDiff { table, diff }: &NamedDiff) -> String {
    let TableDiff { rows, columns, key, added, removed, changed, sample } = diff;
    let counts = [(added, "added"), (removed, "removed"), (changed, "changed")];
    let counts = joined(
        counts
            .iter()
            .filter(|(count, _)| **count > 0)
            .map(|(count, how)| format!("{} {how}", grouped(**count))),
        ", ",
    );
    let by = if key.is_empty() { String::new() } else { format!(" by ({})", key.join(", ")) };
    let mut text = match rows {
        (None, Some(rows)) => return format!("{table}: new, with {}\n", counted(*rows, "row")),
        (Some(rows), None) => return format!("{table}: gone, with {}\n", counted(*rows, "row")),
        _ if diff.is_empty() => format!("{table}: no differences\n"),
        _ if counts.is_empty() => format!("{table}: the same rows in the columns that both have\n"),
        _ => format!("{table}: {counts}{by}\n"),
    };
    for column in columns {
        let change = match (&column.from, &column.to) {
            (Some(from), Some(to)) => format!("~ column {}: {from} to {to}", column.name),
            (from, to) => format!(
                "{} column {} {}",
                if to.is_some() { '+' } else { '-' },
                column.name,
                joined(from.iter().chain(to), "")
            ),
        };
        text += &format!("  {}\n", printable(&change));
    }
    text.extend((!sample.rows.is_empty()).then(|| Grid::of_sample(sample).take("  ")));
    text
}

pub fn restore(call: &Call, subjects: &[String], to: Option<&str>, branch: &str) -> Result<()> {
    let (tables, mut versions) = tables_and_versions(call, subjects);
    versions.extend(to);
    let usage = || {
        Error::usage("say which one version to restore")
            .hint("for example `tablemill restore sales.daily@HEAD~1`, or `tablemill restore COMMIT`")
    };
    let common = match versions[..] {
        [] if !tables.is_empty() => None,
        [version] => Some(version),
        _ => return Err(usage()),
    };
    let placed =
        tables.iter().map(|(table, at)| Ok((table.clone(), at.or(common).ok_or_else(usage)?.to_owned())));
    let restored = call.workspace.restore(
        &placed.collect::<Result<Vec<_>>>()?,
        common.filter(|_| tables.is_empty()),
        branch,
    )?;
    call.report(&restored, |restored| match &restored.commit {
        Some(commit) => {
            format!("Published commit {}: restored {}\n", short(commit), listed(&restored.tables))
        }
        None => "Nothing to restore: the tables are already so\n".to_owned(),
    })
}

pub fn branch(call: &Call, name: Option<&str>, from: Option<&str>, delete: bool) -> Result<()> {
    match name {
        Some(name) if delete => call.workspace.delete_branch(name)?,
        Some(name) => call.workspace.create_branch(name, from)?,
        None => {}
    }
    call.report(&call.workspace.store.branches()?, |branches| {
        let mut grid = Grid::new([("branch", false), ("commit", false), ("published", false)]);
        for branch in branches {
            let commit = branch.commit.as_deref().map(short).unwrap_or_default();
            grid.add([
                branch.name.clone(),
                commit.to_owned(),
                branch.time.as_deref().map(local_time).unwrap_or_default(),
            ]);
        }
        grid.take("")
    })
}

pub fn gc(call: &Call, keep: Duration, dry_run: bool) -> Result<()> {
    call.report(&call.workspace.collect(keep, dry_run)?, |freed| {
        let (versions, files) =
            (counted(freed.versions as u64, "version"), counted(freed.files as u64, "file"));
        let verb = if dry_run { "Would remove" } else { "Removed" };
        let mut text = format!("{verb} {versions}: {files}, {}\n", bytes(freed.bytes));
        if freed.spared > 0 {
            text += &format!(
                "Left {} that another store wrote or may use; if it is gone, `tablemill store claim` takes them over\n",
                counted(freed.spared as u64, "file")
            );
        }
        text
    })
}
