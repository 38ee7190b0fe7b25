//! Checks that a result must pass before it is published.

use serde::Serialize;

use crate::expectation::Expectation;
use crate::sql_text::{Token, TokenKind, tokens};
use crate::{Error, Location, Result, TableName};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum Rule {
    Unique(Vec<String>),
    NotNull(Vec<String>),
    References {
        column: String,
        table: TableName,
        target: String,
    },
    MinRows(u64),
    /// A SQL condition that no row may make false.
    Condition(String),
    /// A query that must give one row, which starts with 0. The table's own name means its new version.
    Zero {
        query: String,
        tables: Vec<TableName>,
    },
    Expect {
        expectation: Expectation,
        /// The input that it is about, in place of the output. It is then checked before the step runs.
        input: Option<TableName>,
        /// That input, and the tables that the expectation names.
        tables: Vec<TableName>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Check {
    /// As the user wrote it.
    pub text: String,
    pub rule: Rule,
    /// Whether a failure is only reported, and the result still published.
    pub warns: bool,
    #[serde(skip)]
    pub location: Location,
}

impl Check {
    pub fn parse(text: &str, warns: bool, location: &Location) -> Result<Self> {
        let rule = parse_rule(text).map_err(|example| {
            Error::project(format!("cannot read the check `{text}`"))
                .hint(format!("write it like `{example}`"))
        });
        Ok(Self { text: text.to_owned(), rule: rule?, warns, location: location.clone() })
    }

    /// The other tables that the check reads.
    pub fn tables(&self) -> &[TableName] {
        match &self.rule {
            Rule::References { table, .. } => std::slice::from_ref(table),
            Rule::Zero { tables, .. } | Rule::Expect { tables, .. } => tables,
            _ => &[],
        }
    }

    /// The input that it is a precondition on, if it is one.
    pub fn input(&self) -> Option<&TableName> {
        if let Rule::Expect { input, .. } = &self.rule { input.as_ref() } else { None }
    }
}

/// On failure, gives an example of the right form.
fn parse_rule(text: &str) -> Result<Rule, &'static str> {
    let tokens = tokens(text);
    let (name, arguments) = match tokens.as_slice() {
        [] => return Err("amount >= 0"),
        [name, open, arguments @ .., close] if open.is("(") && close.is(")") => (name.text, arguments),
        _ => ("", &[][..]),
    };
    let paths: Option<Vec<Vec<String>>> = arguments.split(|token| token.is(",")).map(dotted_path).collect();
    let paths = paths.unwrap_or_default();
    let columns = || (!paths.is_empty()).then(|| paths.iter().map(|path| path.join(".")).collect());
    match (name.to_ascii_lowercase().as_str(), paths.as_slice()) {
        ("unique", _) => columns().map(Rule::Unique).ok_or("unique(id, day)"),
        ("not_null", _) => columns().map(Rule::NotNull).ok_or("not_null(id, day)"),
        ("min_rows", [count]) if let Ok(count) = count.join(".").parse() => Ok(Rule::MinRows(count)),
        ("min_rows", _) => Err("min_rows(1)"),
        ("references", [column, path])
            if let [table @ .., target] = &path[..]
                && !table.is_empty() =>
        {
            let table = TableName::new(table.join("."));
            Ok(Rule::References { column: column.join("."), table, target: target.clone() })
        }
        ("references", _) => Err("references(customer, raw.customers.id)"),
        _ => Ok(Rule::Condition(text.to_owned())),
    }
}

fn dotted_path(tokens: &[Token<'_>]) -> Option<Vec<String>> {
    let name = |part: &[Token<'_>]| match part {
        [token] if matches!(token.kind, TokenKind::Word | TokenKind::QuotedName) => Some(token.unquoted()),
        _ => None,
    };
    tokens.split(|token| token.is(".")).map(name).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_each_form() {
        assert_eq!(parse_rule("UNIQUE(a, \"b, c\")"), Ok(Rule::Unique(vec!["a".into(), "b, c".into()])));
        assert_eq!(parse_rule("min_rows( 3 )"), Ok(Rule::MinRows(3)));
        assert_eq!(parse_rule("isfinite(x)"), Ok(Rule::Condition("isfinite(x)".into())));
        assert_eq!(
            parse_rule("references(c, raw.customers.id)"),
            Ok(Rule::References {
                column: "c".into(),
                table: TableName::new("raw.customers"),
                target: "id".into()
            })
        );
    }

    #[test]
    fn a_malformed_built_in_is_not_taken_for_a_condition() {
        for text in ["unique()", "min_rows(many)", "references(a)", "references(a, b)", " "] {
            assert!(parse_rule(text).is_err(), "{text}");
        }
    }
}
