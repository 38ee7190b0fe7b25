//! Chooses among the functions of one name, and converts a call's arguments to the types of its parameters.

use std::path::Path;

use tablemill_duck::convert::{Refusal, convert, encode};
use tablemill_duck::{Session, sql_type};
use tablemill_model::sql_text::identifier;
use tablemill_model::text::joined;
use tablemill_model::{Column, Error, Feeding, Location, Parameter, Result, Schema, TableFunction, Type};
use tablemill_udtf::{Job, bind, wire};

use super::left::Left;
use super::{PARTITION, ROW, Site};

pub(super) struct Bound {
    pub function: TableFunction,
    /// SQL for the arguments. A `*` stands for several.
    pub expressions: Vec<String>,
    pub arguments: Vec<Argument>,
    pub places: Vec<Option<usize>>,
}

pub(super) struct Argument {
    /// The parameter's name, and the type that the handler gets.
    pub column: Column,
    given: Type,
}

impl Bound {
    pub fn new(
        session: &mut Session,
        site: &Site,
        left: &Left,
        mut candidates: Vec<(TableFunction, Option<Location>)>,
    ) -> Result<Self> {
        let call = site.call;
        let expressions: Vec<_> =
            call.arguments.iter().map(|(_, value)| left.requalified(site.part(value))).collect();
        let given = given(session, site, left, &expressions)?;
        let mut names: Vec<_> = call.arguments.iter().map(|(name, _)| name.as_deref()).collect();
        if names.len() != given.len() && names.iter().any(Option::is_some) {
            return Err(Error::step("`*` cannot be mixed with arguments that have names"));
        }
        names.resize(given.len(), None);
        let is_exact = |function: &TableFunction| function.name.eq_ignore_ascii_case(&call.name);
        if candidates.iter().any(|(function, _)| is_exact(function)) {
            candidates.retain(|(function, _)| is_exact(function));
        }
        let (mut fitting, mut refusals) = (Vec::new(), Vec::new());
        for (function, location) in candidates {
            match bind::places(&function, &names) {
                Ok(places) => {
                    let bound =
                        Self { function, expressions: expressions.clone(), arguments: Vec::new(), places };
                    fitting.push((bound.typed(session, &given)?, location));
                }
                Err(refusal) => refusals.push(refusal),
            }
        }
        let nearest = fitting.iter().map(|(bound, _)| bound.distance()).min();
        fitting.retain(|(bound, _)| Some(bound.distance()) == nearest);
        if fitting.len() > 1 {
            let shown = |(bound, location): &(Self, Option<Location>)| {
                format!(
                    "{}{}",
                    bound.function.signature(),
                    location.as_ref().map(|at| format!(" in {at}")).unwrap_or_default()
                )
            };
            return Err(Error::step(format!(
                "more than one table function fits this call of `{}`",
                call.name
            ))
            .detail(joined(fitting.iter().map(shown), "\n"))
            .hint("rename one, or cast the arguments to its types"));
        }
        let refusal = || refusals.pop().unwrap_or_else(|| Error::internal("a call has no candidates"));
        fitting.pop().map(|(bound, _)| bound).ok_or_else(refusal)
    }

    /// Gives each argument its name and type, and adds the defaults that are written in SQL.
    fn typed(mut self, session: &mut Session, given: &[Column]) -> Result<Self> {
        self.arguments = given
            .iter()
            .map(|column| Argument { column: column.clone(), given: column.kind.clone() })
            .collect();
        for (Parameter { name, kind, default, .. }, place) in
            self.function.parameters.iter().zip(&mut self.places)
        {
            let context =
                |error: Error| error.context(format!("parameter `{name}` of `{}`", self.function.name));
            if let Some(default) = default.as_ref().filter(|_| place.is_none()) {
                *place = Some(self.arguments.len());
                self.expressions.push(default.clone());
                let given = type_of(session, default).map_err(context)?;
                self.arguments.push(Argument { column: Column::new(name, given.clone()), given });
            }
            let Some(Argument { column, given }) = place.map(|place| &mut self.arguments[place]) else {
                continue;
            };
            column.name.clone_from(name);
            let Some(kind) = kind else { continue };
            let declared = type_of(session, &format!("null::{kind}")).map_err(context)?;
            // Python has one class for all of each, so a hint cannot mean one precision or zone.
            let is_loose = matches!(
                (&*given, &declared),
                (Type::Decimal { .. }, Type::Decimal { .. })
                    | (Type::Timestamp { .. }, Type::Timestamp { .. })
            );
            if self.function.coerces || !is_loose {
                column.kind = declared;
            }
        }
        let hides_type = |column: &&Column| {
            column.kind.is_nested()
                && column.kind.contains(&|kind| matches!(kind, Type::Interval | Type::Json))
        };
        let mut columns = self.arguments.iter().map(|argument| &argument.column);
        if let Some(column) = columns.find(hides_type).filter(|_| self.function.feeding != Feeding::Rows) {
            return Err(Error::step(format!(
                "a frame cannot hold the intervals or JSON inside `{}`",
                column.name
            ))
            .hint("pass them as numbers or texts, or the whole value with `to_json`"));
        }
        Ok(self)
    }

