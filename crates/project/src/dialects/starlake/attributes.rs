//! A load's attributes as two queries over its text: the rows that have their types, and those that do not.

use std::collections::HashMap;

use tablemill_model::sql_text::{identifier, literal};
use tablemill_model::text::{joined, nearest_or_all};
use tablemill_model::{Load, Result, TableName};

use super::output::Dialect;
use super::settings::Yaml;
use super::{METADATA, Project, YAML};

const KEYS: [&str; 16] = [
    "name",
    "type",
    "array",
    "required",
    "rename",
    "default",
    "trim",
    "ignore",
    "script",
    "privacy",
    "attributes",
    "comment",
    "tags",
    "sample",
    "metricType",
    "foreignKey",
];
/// Primitive types, and the SQL type of each.
const PRIMITIVES: [(&str, &str); 12] = [
    ("string", "varchar"),
    ("int", "bigint"),
    ("integer", "bigint"),
    ("long", "bigint"),
    ("short", "smallint"),
    ("byte", "tinyint"),
    ("double", "double"),
    ("decimal", "decimal(38,9)"),
    ("boolean", "boolean"),
    ("date", "date"),
    ("timestamp", "timestamp"),
    ("variant", "json"),
];
/// Java's date letters, the longer first, and what `strptime` has for them.
const DATE_LETTERS: [(&str, &str); 24] = [
    ("yyyy", "%Y"),
    ("uuuu", "%Y"),
    ("yy", "%y"),
    ("MMMM", "%B"),
    ("MMM", "%b"),
    ("MM", "%m"),
    ("M", "%-m"),
    ("dd", "%d"),
    ("d", "%-d"),
    ("EEEE", "%A"),
    ("EEE", "%a"),
    ("HH", "%H"),
    ("H", "%-H"),
    ("hh", "%I"),
    ("h", "%-I"),
    ("mm", "%M"),
    ("ss", "%S"),
    ("SSSSSS", "%f"),
    ("SSS", "%g"),
    ("a", "%p"),
    ("XXX", "%z"),
    ("XX", "%z"),
    ("X", "%z"),
    ("Z", "%z"),
];

pub(super) struct Attributes<'a> {
    project: &'a Project<'a>,
    settings: &'a Yaml,
    metadata: &'a Yaml,
    dialect: Dialect,
    by_position: bool,
    types: HashMap<String, Yaml>,
}

/// SQL for a value in its type, and a test for a value that cannot have it.
struct Typed {
    value: String,
    is_wrong: String,
}

impl<'a> Attributes<'a> {
    pub fn new(
        project: &'a Project<'a>,
        settings: &'a Yaml,
        metadata: &'a Yaml,
        dialect: Dialect,
        by_position: bool,
    ) -> Result<Self> {
        let mut types = HashMap::new();
        for name in ["default", "types"] {
            let file = project.variables.yaml(&format!("{METADATA}/types/{name}{YAML}"), "")?;
            types.extend(file.parts("types").into_iter().filter_map(|kind| Some((kind.text("name")?, kind))));
        }
        Ok(Self { project, settings, metadata, dialect, by_position, types })
    }

    /// The attributes that come from the files, each with its column there.
    fn read(&self) -> Vec<(Yaml, String)> {
        let read = self
            .settings
            .parts("attributes")
            .into_iter()
            .filter(|attribute| attribute.get("script").is_none());
        let column = |attribute: &Yaml, position: usize| {
            if self.by_position {
                format!("column{position}")
            } else {
                attribute.text("name").unwrap_or_default()
            }
        };
        read.zip(1..).map(|(attribute, position)| (attribute.clone(), column(&attribute, position))).collect()
    }

    pub fn columns(&self) -> Vec<String> {
        self.read().into_iter().map(|(_, column)| column).collect()
    }

