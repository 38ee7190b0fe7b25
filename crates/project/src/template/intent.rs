//! Tells the quotes that a template means as SQL from those that are part of a value.
//!
//! Some templates do their own quoting: `'{{ name | replace("'", "''") }}'`, or `in ('{{ names | join("','") }}')`.
//! Escaping those again would change the query without an error. So the filters involved note what they made.

use std::collections::{BTreeSet, HashMap};

use minijinja::value::{Kwargs, Rest, ValueOrKwargs, from_args};
use minijinja::{Environment, Error, State, Value, filters};
use minijinja_contrib::pycompat;

use super::position::{Escapes, Syntax};
use super::printer::{Printer, Quotes, refusal};

/// Pairs of arguments with which `replace` escapes by hand.
const ESCAPES: [(&str, &str); 6] =
    [("'", "''"), ("'", "\\'"), ("\"", "\"\""), ("\"", "\\\""), ("`", "``"), ("\\", "\\\\")];

#[derive(Debug, Default)]
pub(super) struct Intents {
    /// Texts that the template escaped itself, trimmed and in lower case, so that they are known after such filters.
    escaped: BTreeSet<String>,
    /// What `literal` and `identifier` gave, each with the text that they were given.
    quoted: HashMap<String, String>,
    /// What was joined by a separator such as `','`.
    lists: HashMap<String, List>,
    /// Every such separator that the template has used.
    separators: BTreeSet<String>,
    /// Fuel that searches have used, and that is not paid for yet.
    work: u64,
}

#[derive(Clone, Debug)]
struct List {
    items: Vec<String>,
    separator: String,
}

/// Whether `text` closes a quote and opens another, as `', '` does.
pub(super) fn is_separator(text: &str) -> bool {
    ['\'', '"', '`'].into_iter().any(|quote| {
        text.matches(quote).count() == 2
            && text.split(quote).nth(1).is_some_and(|between| !between.is_empty())
    })
}

/// Whether `text` is a separator for certain, and no quoted value such as `'a'`.
pub(super) fn is_comma_separator(text: &str) -> bool {
    matches!(text.replace(char::is_whitespace, "").as_str(), "','" | "\",\"" | "`,`" | "'),('")
}

impl Intents {
    pub fn note_escaped(&mut self, text: &str) {
        self.escaped.insert(text.trim().to_lowercase());
    }

    pub fn note_separator(&mut self, text: &str) {
        if is_comma_separator(text) {
            self.separators.insert(text.to_owned());
        }
    }

    pub fn note_list(&mut self, items: Vec<String>, separator: &str) {
        if items.len() > 1 {
            self.separators.insert(separator.to_owned());
            self.lists.insert(items.join(separator), List { items, separator: separator.to_owned() });
        }
    }

    pub fn note_replace(&mut self, text: &str, from: &str, to: &str, result: &str) {
        if from.is_empty() || !text.contains(from) {
            return;
        }
        if ESCAPES.contains(&(from, to)) || self.is_escaped(text) {
            self.note_escaped(result);
        }
        if is_comma_separator(to) {
            self.note_list(text.split(from).map(str::to_owned).collect(), to);
        }
    }

    pub fn take_work(&mut self) -> u64 {
        std::mem::take(&mut self.work)
    }

    /// `text`, as it must be written between `quotes`.
    pub fn fit(&mut self, text: &str, quotes: Quotes) -> Result<String, Error> {
        if !text.contains([quotes.quote, '\\']) {
            return quotes.escape(text);
        }
        let parts_quotes = |separator: &String| separator.matches(quotes.quote).count() == 2;
        if let Some(list) = self.lists.get(text).filter(|list| parts_quotes(&list.separator)).cloned() {
            let items = list.items.iter().map(|item| self.fit_one(item, quotes));
            return Ok(items.collect::<Result<Vec<_>, _>>()?.join(&list.separator));
        }
        self.work += self.separators.len() as u64;
        if let Some(separator) =
            self.separators.iter().find(|known| parts_quotes(known) && text.contains(*known))
        {
            return Err(refusal(
                format!(
                    "cannot tell whether `{separator}` is part of a value between quotes, or parts two values"
                ),
                "write a list as `{{ names | map(\"literal\") | join(\", \") }}`, and one value as `{{ name | literal }}`, \
                 with no quotes around them",
            ));
        }
        self.fit_one(text, quotes)
    }

