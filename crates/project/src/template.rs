//! Jinja in SQL: variables, and the macros in `macros/`.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use minijinja::value::{Object, Serde};
use minijinja::{AutoEscape, Environment, ErrorKind, OutputSpan, OutputSpanKind, UndefinedBehavior, Value};
use tablemill_model::recipe::var_value;
use tablemill_model::sql_text::{TokenKind, identifier, literal, tokens};
use tablemill_model::text::{did_you_mean, joined, line_at};
use tablemill_model::{Error, Fact, Facts, Location, Result, Vars, locked};

use crate::sources::files_below;
use crate::{Config, Loader, text_file};

const MACROS: &str = "macros";
/// All macro files as one template, so that they can call each other without imports.
const LIBRARY: &str = "<macros>";
/// Stops a template that loops without end, within about a second.
const FUEL: u64 = 20_000_000;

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

impl Style {
    fn prepare(self, source: &str) -> String {
        if self == Style::Strict { guard_literals(source) } else { source.to_owned() }
    }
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
        environment.add_filter("literal", |text: String| literal(&text));
        environment.add_filter("identifier", |text: String| identifier(&text));
        environment.add_filter("_quoted", |text: String| text.replace('\'', "''"));
        environment.set_loader(move |name| {
            let file = [name.to_owned(), format!("{MACROS}/{name}")]
                .into_iter()
                .find(|file| root.join(file).is_file());
            let text = file.map(|file| text_file::read(&root, &file)).transpose();
            let text =
                text.map_err(|error| minijinja::Error::new(ErrorKind::InvalidOperation, error.to_string()))?;
            Ok(text.map(|text| style.prepare(&text)))
        });
        Self { environment, vars: Arc::new(vars), style, macros: BTreeSet::new(), library_files: Vec::new() }
    }

    fn add_macros(&mut self, file: &str, text: &str, library: &mut String) -> Result<()> {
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
            library.push_str(&self.style.prepare(text));
            library.push('\n');
        }
        Ok(())
    }

    pub fn render(&self, file: &str, source: &str) -> Result<Rendered> {
        if !["{{", "{%", "{#"].iter().any(|tag| source.contains(tag)) {
            return Ok(Rendered { text: source.to_owned(), lines: Vec::new(), facts: Facts::new() });
        }
        let mut source = self.style.prepare(source);
        let used = self.macros.iter().filter(|name| source.contains(*name) || source.contains("include"));
        if let used @ [_, ..] = &used.collect::<Vec<_>>()[..] {
            source.insert_str(0, &format!("{{% from \"{LIBRARY}\" import {} %}}", joined(used, ", ")));
        }
        let lookups = Arc::new(Lookups { vars: self.vars.clone(), asked: Mutex::default() });
        let (text, spans) = (self.environment.template_from_named_str(file, &source))
            .and_then(|template| template.render_with_spans(Value::from_dyn_object(lookups.clone())))
            .map_err(|error| self.error(&error, file, &source))?;
        let asked = locked(&lookups.asked);
        let facts = asked.iter().map(|name| (Fact::Var(name.clone()), var_value(&self.vars, name)));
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
            kind => Error::project(format!("Jinja {kind}: {detail}"))
                .hint("put text that is not Jinja between `{% raw %}` and `{% endraw %}`"),
        };
        error.at(&location)
    }
}

/// The variables, noting which are asked for.
#[derive(Debug)]
struct Lookups {
    vars: Arc<Vars>,
    asked: Mutex<BTreeSet<String>>,
}

impl Object for Lookups {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let name = key.as_str()?;
        locked(&self.asked).insert(name.to_owned());
        self.vars.get(name).map(|value| Value::from(Serde(value)))
    }
}