    /// The query for the table, and the query for its rejected rows.
    pub fn queries(&self, table: &TableName) -> Result<Vec<String>> {
        let (all, read) = (self.settings.parts("attributes"), self.read());
        if read.is_empty() {
            return Err(self.settings.error("the table has no `attributes`"));
        }
        let name = |attribute: &Yaml| {
            identifier(&attribute.text("rename").or(attribute.text("name")).unwrap_or_default())
        };
        let (mut values, mut errors, mut record) = (Vec::new(), Vec::new(), Vec::new());
        for (attribute, column) in &read {
            let (raw, label) =
                (format!("given.{}", identifier(column)), attribute.text("name").unwrap_or_default());
            let Typed { value, is_wrong } = self.typed(attribute, &raw, 0)?;
            // What is to be hidden in the table is not shown among the rejected rows either.
            let is_private = attribute.upper("privacy").is_some_and(|privacy| privacy != "NONE");
            let shown = if is_private {
                "'a private value'".to_owned()
            } else {
                format!("coalesce({raw}::varchar, 'null')")
            };
            let wrong =
                literal(&format!(" is not a valid {}", attribute.text("type").unwrap_or("string".into())));
            errors.push(format!(
                "case when {is_wrong} then {} || {shown} || {wrong} end",
                literal(&format!("{label}: "))
            ));
            record.extend((!is_private).then(|| format!("{}, {raw}", literal(&label))));
            values.push(format!("{value} as {}", name(attribute)));
        }
        let absent = joined(read.iter().map(|(_, column)| format!("null as {}", identifier(column))), ", ");
        let given = format!("(from {} union all by name select {absent} where false) as given", Load::ROWS);
        let error = format!("concat_ws('; ', {})", errors.join(", "));

        let mut rows = format!(
            "(select {}, {} as sl_input_file_name from {given} where {error} = '')",
            values.join(", "),
            Load::FILE
        );
        for attribute in all.iter().filter(|attribute| attribute.get("script").is_some()) {
            let script = self.expression(&attribute.text("script").unwrap_or_default())?;
            let kind = attribute
                .get("type")
                .map(|_| self.primitive(attribute))
                .transpose()?
                .filter(|_| attribute.flag("array") != Some(true));
            let cast = kind.map(|(kind, _)| format!("::{kind}")).unwrap_or_default();
            rows = format!("(select *, ({script}){cast} as {} from {rows})", name(attribute));
        }
        let filter =
            self.settings.text("filter").map_or(Ok("true".to_owned()), |filter| self.expression(&filter))?;
        let kept =
            joined(all.iter().filter(|attribute| attribute.flag("ignore") != Some(true)).map(name), ", ");
        let (domain, schema) = (literal(table.collection().unwrap_or_default()), literal(table.table()));
        Ok(vec![
            format!("select {kept} from {rows} where {filter}"),
            format!(
                "select now() as timestamp, {domain} as domain, {schema} as schema, {error} as error, {} as path, \
                 json_object({}) as record from {given} where {error} != ''",
                Load::FILE,
                record.join(", ")
            ),
        ])
    }

    fn expression(&self, written: &str) -> Result<String> {
        let query = self.project.for_duckdb(&format!("select {written}"), self.dialect)?.concat();
        Ok(format!("{}\n", query.get("select".len()..).unwrap_or_default()))
    }

    /// The attribute's SQL type, and the pattern that its text must have.
    fn primitive(&self, attribute: &Yaml) -> Result<(&'static str, Option<String>)> {
        let name = attribute.text("type").unwrap_or("string".into());
        let defined = self.types.get(&name);
        let is_moment = ["iso_", "basic_iso", "rfc_1123"]
            .iter()
            .any(|start| name.to_ascii_lowercase().starts_with(start));
        let primitive = defined
            .map(|kind| kind.text("primitiveType").unwrap_or("string".into()))
            .or(is_moment.then(|| "timestamp".to_owned()));
        let known = PRIMITIVES
            .iter()
            .find(|(known, _)| known.eq_ignore_ascii_case(primitive.as_ref().unwrap_or(&name)));
        let names = PRIMITIVES.iter().map(|(name, _)| *name).chain(self.types.keys().map(String::as_str));
        let (_, kind) = known.ok_or_else(|| {
            attribute.error(format!("unknown type `{name}`")).hint(nearest_or_all(&name, names))
        })?;
        Ok((kind, defined.and_then(|kind| kind.text("pattern")).or(is_moment.then_some(name))))
    }

    fn typed(&self, attribute: &Yaml, raw: &str, depth: usize) -> Result<Typed> {
        self.project.report_others(attribute, &KEYS);
        let Typed { value, is_wrong } = if attribute.flag("array") == Some(true) {
            let (item, list) = (format!("item{depth}"), format!("json_extract(to_json({raw}), '$[*]')"));
            let inner = self.single(attribute, &item, true, depth + 1)?;
            let is_list = format!("json_type(to_json({raw})) = 'ARRAY'");
            Typed {
                value: format!(
                    "case when {is_list} then list_transform({list}, lambda {item}: {}) end",
                    inner.value
                ),
                is_wrong: format!(
                    "if({is_list}, len(list_filter({list}, lambda {item}: {})) > 0, (to_json({raw}) ->> '$') is not null)",
                    inner.is_wrong
                ),
            }
        } else {
            self.single(attribute, raw, depth > 0, depth)?
        };
        let is_missing = if attribute.flag("required") == Some(true) {
            format!("({value}) is null")
        } else {
            "false".to_owned()
        };
        Ok(Typed {
            is_wrong: format!("(coalesce({is_wrong}, false) or {is_missing})"),
            value: private(attribute, value)?,
        })
    }

