//! Jinja in SQL: variables, and the macros in `macros/`.

mod collections;
mod intent;
mod methods;
mod position;
mod prepare;
mod printer;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use minijinja::value::Object;
use minijinja::{AutoEscape, Environment, ErrorKind, OutputSpan, OutputSpanKind, UndefinedBehavior, Value};
use tablemill_model::recipe::var_value;
use tablemill_model::text::{did_you_mean, joined, line_at};
use tablemill_model::{Error, Fact, Facts, Location, Result, Vars, locked};

use self::position::Syntax;
pub(crate) use self::prepare::check_expression;
pub(crate) use self::printer::MOST_BYTES;
use self::printer::Refusal;
use crate::sources::files_below;
use crate::{Config, Loader, text_file};

const MACROS: &str = "macros";
/// All macro files as one template, so that they can call each other without imports.
const LIBRARY: &str = "<macros>";
/// Stops a template that loops without end, within about a second. One unit also pays for 64 bytes of memory.
const FUEL: u64 = 10_000_000;

pub(crate) struct Templates {
    environment: Environment<'static>,
    vars: Arc<Vars>,
    style: Style,
    macros: BTreeSet<String>,
    /// The line of the library at which each file starts.
    library_files: Vec<(usize, String)>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Style {
    Strict,
    /// An unset variable is empty, values go in as they are, and a macro may be defined again.
    Textual,
}

pub(crate) struct Rendered {
    pub text: String,
    /// The file's line for each line of `text`; empty where they are the same.
    pub lines: Vec<usize>,
    /// The variables that were looked up, set or not.
    pub facts: Facts,
}

impl Templates {
    pub fn load(loader: &mut Loader) -> Result<Self> {
        let (templates, errors) =
            Self::with_macros(loader.config, &[MACROS], loader.config.vars.clone(), Style::Strict)?;
        errors.into_iter().try_for_each(|error| loader.report(error, &[]))?;
        Ok(templates)
    }

    /// Also gives the errors of the macro files that were left out.
    pub fn with_macros(
        config: &Config,
        folders: &[&str],
        vars: Vars,
        style: Style,
    ) -> Result<(Self, Vec<Error>)> {
        let mut templates = Self::new(config.root.clone(), vars, style);
        let (mut library, mut errors) = (String::new(), Vec::new());
        for folder in folders.iter().map(|folder| config.root.join(folder)).filter(|folder| folder.is_dir()) {
            let is_template = |path: &std::path::PathBuf| {
                path.extension()
                    .is_some_and(|ending| ["sql", "j2", "jinja"].iter().any(|known| ending == *known))
            };
            for file in files_below(&folder)?.into_iter().filter(is_template).map(|path| config.shown(&path))
            {
                errors.extend(
                    text_file::read(&config.root, &file)
                        .and_then(|text| templates.add_macros(&file, &text, &mut library))
                        .err(),
                );
            }
        }
        let added = templates.environment.add_template_owned(LIBRARY, library);
        added.map_err(|error| templates.error(&error, LIBRARY, ""))?;
        Ok((templates, errors))
    }

    pub fn new(root: std::path::PathBuf, vars: Vars, style: Style) -> Self {
        let mut environment = Environment::new();
        environment.set_undefined_behavior(if style == Style::Strict {
            UndefinedBehavior::Strict
        } else {
            UndefinedBehavior::Chainable
        });
        environment.set_auto_escape_callback(|_| AutoEscape::None);
        environment.set_debug(true);
        environment.set_fuel(Some(FUEL));
        environment.set_formatter(match style {
            Style::Strict => printer::print_fitted,
            Style::Textual => printer::print_as_is,
        });
        environment.set_unknown_method_callback(methods::call);
        environment.add_function("dict", collections::dict_function);
        intent::add_filters(&mut environment);
        prepare::add_hooks(&mut environment);
        environment.set_loader(move |name| {
            let file = [name.to_owned(), format!("{MACROS}/{name}")]
                .into_iter()
                .find(|file| root.join(file).is_file());
            let text = file.map(|file| prepared(&file, &text_file::read(&root, &file)?)).transpose();
            text.map_err(|error| minijinja::Error::new(ErrorKind::InvalidOperation, error.to_string()))
        });
        Self { environment, vars: Arc::new(vars), style, macros: BTreeSet::new(), library_files: Vec::new() }
    }

