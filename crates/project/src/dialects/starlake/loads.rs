//! Loads: `metadata/load/<domain>/<table>.sl.yml`, and the files that have arrived for them.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use regex_lite::Regex;
use tablemill_model::source::Home;
use tablemill_model::text::{joined, listed};
use tablemill_model::{
    Body, Check, Error, Fact, Format, Load, Location, Output, Query, ReadOptions, Result, Rule, SourceFile,
    Step, Strategy, TableName, Write, digest,
};

use super::attributes::Attributes;
use super::settings::Yaml;
use super::{Project, REJECTED, YAML, name_of};
use crate::sql::{Engine, query_step};
use crate::unit_tests::entries;
use crate::{Loader, sources};

/// What a unit test puts before the name of a file to load.
pub(super) const TEST_PREFIX: &str = "_incoming.";
const TABLE_KEYS: [&str; 13] = [
    "name",
    "pattern",
    "attributes",
    "metadata",
    "rename",
    "filter",
    "presql",
    "postsql",
    "expectations",
    "primaryKey",
    "comment",
    "tags",
    "sample",
];
const METADATA_KEYS: [&str; 17] = [
    "directory",
    "format",
    "separator",
    "withHeader",
    "quote",
    "escape",
    "encoding",
    "array",
    "multiline",
    "emptyIsNull",
    "nullValue",
    "ack",
    "sink",
    "writeStrategy",
    "write",
    "mode",
    "loader",
];

pub(super) struct Definition {
    pub table: TableName,
    /// The domain as its folders are called.
    domain: String,
    settings: Yaml,
    metadata: Yaml,
}

pub(super) fn find(project: &Project, loader: &mut Loader) -> Result<Vec<Definition>> {
    let mut definitions = Vec::new();
    for folder in project.domains("load")? {
        let read = |path: &Path, root: &str| project.variables.yaml(&project.config.shown(path), root);
        for path in entries(&folder)? {
            let Some(stem) = name_of(&path).strip_suffix(YAML).filter(|stem| !sources::is_passed_over(stem))
            else {
                continue;
            };
            let definition = read(&folder.join(format!("_config{YAML}")), "load").and_then(|shared| {
                project
                    .report_others(&shared, &["name", "rename", "metadata", "comment", "tags", "database"]);
                let settings = read(&path, "table")?;
                let metadata =
                    settings.part("metadata").over(&shared.part("metadata"), &["sink", "options"], &[]);
                let domain = shared.text("name").unwrap_or(name_of(&folder).to_owned());
                let name = settings.text("rename").or(settings.text("name")).unwrap_or(stem.to_owned());
                Ok(Definition {
                    table: TableName::within(&shared.text("rename").unwrap_or(domain.clone()), &name),
                    domain,
                    settings,
                    metadata,
                })
            });
            match definition {
                Ok(definition) => definitions.push(definition),
                Err(error) => loader.report(error, &[TableName::within(name_of(&folder), stem)])?,
            }
        }
    }
    Ok(definitions)
}

/// Adds a step for each load, and one that gathers the rows that they rejected.
pub(super) fn add(project: &Project, loader: &mut Loader, definitions: &[Definition]) -> Result<()> {
    let mut rejected = Vec::new();
    for definition in definitions {
        let step = definition.step(project);
        rejected.extend(step.iter().map(|step| format!("from {}", step.outputs[1].table.quoted())));
        loader.add(
            step,
            std::slice::from_ref(&definition.table),
            &Location::file(&definition.settings.file),
        )?;
    }
    if !rejected.is_empty() {
        let (table, origin) = (TableName::new(REJECTED), Location::file(format!("{}/load", super::METADATA)));
        let query = Query {
            text: joined(rejected, " union all by name "),
            file: origin.file.clone(),
            lines: Vec::new(),
        };
        let step = query_step(loader, &table, query, Engine::Duckdb, Vec::new())
            .map(|step| Step { tolerates_missing: true, ..step });
        loader.add(step, &[table], &origin)?;
    }
    Ok(())
}