    /// Below the top level, `raw` is JSON.
    fn single(&self, attribute: &Yaml, raw: &str, is_json: bool, depth: usize) -> Result<Typed> {
        let fields = attribute.parts("attributes");
        if !fields.is_empty() {
            let (mut values, mut tests) = (Vec::new(), Vec::new());
            for field in fields.iter().filter(|field| field.flag("ignore") != Some(true)) {
                let name = field.text("name").unwrap_or_default();
                let typed = self.typed(
                    field,
                    &format!("json_extract(to_json({raw}), {})", literal(&format!("/{name}"))),
                    depth + 1,
                )?;
                values.push(format!(
                    "{} := {}",
                    identifier(&field.text("rename").unwrap_or(name)),
                    typed.value
                ));
                tests.push(typed.is_wrong);
            }
            let kind = format!("coalesce(json_type(to_json({raw})), 'NULL')");
            return Ok(Typed {
                value: format!("case when {kind} = 'OBJECT' then struct_pack({}) end", values.join(", ")),
                is_wrong: format!("if({kind} = 'OBJECT', {}, {kind} != 'NULL')", tests.join(" or ")),
            });
        }
        let (kind, pattern) = self.primitive(attribute)?;
        if kind == "json" {
            return Ok(Typed {
                value: format!("coalesce(try_cast({raw} as json), to_json({raw}))"),
                is_wrong: "false".to_owned(),
            });
        }
        let mut text = if is_json { format!("({raw} ->> '$')") } else { format!("{raw}::varchar") };
        text = match attribute.upper("trim").as_deref() {
            Some("LEFT") => format!("ltrim({text})"),
            Some("RIGHT") => format!("rtrim({text})"),
            Some("BOTH") => format!("trim({text})"),
            _ => text,
        };
        let empty = (self.metadata.flag("emptyIsNull") != Some(false) || kind != "varchar").then(String::new);
        text = empty
            .into_iter()
            .chain(self.metadata.text("nullValue"))
            .fold(text, |text, null| format!("nullif({text}, {})", literal(&null)));
        text = attribute
            .text("default")
            .into_iter()
            .fold(text, |text, default| format!("coalesce({text}, {})", literal(&default)));
        let value = cast(&text, kind, pattern.as_deref());
        Ok(Typed { is_wrong: format!("({text} is not null and ({value}) is null)"), value })
    }
}

/// Null where the text is not exactly a value of the type.
fn cast(text: &str, kind: &str, pattern: Option<&str>) -> String {
    let matches =
        |pattern: &str| format!("regexp_full_match({text}, {})", literal(&format!("(?s){pattern}")));
    let plain = format!("try_cast({text} as {kind})");
    match (kind, pattern) {
        ("boolean", Some(pattern)) if let Some((yes, no)) = pattern.split_once("<-TF->") => {
            format!("case when {} then true when {} then false end", matches(yes), matches(no))
        }
        ("date" | "timestamp", _) => {
            let moment = match pattern.map(str::to_ascii_uppercase).as_deref() {
                Some("EPOCH_SECOND") => format!("try(epoch_ms(try_cast({text} as bigint) * 1000))"),
                Some("EPOCH_MILLI") => format!("try(epoch_ms(try_cast({text} as bigint)))"),
                Some("BASIC_ISO_DATE") => format!("try_strptime({text}, '%Y%m%d')"),
                Some("RFC_1123_DATE_TIME") => format!(
                    "try_strptime({text}, ['%a, %-d %b %Y %H:%M:%S GMT', '%a, %-d %b %Y %H:%M:%S %z'])"
                ),
                Some(name) if !name.starts_with("ISO_") => format!(
                    "try_strptime({text}, {})",
                    literal(&strptime_format(pattern.unwrap_or_default()))
                ),
                // With the year first, and any offset applied.
                _ => format!("if({}, try_cast({text} as timestamptz), null)", matches(r"\d{4}-.*")),
            };
            if kind == "date" {
                format!("if({moment} = {moment}::date, {moment}::date, null)")
            } else {
                format!("{moment}::timestamp")
            }
        }
        _ => {
            // A cast from text would round.
            let exact = match kind {
                "bigint" | "smallint" | "tinyint" => matches(r" *[-+]?\d+(\.0*)? *"),
                "decimal(38,9)" => format!("{plain}::varchar::double = try_cast({text} as double)"),
                _ => "true".to_owned(),
            };
            let fits =
                pattern.map_or("true".to_owned(), |pattern| format!("({text} = '' or {})", matches(pattern)));
            format!("if({exact} and {fits}, {plain}, null)")
        }
    }
}

fn strptime_format(java: &str) -> String {
    let mut format = String::new();
    for (at, mut piece) in java.split('\'').enumerate() {
        while let Some(first) = piece.chars().next() {
            let (written, meant) = DATE_LETTERS
                .iter()
                .copied()
                .find(|(letters, _)| at % 2 == 0 && piece.starts_with(letters))
                .unwrap_or((&piece[..first.len_utf8()], ""));
            format.push_str(if meant.is_empty() { written } else { meant });
            piece = &piece[written.len()..];
        }
    }
    format
}

fn private(attribute: &Yaml, value: String) -> Result<String> {
    Ok(match attribute.upper("privacy").as_deref() {
        None | Some("NONE") => value,
        Some("HIDE") => format!("if(({value}) is null, null, '')"),
        Some(hash @ ("MD5" | "SHA1" | "SHA256")) => format!("{hash}(({value})::varchar)"),
        Some("INITIALS") => format!(r"regexp_replace(trim(({value})::varchar), '(\S)\S*\s*', '\1.', 'g')"),
        Some(other) => {
            return Err(attribute
                .error(format!("the privacy `{other}` is not supported"))
                .hint("use `hide`, `md5`, `sha1`, `sha256` or `initials`"));
        }
    })
}
