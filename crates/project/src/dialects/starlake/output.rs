//! What tasks and loads have in common: the connection, the write, statements, expectations and the sink.

use serde_json::json;
use tablemill_model::sql_text::{Token, TokenKind, literal, tokens, without_terminator};
use tablemill_model::text::nearest_or_all;
use tablemill_model::{
    At, Check, Error, Export, Form, Input, Location, Query, Result, Rule, Statement, Step, Strategy,
    TableName, Write, table_refs,
};

use super::Project;
use super::settings::Yaml;

const STRATEGIES: [(&str, Strategy); 7] = [
    ("APPEND", Strategy::Append),
    ("OVERWRITE", Strategy::Replace),
    ("UPSERT_BY_KEY", Strategy::Upsert),
    ("UPSERT_BY_KEY_AND_TIMESTAMP", Strategy::Upsert),
    ("OVERWRITE_BY_PARTITION", Strategy::ReplacePartitions),
    ("DELETE_THEN_INSERT", Strategy::DeleteInsert),
    ("SCD2", Strategy::Scd2),
];
const SINK_KEYS: [&str; 10] = [
    "connectionRef",
    "type",
    "partition",
    "clustering",
    "materializedView",
    "format",
    "extension",
    "coalesce",
    "options",
    "path",
];

/// The presql and the postsql of a `.sql` file.
pub(super) type Sections = (Vec<Statement>, Vec<Statement>);

/// The SQL dialect of a connection, by sqlglot's name for it.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Dialect(pub &'static str);

impl Dialect {
    pub const DUCKDB: Self = Self("duckdb");
    pub const SPARK: Self = Self("spark");
}