    fn add_macros(&mut self, file: &str, text: &str, library: &mut String) -> Result<()> {
        let prepared = prepared(file, text)?;
        self.environment
            .template_from_named_str(file, text)
            .map_err(|error| self.error(&error, file, text))?;
        let tags = text
            .match_indices("{%")
            .map(|(at, _)| (at, text[at + 2..].trim_start_matches(['-', '+']).trim_start()));
        let names: Vec<_> = tags
            .filter_map(|(at, tag)| Some((at, tag.strip_prefix("macro ")?.split('(').next()?.trim())))
            .collect();
        if let Some((at, name)) =
            names.iter().find(|(_, name)| self.style == Style::Strict && self.macros.contains(*name))
        {
            let error = Error::project(format!("the macro `{name}` is defined in another file too"))
                .hint("rename one");
            return Err(error.at(&Location::line(file, line_at(text, *at))));
        }
        // A file without macros is a fragment to include, and may use what only its includer defines.
        if !names.is_empty() {
            self.macros.extend(names.iter().map(|(_, name)| name.to_string()));
            self.library_files.push((line_at(library, library.len()), file.to_owned()));
            library.push_str(&prepared);
            library.push('\n');
        }
        Ok(())
    }

    pub fn render(&self, file: &str, source: &str) -> Result<Rendered> {
        self.render_in(Syntax::Duckdb, file, source)
    }

    /// Like [`Templates::render`], by Spark's rules for quotes.
    pub fn render_for_spark(&self, file: &str, source: &str) -> Result<Rendered> {
        self.render_in(Syntax::Spark, file, source)
    }

    fn render_in(&self, syntax: Syntax, file: &str, source: &str) -> Result<Rendered> {
        if !["{{", "{%", "{#"].iter().any(|tag| source.contains(tag)) {
            return Ok(Rendered { text: source.to_owned(), lines: Vec::new(), facts: Facts::new() });
        }
        let mut source = prepared(file, source)?;
        let used = self.macros.iter().filter(|name| source.contains(*name) || source.contains("include"));
        if let used @ [_, ..] = &used.collect::<Vec<_>>()[..] {
            let import = format!("{{% from \"{LIBRARY}\" import {} %}}", joined(used, ", "));
            source.insert_str(0, &prepared(file, &import)?);
        }
        let lookups = Arc::new(Lookups { vars: self.vars.clone(), syntax, asked: Mutex::default() });
        let (text, spans) = (self.environment.template_from_named_str(file, &source))
            .and_then(|template| template.render_with_spans(Value::from_dyn_object(lookups.clone())))
            .map_err(|error| self.error(&error, file, &source))?;
        let asked = locked(&lookups.asked);
        let facts = asked.keys().map(|name| (Fact::Var(name.clone()), var_value(&self.vars, name)));
        let facts = facts
            .filter(|(fact, _)| !matches!(fact, Fact::Var(name) if self.macros.contains(name)))
            .collect();
        Ok(Rendered { lines: source_lines(&text, &spans, file), text, facts })
    }

