//! SQL on Spark, as a function for the Spark worker. Each table that it names becomes a private view.

use tablemill_model::sql_text::{spark_tokens, without_layout};
use tablemill_model::{
    At, Body, Fact, Form, Function, Input, Location, Query, Runtime, Step, TableName, digest, table_refs,
};

pub(crate) fn query_step(table: &TableName, query: &Query, mut inputs: Vec<Input>) -> Step {
    let end =
        spark_tokens(&query.text).iter().rfind(|token| !token.is(";")).map_or(0, |token| token.span.end);
    let sql = &query.text[..end];
    let aliases: Vec<TableName> = inputs.iter().flat_map(|input| &input.alias).map(TableName::new).collect();
    let mut named: Vec<TableName> = Vec::new();
    let view = |position: usize| format!("tablemill_input_{position}");
    let mut volatile = table_refs::volatile(sql);
    for found in table_refs::find(sql).into_iter().filter(|found| !aliases.contains(&found.table)) {
        if found.table.table().contains('/') && found.table.collection().is_some() {
            volatile = Some(format!("it reads the file `{}`", found.table.table()));
        } else if !named.contains(&found.table) {
            let (alias, location) = (Some(view(named.len())), query.locate(found.span.start));
            inputs.push(Input {
                alias,
                table: found.table.clone(),
                at: At::CURRENT,
                form: Form::Spark,
                location,
            });
            named.push(found.table);
        }
    }
    inputs.iter_mut().for_each(|input| input.form = Form::Spark);
    let text = table_refs::rewrite(sql, |table| named.iter().position(|known| known == table).map(view));
    let entry = serde_json::json!({ "adapter": "tablemill._spark.sql", "text": text, "as_written": sql, "file": query.file, "lines": query.lines });
    let function = Function { runtime: Runtime::Spark, language: "sql", entry };
    let mut step = Step::new(table.clone(), Body::Function(function), Location::file(&query.file));
    step.facts.insert(Fact::Code, digest::of_bytes(without_layout(&spark_tokens(sql))));
    (step.packages, step.always, step.inputs) = (vec!["pyspark".to_owned()], volatile, inputs);
    step
}

/// Has a Spark step run with ANSI mode off, as code from before Spark 4 expects: a bad cast gives null.
pub(crate) fn without_ansi(step: &mut Step) {
    if let Body::Function(function) = &mut step.body {
        function.entry["conf"] = serde_json::json!({ "spark.sql.ansi.enabled": "false" });
    }
}

/// Gives a Spark step a setting that its author chose for it, which counts over the project's.
pub(crate) fn set(step: &mut Step, key: &str, value: &str) {
    if let Body::Function(function) = &mut step.body {
        function.entry["chosen_conf"][key] = value.into();
    }
}