impl Project<'_> {
    /// Of the connection that `settings` name, or else the project's for `purpose`. No other is looked at.
    pub fn dialect(&self, settings: &Yaml, purpose: &str) -> Result<Dialect> {
        let application = &self.application;
        let named = settings
            .text("connectionRef")
            .or_else(|| application.text(purpose))
            .or_else(|| application.text("connectionRef"));
        let Some(name) = named else { return Ok(Dialect::DUCKDB) };
        let connections = application.part("connections");
        let connection = connections.part(&name);
        let url = connection.part("options").text("url").unwrap_or_default().to_ascii_lowercase();
        let kind = match connection.text("type").map(|kind| kind.to_ascii_lowercase()) {
            Some(kind) if kind == "jdbc" => url.split(':').nth(1).unwrap_or_default().to_owned(),
            Some(kind) => kind,
            None if ["spark", "sparkLocal", "duckdb"].contains(&&*name) => name.to_ascii_lowercase(),
            None => {
                return Err(application
                    .error(format!("unknown connection `{name}`"))
                    .hint(nearest_or_all(&name, connections.values.keys())));
            }
        };
        Ok(match &*kind {
            "duckdb" => Dialect::DUCKDB,
            "fs" | "spark" | "sparklocal" | "local" | "databricks" | "hive" => Dialect::SPARK,
            "bigquery" | "bq" => Dialect("bigquery"),
            "snowflake" => Dialect("snowflake"),
            "postgresql" => Dialect("postgres"),
            "redshift" => Dialect("redshift"),
            _ => {
                let error =
                    application.error(format!("the SQL of the connection `{name}` cannot be run here"));
                return Err(error
                    .hint("use a connection to DuckDB, Spark, BigQuery, Snowflake, PostgreSQL or Redshift"));
            }
        })
    }

    /// The statements in `sql`, as DuckDB runs them.
    pub fn for_duckdb(&self, sql: &str, dialect: Dialect) -> Result<Vec<String>> {
        if without_terminator(sql).is_empty() {
            return Ok(Vec::new());
        }
        if dialect != Dialect::DUCKDB {
            let arguments = json!({ "sql": sql, "dialect": dialect.0 });
            return Ok(serde_json::from_value(self.inspector.call(
                "tablemill.dialects.starlake.translate",
                "to_duckdb",
                arguments,
            )?)?);
        }
        let tokens = tokens(sql);
        let text = |statement: &[Token]| {
            Some(sql[statement.first()?.span.start..statement.last()?.span.end].to_owned())
        };
        Ok(tokens.split(|token| token.is(";")).filter_map(text).collect())
    }

    /// The write that `settings` describe, with `kind` in place of their own type.
    pub fn write(&self, settings: &Yaml, kind: Option<String>) -> Result<Write> {
        let (given, sink) = (settings.part("writeStrategy"), settings.part("sink"));
        self.report_others(&given, &["type", "types", "key", "timestamp", "on", "startTs", "endTs"]);
        let is_view = sink.upper("materializedView").is_some_and(|kind| kind != "TABLE" && kind != "FALSE");
        let kind = is_view
            .then(|| "OVERWRITE".to_owned())
            .or(kind)
            .or(given.upper("type"))
            .or(settings.upper("write"))
            .unwrap_or("APPEND".into());
        let Some(&(_, strategy)) = STRATEGIES.iter().find(|(name, _)| *name == kind) else {
            return Err(settings
                .error(format!("unknown write strategy `{kind}`"))
                .hint(nearest_or_all(&kind, STRATEGIES.map(|(name, _)| name))));
        };
        let keyed = matches!(strategy, Strategy::Upsert | Strategy::DeleteInsert | Strategy::Scd2);
        let (timed, scd2) = (kind.ends_with("TIMESTAMP"), strategy == Strategy::Scd2);
        let column = |own: &str, shared: &str, usual: &str| {
            given.text(own).or_else(|| self.application.text(shared)).unwrap_or(usual.to_owned())
        };
        let write = Write {
            strategy,
            key: if keyed { given.texts("key") } else { Vec::new() },
            timestamp: given.text("timestamp").filter(|_| timed || scd2),
            partition: if strategy == Strategy::ReplacePartitions {
                sink.texts("partition")
            } else {
                Vec::new()
            },
            validity: scd2.then(|| {
                (
                    column("startTs", "scd2StartTimestamp", "sl_start_ts"),
                    column("endTs", "scd2EndTimestamp", "sl_end_ts"),
                )
            }),
            by_clock: scd2,
            only_if_later: timed || scd2,
            dedupe: given.upper("on").is_some_and(|on| on != "TARGET"),
            dedupe_by: given.text("timestamp"),
            ..Write::default()
        };
        let needs = [
            ("key", keyed && write.key.is_empty()),
            ("timestamp", timed && write.timestamp.is_none()),
            ("sink.partition", strategy == Strategy::ReplacePartitions && write.partition.is_empty()),
        ];
        needs.iter().find(|(_, missing)| *missing).map_or(Ok(write), |(key, _)| {
            Err(settings.error(format!("the write strategy `{kind}` needs `{key}`")))
        })
    }

    /// Gives the step's first output its statements, its expectations and its file.
    pub fn complete(
        &self,
        step: &mut Step,
        settings: &Yaml,
        sink: &Yaml,
        dialect: Dialect,
        (before, after): Sections,
    ) -> Result<()> {
        let listed = |key: &str| {
            settings
                .texts(key)
                .into_iter()
                .map(|text| Statement { text, location: Location::file(&settings.file) })
        };
        let before = self.statements(step, before.into_iter().chain(listed("presql")), dialect)?;
        let after = self.statements(step, listed("postsql").chain(after), dialect)?;
        let (table, active) =
            (step.name().clone(), self.application.part("expectations").flag("active") != Some(false));
        let checks = settings
            .parts("expectations")
            .into_iter()
            .filter(|_| active)
            .map(|entry| self.expectation(&entry, &table, dialect));
        let output = &mut step.outputs[0];
        (output.before, output.after, output.checks, output.export) =
            (before, after, checks.collect::<Result<_>>()?, self.export(sink, &table)?);
        step.facts.extend(settings.facts.clone());
        Ok(())
    }

    /// Refuses any that would change another table, and makes those that they read inputs.
    fn statements(
        &self,
        step: &mut Step,
        given: impl Iterator<Item = Statement>,
        dialect: Dialect,
    ) -> Result<Vec<Statement>> {
        let (own, mut statements) = (step.name().clone(), Vec::new());
        for Statement { text, location } in given {
            for text in
                self.for_duckdb(&with_table(&text, &own), dialect).map_err(|error| error.at(&location))?
            {
                let text = on_own_table(&text, &own).map_err(|error| error.at(&location))?;
                let read = table_refs::find(
                    &text.replace('"', "`").replace(" using ", " join ").replace(" USING ", " join "),
                );
                for table in read
                    .into_iter()
                    .map(|found| found.table)
                    .filter(|table| *table != own && table.collection().is_some())
                {
                    let alias = Some(format!("tablemill_read_{}", step.inputs.len()));
                    step.inputs.push(Input {
                        alias,
                        table,
                        at: At::CURRENT,
                        form: Form::Sql,
                        location: location.clone(),
                    });
                }
                statements.push(Statement { text, location: location.clone() });
            }
        }
        Ok(statements)
    }

    fn expectation(&self, entry: &Yaml, table: &TableName, dialect: Dialect) -> Result<Check> {
        let text = entry
            .text("expect")
            .or(entry.text("query"))
            .ok_or_else(|| entry.error("an expectation needs `expect`"))?;
        let (name, arguments) = text.split_once('(').unwrap_or((&text, ")"));
        let call = format!("{{{{ {}({arguments} }}}}", name.rsplit('.').next().unwrap_or(name));
        let failed = |error: Error| {
            entry.error(format!("the expectation `{text}`: {}", error.message)).or_hint(error.hint.clone())
        };
        let sql = with_table(&self.variables.render(&entry.file, &call).map_err(failed)?.text, table);
        let query = self.for_duckdb(&sql, dialect).map_err(failed)?.join(";");
        let outline =
            self.inspector.outline(&Query { text: query.clone(), ..Query::default() }).map_err(failed)?;
        let rule = Rule::Zero { query, tables: outline.tables.into_iter().map(|(table, _)| table).collect() };
        Ok(Check {
            text,
            rule,
            warns: entry.flag("failOnError") == Some(false),
            location: Location::file(&entry.file),
        })
    }

    fn export(&self, sink: &Yaml, table: &TableName) -> Result<Option<Export>> {
        self.report_others(sink, &SINK_KEYS);
        let given = sink.part("options");
        let path = sink.text("path").or_else(|| given.text("path"));
        let ending = path
            .as_deref()
            .and_then(|path| std::path::Path::new(path).extension()?.to_str().map(str::to_owned));
        let format = sink
            .text("format")
            .or(sink.text("extension"))
            .or(ending.clone())
            .or(path.as_ref().map(|_| "parquet".to_owned()));
        let options = match format
            .map(|format| format.trim_start_matches('.').to_ascii_lowercase())
            .as_deref()
        {
            None | Some("delta" | "iceberg") => {
                if let Some(name) = sink
                    .text("connectionRef")
                    .filter(|name| Some(name) != self.application.text("connectionRef").as_ref())
                {
                    self.remark(
                        format!("the table is kept in the store, and not written to the connection `{name}`"),
                        &sink.file,
                    );
                }
                return Ok(None);
            }
            Some("csv") => {
                let delimiter = ["delimiter", "sep", "separator"]
                    .iter()
                    .find_map(|key| given.text(key))
                    .unwrap_or(",".into());
                format!(
                    "csv, header {}, delimiter {}",
                    given.flag("header") != Some(false),
                    literal(&delimiter)
                )
            }
            Some(format @ ("json" | "parquet")) => format.to_owned(),
            Some(other) => {
                return Err(sink
                    .error(format!("a sink cannot be written as `{other}`"))
                    .hint("use `csv`, `json` or `parquet`"));
            }
        };
        self.report_others(&given, &["path", "header", "delimiter", "sep", "separator"]);
        let extension = sink
            .text("extension")
            .unwrap_or_else(|| options.split(',').next().unwrap_or_default().to_owned());
        let name = format!("{}.{}", table.table(), extension.trim_start_matches('.'));
        let datasets = self.variables.get("SL_DATASETS").unwrap_or("datasets");
        let path = match path.map(|path| self.config.path(path.trim_start_matches("file://"))) {
            Some(file) if ending.is_some() => file,
            Some(folder) => folder.join(name),
            None => self.config.path(datasets).join(table.collection().unwrap_or_default()).join(name),
        };
        if path.to_string_lossy().contains("://") {
            return Err(sink.error("a sink's `path` must be on this machine"));
        }
        Ok(Some(Export { path, options: format!("format {options}") }))
    }
}

