//! How two versions of a table differ: in their columns, and in their rows, by key where there is one.

use std::collections::BTreeSet;

use serde::Serialize;
use tablemill_duck::Session;
use tablemill_duck::relation::distinguishing;
use tablemill_model::sql_text::{identifier, identifiers};
use tablemill_model::text::joined;
use tablemill_model::widen::widen;
use tablemill_model::{
    Column, Contents, Error, Graph, Kind, Part, Result, Rule, Sample, Schema, Shape, TableName, Type,
};
use tablemill_store::Snapshot;

use crate::Workspace;
use crate::context::Context;

#[derive(Clone, Debug, Serialize)]
pub struct ColumnChange {
    pub name: String,
    /// The type before; `None` for an added column.
    pub from: Option<String>,
    pub to: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct TableDiff {
    /// Rows before and after; `None` where the table does not exist.
    pub rows: (Option<u64>, Option<u64>),
    pub columns: Vec<ColumnChange>,
    /// Empty where whole rows were compared; a changed row is then one removed and one added.
    pub key: Vec<String>,
    /// Counts of rows or, for a table of files, of files.
    pub added: u64,
    pub removed: u64,
    pub changed: u64,
    /// Some of them, each marked `+` or `-`. A changed row is shown as it was and as it is.
    pub sample: Sample,
}

#[derive(Clone, Debug, Serialize)]
pub struct NamedDiff {
    pub table: TableName,
    #[serde(flatten)]
    pub diff: TableDiff,
}

impl TableDiff {
    pub fn is_empty(&self) -> bool {
        self.columns.is_empty() && self.added + self.removed + self.changed == 0
    }
}

impl Workspace {
    /// Compares one table, or all that differ. Without a `key`, the step's own or its `unique` check serves.
    pub fn diff(
        &self,
        table: Option<&TableName>,
        from: &Snapshot,
        to: &Snapshot,
        key: &[String],
        shown: u64,
    ) -> Result<Vec<NamedDiff>> {
        let _reading = self.store.lock_for_reading()?;
        let context = Context::for_reading(self)?;
        let graph = context.load_project(to)?;
        let id = |snapshot: &Snapshot, table| snapshot.live(table).map(|entry| entry.version.clone());
        let mut tables: BTreeSet<&TableName> = from.live_tables().chain(to.live_tables()).collect();
        tables.retain(|name| table.map_or_else(|| id(from, name) != id(to, name), |table| table == *name));
        if let Some(table) = table.filter(|_| tables.is_empty()) {
            self.published(to, table)?;
        }
        let compare = |table: &TableName| {
            let contents = |snapshot: &Snapshot| {
                snapshot
                    .live(table)
                    .map(|entry| Ok::<_, Error>(self.store.version(&entry.version)?.contents))
                    .transpose()
            };
            let (old, new) = (contents(from)?, contents(to)?);
            let keys = if key.is_empty() { Keys::Guessed(keys_of(&graph, table)) } else { Keys::Given(key) };
            let diff = compare(&context, old.as_ref(), new.as_ref(), keys, shown);
            Ok(NamedDiff {
                table: table.clone(),
                diff: diff.map_err(|error| error.context(format!("cannot compare `{table}`")))?,
            })
        };
        tables.into_iter().map(compare).collect()
    }
}

pub(crate) enum Keys<'a> {
    Given(&'a [String]),
    /// The first that both versions have, with no key repeated, is used.
    Guessed(Vec<Vec<String>>),
}

pub(crate) fn keys_of(graph: &Graph, table: &TableName) -> Vec<Vec<String>> {
    let outputs = graph.producer(table).into_iter().flat_map(|step| &graph.steps()[step].outputs);
    let Some(output) = outputs.into_iter().find(|output| output.table == *table) else { return Vec::new() };
    let versioned =
        output.write.key.iter().cloned().chain([output.write.validity_columns().0.to_owned()]).collect();
    let unique = output.checks.iter().filter_map(|check| {
        if let Rule::Unique(columns) = &check.rule { Some(columns.clone()) } else { None }
    });
    [output.write.key.clone(), versioned]
        .into_iter()
        .filter(|_| !output.write.key.is_empty())
        .chain(unique)
        .collect()
}

pub(crate) fn compare(
    context: &Context,
    old: Option<&Contents>,
    new: Option<&Contents>,
    keys: Keys,
    shown: u64,
) -> Result<TableDiff> {
    let none = Contents::default();
    let (a, b) = (old.unwrap_or(&none), new.unwrap_or(&none));
    let mut diff = TableDiff {
        rows: (old.map(Contents::rows), new.map(Contents::rows)),
        columns: column_changes(&a.schema, &b.schema),
        ..TableDiff::default()
    };
    if a.shape != Shape::Table || b.shape != Shape::Table {
        let digest = |contents: &Contents, name: &str| {
            contents.blobs.iter().find(|blob| blob.name == name).map(|blob| blob.digest.clone())
        };
        diff.added = b.rows() + b.blobs.iter().filter(|blob| digest(a, &blob.name).is_none()).count() as u64;
        diff.removed =
            a.rows() + a.blobs.iter().filter(|blob| digest(b, &blob.name).is_none()).count() as u64;
        diff.changed =
            b.blobs.iter().filter(|blob| digest(a, &blob.name).is_some_and(|old| old != blob.digest)).count()
                as u64;
        return Ok(diff);
    }
    let common: Vec<Column> = b
        .schema
        .iter()
        .filter_map(|column| {
            Some(column.retyped(comparable(&a.schema.find(&column.name)?.kind, &column.kind)))
        })
        .collect();
    let Ok(common) = Schema::new(common) else {
        return Ok(TableDiff { added: b.rows(), removed: a.rows(), ..diff });
    };
    let mut session = context.session(context.limit())?;
    let times = |side: &Contents, part: &Part| side.parts.iter().filter(|own| own.path == part.path).count();
    let is_shared = |part: &Part| a.schema == b.schema && times(a, part) == times(b, part);
    for (name, contents) in [("old", a), ("new", b)] {
        // A column whose type has changed is compared as a type that holds both, or else as text.
        let value = |name: &str, column: &Column| match contents.schema.find(&column.name) {
            Some(own) if own.kind == column.kind => name.to_owned(),
            _ => format!("{name}::{}", tablemill_duck::sql_type::name(&column.kind)),
        };
        let list = tablemill_duck::relation::select_list(&common, value);
        let view = |rows: &Contents| context.rows_of(rows).map(|rows| format!("select {list} from ({rows})"));
        // The files that both versions have cancel out.
        let own = contents.parts.iter().filter(|part| !is_shared(part));
        let own = context.at_least_one(own.cloned().collect(), &contents.schema, context.limit())?;
        session.define_view(name, &view(contents)?)?;
        session
            .define_view(&format!("only_{name}"), &view(&Contents::table(contents.schema.clone(), own))?)?;
    }
    diff.key = usable_key(&mut session, &common, keys)?;
    count_rows(&mut session, &common, &mut diff, shown)?;
    Ok(diff)
}

fn comparable(a: &Type, b: &Type) -> Type {
    match widen(a, b) {
        Some(Type::Float64) if a != b => Type::Text,
        widened => widened.unwrap_or(Type::Text),
    }
}

fn column_changes(old: &Schema, new: &Schema) -> Vec<ColumnChange> {
    let names = new.names().chain(old.names().filter(|name| new.find(name).is_none()));
    let kind = |schema: &Schema, name: &str| schema.find(name).map(|column| column.kind.to_string());
    let changes =
        names.map(|name| ColumnChange { name: name.to_owned(), from: kind(old, name), to: kind(new, name) });
    changes.filter(|change| change.from != change.to).collect()
}

fn usable_key(session: &mut Session, common: &Schema, keys: Keys) -> Result<Vec<String>> {
    let mut verify = |key: &[String]| {
        key.iter().try_for_each(|name| common.require(name).map(drop))?;
        let repeated = |rows: &str| {
            format!("(select 1 from {rows} group by {} having count(*) > 1 limit 1)", identifiers(key))
        };
        match session.count(&format!("{} union all {}", repeated("old"), repeated("new")))? {
            0 => Ok(key.to_vec()),
            _ => Err(Error::step(format!("the key ({}) is repeated", key.join(", ")))
                .hint("add columns to `--key`, or leave it out")),
        }
    };
    match keys {
        Keys::Given(key) => verify(key)
            .map_err(|error| if error.kind == Kind::Step { error.of_kind(Kind::Usage) } else { error }),
        Keys::Guessed(keys) => Ok(keys.iter().find_map(|key| verify(key).ok()).unwrap_or_default()),
    }
}

fn count_rows(session: &mut Session, common: &Schema, diff: &mut TableDiff, shown: u64) -> Result<()> {
    let (columns, exact) = (identifiers(common.names()), distinguishing(common, "").join(", "));
    let sides = "select 1 as __side, * from only_new union all select -1, * from only_old";
    session.execute(&format!(
        "create temp table differing as select * from (
             select sum(__side)::bigint as __surplus, {columns} from ({sides}) group by {columns}, {exact}) where __surplus != 0"
    ))?;
    let key = identifiers(&diff.key);
    let counts = match diff.key.is_empty() {
        true => "select sum(greatest(__surplus, 0)) as added, sum(greatest(-__surplus, 0)) as removed, 0 as changed from differing".to_owned(),
        false => format!(
            "select count_if(net > 0) as added, count_if(net < 0) as removed, count_if(net = 0) as changed
             from (select sum(__surplus) as net from differing group by {key})"
        ),
    };
    let counts = session
        .texts(&format!(
            "select {} from ({counts})",
            joined(["added", "removed", "changed"].map(|name| format!("{name}::varchar")), ", ")
        ))?
        .concat();
    [diff.added, diff.removed, diff.changed] =
        [0, 1, 2].map(|at| counts[at].as_deref().and_then(|count| count.parse().ok()).unwrap_or_default());
    let order = if diff.key.is_empty() { &columns } else { &key };
    let mark = format!(
        "if(__surplus > 0, '+', '-') || if(abs(__surplus) > 1, abs(__surplus)::varchar, '') as {}",
        identifier(" ")
    );
    diff.sample = session.sample(&format!(
        "select {mark}, {columns} from differing order by {order}, __surplus limit {shown}"
    ))?;
    Ok(())
}