    fn fit_one(&mut self, text: &str, quotes: Quotes) -> Result<String, Error> {
        let quote = quotes.quote;
        if let Some(original) = self.quoted.get(text).filter(|_| text.starts_with(quote)) {
            return quotes.escape(original);
        }
        if !self.is_escaped(text) {
            return quotes.escape(text);
        }
        let has_backslashes = quotes.escapes == Escapes::Backslash;
        if has_backslashes && stays_within(text, quote) {
            return Ok(text.to_owned());
        }
        // Undoing the escapes first is safe even if only a part of the text had them.
        let mut plain = text.replace(&format!("{quote}{quote}"), &quote.to_string());
        if has_backslashes {
            plain = plain.replace(&format!("\\{quote}"), &quote.to_string());
        }
        quotes.escape(&plain)
    }

    fn is_escaped(&mut self, text: &str) -> bool {
        if self.escaped.is_empty() {
            return false;
        }
        let text = text.trim().to_lowercase();
        if self.escaped.contains(&text) {
            return true;
        }
        self.work += (self.escaped.len() * (1 + text.len() / 64)) as u64;
        self.escaped.iter().any(|escaped| text.contains(escaped))
    }
}

/// Whether `text` cannot end the quotes around it, where a backslash escapes.
fn stays_within(text: &str, quote: char) -> bool {
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        if character == quote || (character == '\\' && characters.next().is_none()) {
            return false;
        }
    }
    true
}

pub(super) fn add_filters(environment: &mut Environment) {
    environment.add_filter("literal", literal);
    environment.add_filter("identifier", identifier);
    environment.add_filter("join", join);
    environment.add_filter("replace", replace);
}

fn literal(state: &mut State, text: String) -> Result<String, Error> {
    match Printer::of(state).syntax {
        Syntax::Duckdb => quoted(state, text, '\'', Escapes::Doubled),
        Syntax::Spark => quoted(state, text, '\'', Escapes::Backslash),
    }
}

fn identifier(state: &mut State, text: String) -> Result<String, Error> {
    match Printer::of(state).syntax {
        Syntax::Duckdb => quoted(state, text, '"', Escapes::Doubled),
        Syntax::Spark => quoted(state, text, '`', Escapes::Doubled),
    }
}

fn quoted(state: &mut State, text: String, quote: char, escapes: Escapes) -> Result<String, Error> {
    let printer = Printer::of(state);
    let quoted = Quotes { quote, escapes, syntax: printer.syntax }.around(&text)?;
    printer.intents.quoted.insert(quoted.clone(), text);
    Ok(quoted)
}

fn join(state: &mut State, arguments: Rest<ValueOrKwargs>) -> Result<Value, Error> {
    let (arguments, built_in) = (arguments.into_values(), Value::from_function(filters::join));
    let joined = built_in.call(state, &arguments)?;
    if let [_, separator, ..] = &arguments[..]
        && let Some(separator) = separator.as_str().filter(|separator| is_separator(separator))
    {
        // Joining by a character that no project file holds shows the items, whatever the other arguments are.
        let mut marked = arguments.clone();
        marked[1] = Value::from("\0");
        let items = built_in.call(state, &marked)?.to_string();
        Printer::of(state).intents.note_list(items.split('\0').map(str::to_owned).collect(), separator);
    }
    Ok(joined)
}

fn replace(state: &mut State, arguments: Rest<ValueOrKwargs>) -> Result<Value, Error> {
    let arguments = arguments.into_values();
    let (text, from, to, count, named): (&Value, &Value, &Value, Option<i64>, Kwargs) =
        from_args(&arguments)?;
    let count = count.or(named.get("count")?);
    named.assert_all_used()?;
    let mut result = Value::from_function(filters::replace).call(state, &arguments[..3])?;
    // MiniJinja does not export the form of its filter that takes a count.
    if let Some(count) = count {
        let [text, from, to] = [text, from, to].map(|value| Value::from(value.to_string()));
        result = pycompat::unknown_method_callback(state, &text, "replace", &[from, to, count.into()])?;
    }
    note_replace(state, text, from, to, &result)?;
    Ok(result)
}

fn note_replace(
    state: &mut State,
    text: &Value,
    from: &Value,
    to: &Value,
    result: &Value,
) -> Result<(), Error> {
    let intents = &mut Printer::of(state).intents;
    intents.note_replace(&text.to_string(), &from.to_string(), &to.to_string(), &result.to_string());
    let work = intents.take_work();
    state.consume_fuel(work)
}

/// Takes note of `text.replace(…)` and `separator.join(…)`, as of the filters with those names.
pub(super) fn note_method(
    state: &mut State,
    text: &Value,
    method: &str,
    arguments: &[Value],
    result: &Value,
) -> Result<(), Error> {
    match (method, arguments, text.as_str()) {
        ("replace", [from, to, ..], _) => note_replace(state, text, from, to, result)?,
        ("join", [items], Some(separator)) if is_separator(separator) => {
            let items = items.try_iter()?.map(|item| item.to_string()).collect();
            Printer::of(state).intents.note_list(items, separator);
        }
        _ => {}
    }
    Ok(())
}