/// With `sl_this` replaced, in texts too, since macros also look the table up by name.
fn with_table(sql: &str, table: &TableName) -> String {
    regex_lite::Regex::new(r"(?i)\bsl_this\b")
        .map_or(sql.into(), |word| word.replace_all(sql, regex_lite::NoExpand(table.as_str())).into())
}

/// The statement with its target as the full name of `own`; an error if it changes anything else.
fn on_own_table(sql: &str, own: &TableName) -> Result<String> {
    let tokens = tokens(sql);
    let is_any = |token: &Token, words: &[&str]| words.iter().any(|word| token.is(word));
    let refusal = |message: String| {
        Error::project(message)
            .hint(format!("presql and postsql may only change `{own}`; give other work a task of its own"))
    };
    let verbs = ["insert", "update", "delete", "truncate", "merge", "alter"];
    let start =
        tokens.iter().position(|token| is_any(token, &verbs)).filter(|at| *at == 0 || tokens[0].is("with"));
    let Some(start) = start else {
        return match is_any(&tokens[0], &["select", "with", "from"]) {
            true => Ok(sql.to_owned()),
            false => Err(refusal(format!(
                "this statement cannot be run: {}",
                sql.lines().next().unwrap_or_default()
            ))),
        };
    };
    let rest = tokens[start + 1..].iter().skip_while(|token| {
        is_any(token, &["into", "from", "table", "or", "replace", "ignore", "if", "exists"])
    });
    let is_part = |(at, token): &(usize, &Token)| {
        if at % 2 == 0 { token.kind != TokenKind::Symbol } else { token.is(".") }
    };
    let path: Vec<&Token> = rest.enumerate().take_while(is_part).map(|(_, token)| token).collect();
    let target = TableName::new(path.iter().map(|token| token.unquoted()).collect::<String>());
    match (path.first(), path.last()) {
        (Some(first), Some(last)) if target == *own || target == TableName::new(own.table()) => {
            Ok([&sql[..first.span.start], &own.quoted(), &sql[last.span.end..]].concat())
        }
        _ => Err(refusal(format!("this statement changes another table, `{target}`"))),
    }
}
