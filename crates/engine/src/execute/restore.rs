//! Gives a column its own type back after a trip through a language that lacks it.

use tablemill_duck::convert::{Refusal, convert};
use tablemill_model::handover::received;
use tablemill_model::sql_text::identifier;
use tablemill_model::{Column, Contents, Kind, Limit, Result, Schema, Type};

use super::Job;

/// A result's column that has an input column's name, and the type that stood in for that column's, gets
/// the original type if every value converts exactly.
pub(super) fn input_types(job: &Job, contents: Contents, limit: &Limit) -> Result<Contents> {
    let context = job.context();
    let original = |column: &Column| {
        job.inputs.iter().find_map(|bound| {
            let version = bound.version.as_ref()?;
            let kind = &version.schema.find(&column.name)?.kind;
            (received(kind, bound.input.form.resolve(version)) == column.kind).then(|| kind.clone())
        })
    };
    let mut columns = Vec::new();
    for column in contents.schema.iter() {
        let kind = match original(column)
            .filter(|kind| *kind != column.kind && !kind.contains(&|leaf| *leaf == Type::Null))
        {
            // The step may have written any text, so the levels no longer say much.
            Some(Type::Category { ordered: false, .. }) | None => column.kind.clone(),
            Some(kind) if converts(job, &contents, column, &kind, limit)? => kind,
            Some(_) => column.kind.clone(),
        };
        columns.push(column.retyped(kind));
    }
    let schema = Schema::new(columns)?;
    let is_stored_alike = |(new, old): (&Column, &Column)| {
        new == old
            || (new.kind.stored() == old.kind.stored()
                && !new.kind.contains(&|leaf| matches!(leaf, Type::Duration(_))))
    };
    if schema.iter().zip(contents.schema.iter()).all(is_stored_alike) {
        return Ok(Contents { schema, ..contents });
    }
    let query = context.converted(&contents, &schema, |_| Default::default())?;
    Ok(Contents::table(schema, vec![context.write_part(&mut context.session(limit)?, &query)?]))
}

fn converts(job: &Job, contents: &Contents, column: &Column, kind: &Type, limit: &Limit) -> Result<bool> {
    let (context, name) = (job.context(), identifier(&column.name));
    let converted =
        convert(&name, &column.kind, kind, &Refusal { column: "", which: String::new(), hint: "" });
    if converted == name {
        return Ok(true);
    }
    match context
        .session(limit)?
        .text(&format!("select max(hash({converted}))::varchar from {}", context.scan(&contents.parts)?))
    {
        Err(failure) if failure.error.kind == Kind::Step => limit.check().map(|()| false),
        outcome => Ok(outcome.map(|_| true)?),
    }
}