impl Definition {
    fn step(&self, project: &Project) -> Result<Step> {
        let (settings, metadata) = (&self.settings, &self.metadata);
        project.report_others(settings, &TABLE_KEYS);
        project.report_others(metadata, &METADATA_KEYS);
        let dialect = project.dialect(&Yaml::default(), "loadConnectionRef")?;
        let options = self.read_options()?;
        let attributes =
            Attributes::new(project, settings, metadata, dialect, options.header == Some(false))?;
        let queries = attributes.queries(&self.table)?;
        let with_columns = |write: Write| Write { add_columns: write.strategy.accumulates(), ..write };
        let write = with_columns(project.write(metadata, None)?);

        let pattern = settings
            .text("pattern")
            .ok_or_else(|| settings.error("the table needs a `pattern` for its files' names"))?;
        let pattern = Regex::new(&format!("^(?:{pattern})$"))
            .map_err(|error| settings.error(format!("cannot read the `pattern`: {error}")))?;
        let mut files = Vec::new();
        for path in self.arrived(project)? {
            let name = name_of(&path).trim_start_matches(TEST_PREFIX).to_owned();
            if let Some(groups) = pattern.captures(&name) {
                let write = self.adaptive(&path, &pattern, &groups)?.map_or(Ok(write.clone()), |kind| {
                    project.write(metadata, Some(kind)).map(with_columns)
                })?;
                let format = options.format.unwrap_or(Format::Csv);
                files.push((
                    SourceFile { shown: project.config.shown(&path), name: name.clone(), path, format },
                    write,
                ));
            }
        }

        let origin = Location::file(&settings.file);
        let code = digest::of_value(&queries);
        let mut step = Step::new(
            self.table.clone(),
            Body::Load(Load { files, columns: attributes.columns(), options, queries }),
            origin.clone(),
        );
        step.facts.insert(Fact::Code, code);
        step.outputs[0].write = write;
        let rejected = TableName::new(format!("{REJECTED}_{}", self.table.as_str().replace('.', "_")));
        let mut output = Output {
            write: Write { strategy: Strategy::Append, ..Write::default() },
            ..Output::new(rejected)
        };
        if project.application.flag("rejectAllOnError") == Some(true) {
            let rule = Rule::Zero {
                query: format!("select count(*), any_value(error) from {}", output.table.quoted()),
                tables: Vec::new(),
            };
            output.checks.push(Check {
                text: "rejectAllOnError".to_owned(),
                rule,
                warns: false,
                location: origin,
            });
        }
        step.outputs.push(output);
        project.complete(&mut step, settings, &metadata.part("sink"), dialect, Default::default())?;
        Ok(step)
    }

    fn read_options(&self) -> Result<ReadOptions> {
        let metadata = &self.metadata;
        let format = match metadata.upper("format").as_deref() {
            None | Some("DSV" | "CSV") => Format::Csv,
            Some("JSON" | "JSON_FLAT" | "SIMPLE_JSON" | "ARRAY_JSON") => Format::Json,
            Some("PARQUET") => Format::Parquet,
            Some(other) => {
                return Err(metadata
                    .error(format!("files of the format `{other}` cannot be loaded"))
                    .hint("use DSV, JSON or PARQUET"));
            }
        };
        let mut options = ReadOptions {
            format: Some(format),
            encoding: metadata.text("encoding"),
            all_text: true,
            home: Home::Yaml(self.settings.file.clone(), "metadata".to_owned()),
            ..ReadOptions::default()
        };
        if format == Format::Csv {
            let separator = metadata.text("separator").unwrap_or(";".into()).replace("\\t", "\t");
            options.delimiter = Some(
                separator
                    .parse()
                    .ok()
                    .filter(char::is_ascii)
                    .ok_or_else(|| metadata.error("the `separator` must be one character"))?,
            );
            options.header = Some(metadata.flag("withHeader") != Some(false));
            options.quote = metadata.text("quote").filter(|quote| quote != "\"");
            if options.quote.as_ref().is_some_and(|quote| quote.len() > 1) {
                return Err(metadata.error("the `quote` must be one character"));
            }
        }
        Ok(options)
    }