    /// A job that has no rows yet.
    pub fn job(&self, session: &mut Session, folder: &Path) -> Result<Job> {
        Ok(Job {
            function: self.function.clone(),
            arguments: self.arguments.iter().map(|argument| argument.column.clone()).collect(),
            places: self.places.clone(),
            columns: output_columns(session, &self.function)?,
            folder: folder.to_owned(),
            chunks: Vec::new(),
            input_rows: 0,
        })
    }

    fn distance(&self) -> u32 {
        self.arguments.iter().map(|argument| bind::distance(&argument.given, &argument.column.kind)).sum()
    }

    /// The rows of `sorted`, with each argument in its wire type.
    pub fn converted(&self, sorted: &str) -> String {
        let names = || (0..self.arguments.len()).map(|position| format!(", a{position}"));
        let value = |(position, argument): (usize, &Argument)| {
            format!(", {}", argument.converted(&format!("a{position}"), &self.function))
        };
        let values = joined(self.arguments.iter().enumerate().map(value), "");
        format!(
            "select {ROW}, {PARTITION}{values} from ({sorted}\n) as input({ROW}, {PARTITION}{})",
            joined(names(), "")
        )
    }
}

impl Argument {
    fn converted(&self, value: &str, function: &TableFunction) -> String {
        let Self { column: Column { name, kind }, given } = self;
        let rounds =
            function.coerces && given.is_number() && kind.is_number() && !matches!(kind, Type::Int { .. });
        let (value, given) = match given {
            _ if rounds => (format!("{value}::{}", sql_type::name(kind)), kind),
            Type::Text | Type::Json | Type::Null => (value.to_owned(), given),
            _ if *kind == Type::Json => (format!("to_json({value})"), kind),
            _ => (format!("{value}::{}", sql_type::name(given)), given),
        };
        let which = format!("`{}` cannot take as {kind}", function.name);
        let refusal =
            Refusal { column: name, which, hint: "cast the argument, or change the parameter's type" };
        let declared = match given {
            // As anywhere in SQL, a text may spell a value in more than one way.
            Type::Text if !matches!(kind, Type::Text | Type::Int { .. } | Type::Decimal { .. }) => {
                let parsed = format!("try_cast({value} as {})", sql_type::name(kind));
                encode(&refusal.guard(&value, &value, &format!("{parsed} is not null"), &parsed), kind)
            }
            _ => convert(&encode(&value, given), given, kind, &refusal),
        };
        wired(&declared, kind, &refusal)
    }
}

/// From the stored form of `kind` to the very type that a reader of its wire type expects.
pub(super) fn wired(stored: &str, kind: &Type, refusal: &Refusal) -> String {
    let wire = wire(kind);
    format!("({})::{}", convert(stored, kind, &wire, refusal), sql_type::name(&wire.stored()))
}

/// Columns as `describe` gives them. A sum of integers has 128 bits, and is taken to fit in 64.
pub(super) fn typed_columns(described: Vec<(String, String)>) -> Result<Vec<Column>> {
    let column = |(name, spelling): (String, String)| {
        let kind = sql_type::parse(&spelling, &Type::INT64);
        Ok(Column::new(&name, kind.map_err(|error| error.context(identifier(&name)))?))
    };
    described.into_iter().map(column).collect()
}

fn given(session: &mut Session, site: &Site, left: &Left, expressions: &[String]) -> Result<Vec<Column>> {
    if expressions.is_empty() {
        return Ok(Vec::new());
    }
    let query = site.scoped(format!("select {} {}", expressions.join(", "), left.from()));
    let hint = "an argument can use the tables before the call in its own `from`, and no others";
    typed_columns(session.describe(&query).map_err(|failure| {
        let is_unknown = failure.error.message.starts_with("unknown column")
            || failure.error.message.contains("not found");
        failure.error.or_hint(is_unknown.then_some(hint))
    })?)
}

fn type_of(session: &mut Session, value: &str) -> Result<Type> {
    let mut columns = typed_columns(session.describe(&format!("select {value} as type"))?)?;
    columns
        .pop()
        .filter(|_| columns.is_empty())
        .map(|column| column.kind)
        .ok_or_else(|| Error::step("expected one type"))
}

fn output_columns(session: &mut Session, function: &TableFunction) -> Result<Schema> {
    let columns = match type_of(session, &format!("null::struct({})", function.columns)) {
        Ok(Type::Struct(columns)) => Schema::new(columns),
        Ok(_) => Err(Error::step("expected names and types")),
        Err(error) => Err(error),
    };
    columns.map_err(|error| error.context(format!("the columns of `{}`", function.name)))
}