    fn error(&self, outer: &minijinja::Error, file: &str, source: &str) -> Error {
        let causes =
            std::iter::successors(Some(outer), |error| std::error::Error::source(*error)?.downcast_ref());
        let cause = causes.last().unwrap_or(outer);
        let line = cause.line().unwrap_or(1);
        let library_file = self.library_files.iter().rfind(|(start, _)| *start <= line);
        let location = match (cause.name(), library_file) {
            (Some(LIBRARY), Some((start, file))) => Location::line(file, line - start + 1),
            (name, _) => Location::line(name.unwrap_or(file), line),
        };
        if let Some(refusal) =
            std::error::Error::source(cause).and_then(|source| source.downcast_ref::<Refusal>())
        {
            return Error::project(&refusal.message).hint(refusal.hint).at(&location);
        }
        let source = cause.template_source().unwrap_or(source);
        let line_text = source.lines().nth(line - 1).unwrap_or_default();
        let detail = cause.detail().map_or_else(|| cause.kind().to_string(), str::to_owned);
        let named = detail
            .split('`')
            .nth(1)
            .or(cause.range().and_then(|range| source.get(range)))
            .unwrap_or(line_text);
        let error = match cause.kind() {
            ErrorKind::UndefinedError => Error::project(format!("undefined variable `{named}`"))
                .or_hint(did_you_mean(named, self.vars.keys()))
                .or_hint(Some(format!(
                    "set it under `[vars]` in `tablemill.toml`, or pass `--var {named}=…`"
                ))),
            ErrorKind::UnknownFunction => Error::project(format!(
                "unknown macro `{}`",
                detail.split(' ').next().unwrap_or_default()
            ))
            .or_hint(did_you_mean(detail.split(' ').next().unwrap_or_default(), &self.macros))
            .or_hint(Some(
                "macros are defined in files under `macros/`; tables are named directly, as in `raw.orders`",
            )),
            ErrorKind::OutOfFuel => {
                Error::project("the template does not finish").hint("look for an endless loop")
            }
            ErrorKind::UnknownMethod => Error::project(format!("Jinja: {detail}")).hint(
                "texts, lists and dicts have Python's common methods; check the name and the arguments",
            ),
            kind => Error::project(format!("Jinja {kind}: {detail}"))
                .hint("put text that is not Jinja between `{% raw %}` and `{% endraw %}`"),
        };
        error.at(&location)
    }
}

fn prepared(file: &str, source: &str) -> Result<String> {
    prepare::prepare(source).map_err(|excess| {
        Error::project(excess.message)
            .hint("use a loop, or name its parts with `{% set %}`")
            .at(&Location::line(file, line_at(source, excess.offset)))
    })
}

/// The variables, noting which are asked for.
#[derive(Debug)]
struct Lookups {
    vars: Arc<Vars>,
    syntax: Syntax,
    /// Each value is kept, so that a change to a list lasts until the render ends.
    asked: Mutex<BTreeMap<String, Option<Value>>>,
}

impl Object for Lookups {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let name = key.as_str()?;
        if name.starts_with(prepare::PREFIX) {
            return (name == printer::IS_SPARK && self.syntax == Syntax::Spark).then(|| Value::from(true));
        }
        let mut asked = locked(&self.asked);
        asked
            .entry(name.to_owned())
            .or_insert_with(|| self.vars.get(name).map(collections::from_json))
            .clone()
    }
}

fn source_lines(text: &str, spans: &[OutputSpan], file: &str) -> Vec<usize> {
    let mut spans = spans.iter().filter(|span| span.name() == file).peekable();
    let (mut lines, mut start) = (Vec::new(), 0);
    // The line of the file at offset `counted` of the text, and the end of the file's own text there.
    let (mut number, mut counted, mut raw_end) = (1, 0, 0);
    for line in text.split('\n') {
        let first = start + line.len() - line.trim_start().len();
        while let Some(span) = spans.next_if(|span| span.output_range().start <= first) {
            let range = span.output_range();
            (number, counted) = (span.line(), range.start);
            raw_end = if span.kind() == OutputSpanKind::Raw { range.end } else { range.start };
        }
        let reached = first.min(raw_end);
        number += text[counted..reached].matches('\n').count();
        counted = reached;
        lines.push(number);
        start += line.len() + 1;
    }
    lines
}