/// Makes a plain `{{ name }}` inside a quoted SQL text double its quotes, so that `O'Brien` stays text.
fn guard_literals(source: &str) -> String {
    // Tags are blanked, so that their own quotes do not count as SQL's.
    let mut sql = source.as_bytes().to_vec();
    let mut variables = Vec::new();
    let (mut from, mut in_raw) = (0, false);
    while let Some(start) = source[from..].find('{').map(|at| from + at) {
        let closer = match source.as_bytes().get(start + 1) {
            Some(b'{') if !in_raw => "}}",
            Some(b'%') => "%}",
            Some(b'#') if !in_raw => "#}",
            _ => {
                from = start + 1;
                continue;
            }
        };
        let Some(end) = source[start + 2..].find(closer).map(|at| start + 2 + at) else { break };
        let inner = source[start + 2..end].trim_matches(['-', '+', ' ']);
        in_raw = if closer == "%}" { inner == "raw" || (in_raw && inner != "endraw") } else { in_raw };
        if closer == "}}"
            && inner.chars().all(|character| character.is_alphanumeric() || "_.".contains(character))
        {
            variables.extend(source[start..end].rfind(inner).map(|at| start + at + inner.len()));
        }
        sql[start..end + 2].fill(b' ');
        from = end + 2;
    }
    let sql = String::from_utf8_lossy(&sql);
    let literals: Vec<_> = tokens(&sql)
        .into_iter()
        .filter(|token| token.kind == TokenKind::Literal && token.text.starts_with('\''))
        .collect();
    let mut guarded = source.to_owned();
    for end in
        variables.into_iter().rev().filter(|end| literals.iter().any(|literal| literal.span.contains(end)))
    {
        guarded.insert_str(end, "|_quoted");
    }
    guarded
}

fn source_lines(text: &str, spans: &[OutputSpan], file: &str) -> Vec<usize> {
    let mut spans = spans.iter().filter(|span| span.name() == file).peekable();
    let (mut lines, mut start, mut current) = (Vec::new(), 0, None);
    for line in text.split('\n') {
        let first = start + line.len() - line.trim_start().len();
        while let Some(span) = spans.next_if(|span| span.output_range().start <= first) {
            current = Some(span);
        }
        lines.push(current.map_or(1, |span| match span.output_range() {
            range if span.kind() == OutputSpanKind::Raw => {
                span.line() + line_at(&text[range.clone()], first - range.start) - 1
            }
            _ => span.line(),
        }));
        start += line.len() + 1;
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    fn render(source: &str) -> Result<Rendered> {
        let vars = serde_json::json!({ "name": "O'Brien", "names": ["a", "b"] });
        Templates::new("/nowhere".into(), vars.as_object().unwrap().clone(), Style::Strict)
            .render("a.sql", source)
    }

    #[test]
    fn a_variable_inside_quotes_stays_text() {
        let rendered =
            render("-- it's\n'{{ name }}', {{ name | literal }}, '{{ names | join(\"','\") }}'").unwrap();
        assert_eq!(rendered.text, "-- it's\n'O''Brien', 'O''Brien', 'a','b'");
    }

    #[test]
    fn rendered_lines_lead_back_to_the_file() {
        let rendered = render("select\n{% for n in names %}\n  {{ n }},\n{% endfor %}\nfrom t").unwrap();
        let lines: Vec<_> =
            rendered.text.lines().zip(rendered.lines).filter(|(text, _)| !text.is_empty()).collect();
        assert_eq!(lines, [("select", 1), ("  a,", 3), ("  b,", 3), ("from t", 5)]);
    }

    #[test]
    fn an_undefined_variable_is_an_error_wherever_it_is_used() {
        for source in
            ["\n{{ nmae }}", "\n'{{ nmae }}'", "\n{% if nmae %}{% endif %}", "\n{{ nmae | literal }}"]
        {
            let error = render(source).err().unwrap();
            assert_eq!(error.to_string(), "a.sql:2: undefined variable `nmae`", "{source}");
            assert_eq!(error.hint.as_deref(), Some("did you mean `name`?"));
        }
    }
}