    /// The files in the domain's folders, by name. With `ack`, a file counts once its companion is there.
    fn arrived(&self, project: &Project) -> Result<Vec<PathBuf>> {
        let config = project.config;
        if !config.only_files.is_empty() {
            return Ok(config.only_files.clone());
        }
        let under = |variable: &str, folder: &str| {
            config.path(project.variables.get(variable).unwrap_or_default()).join(folder).join(&self.domain)
        };
        let incoming = self
            .metadata
            .text("directory")
            .map(|directory| config.path(directory.trim_start_matches("file://")));
        let usual = [under("SL_INCOMING", ""), under("SL_ROOT", "incoming")];
        let folders = incoming
            .map_or(usual.to_vec(), |folder| vec![folder])
            .into_iter()
            .chain([under("SL_DATASETS", "stage")]);
        let mut files = folders
            .filter(|folder| folder.is_dir())
            .map(|folder| entries(&folder))
            .collect::<Result<Vec<_>>>()?
            .concat();
        let is_ready = |path: &Path| {
            self.metadata.text("ack").is_none_or(|ack| {
                path.with_extension(ack.trim_start_matches('.')).exists() && !name_of(path).ends_with(&ack)
            })
        };
        files.retain(|path| path.is_file() && !sources::is_passed_over(name_of(path)) && is_ready(path));
        files.sort_by(|a, b| name_of(a).cmp(name_of(b)));
        Ok(files)
    }

    /// The strategy whose condition holds for this file, where `writeStrategy.types` gives conditions.
    fn adaptive(
        &self,
        path: &Path,
        pattern: &Regex,
        groups: &regex_lite::Captures,
    ) -> Result<Option<String>> {
        let conditions = self.metadata.part("writeStrategy").part("types");
        if conditions.values.is_empty() {
            return Ok(None);
        }
        let group = |(position, name): (usize, Option<&str>)| {
            let text = groups.get(position).map_or("", |found| found.as_str()).to_owned();
            [position.to_string(), name.unwrap_or_default().to_owned()].map(|key| (key, text.clone()))
        };
        let groups: std::collections::HashMap<String, String> =
            pattern.capture_names().enumerate().flat_map(group).collect();
        let mut language = minijinja::Environment::new();
        language.set_undefined_behavior(minijinja::UndefinedBehavior::Strict);
        language.set_fuel(Some(100_000));
        language.add_function("group", move |key: String| groups.get(&key).cloned());
        let metadata = fs_err::metadata(path)?;
        for (power, unit) in [(0, ""), (0, "B"), (1, "Ko"), (2, "Mo"), (3, "Go"), (4, "To")] {
            language.add_global(format!("fileSize{unit}"), metadata.len() >> (10 * power));
        }
        let written = jiff::Timestamp::from_second(metadata.mtime()).unwrap_or_default();
        for (time, weekday, is) in
            [(jiff::Timestamp::now(), "dayOfWeek", "is"), (written, "fileDayOfWeek", "isFile")]
        {
            let day = jiff::tz::TimeZone::UTC.to_datetime(time).date();
            language.add_global(weekday, day.weekday().to_monday_one_offset());
            language.add_global(format!("{is}FirstDayOfMonth"), day == day.first_of_month());
            language.add_global(format!("{is}LastDayOfMonth"), day == day.last_of_month());
        }
        let mut holding = Vec::new();
        for kind in conditions.keys() {
            let condition = conditions.text(kind).unwrap_or_default();
            let words = |code: &str| {
                code.replace("&&", " and ")
                    .replace("||", " or ")
                    .replace("!=", "\0")
                    .replace('!', " not ")
                    .replace('\0', "!=")
            };
            let expression = joined(
                condition
                    .split('"')
                    .enumerate()
                    .map(|(at, piece)| if at % 2 == 0 { words(piece) } else { piece.to_owned() }),
                "\"",
            );
            if let Err(excess) = crate::template::check_expression(&expression) {
                return Err(Error::project(excess.message).at(&Location::file(&conditions.file)));
            }
            let holds = language
                .compile_expression_owned(format!("true if ({expression}) else false"))
                .and_then(|expression| expression.eval(()));
            let holds = holds.map_err(|error| {
                conditions.error(format!("cannot evaluate the condition `{condition}`: {error}"))
            })?;
            holding.extend(holds.is_true().then(|| kind.to_ascii_uppercase()));
        }
        match &holding[..] {
            [kind] if kind != "SCD2" => Ok(Some(kind.clone())),
            [_] => Err(conditions.error("SCD2 cannot be chosen by a condition")),
            _ => Err(Error::project(format!(
                "exactly one write strategy must apply to `{}`, and these do: [{}]",
                name_of(path),
                listed(&holding)
            ))),
        }
    }
}
