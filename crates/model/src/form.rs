//! The types in which a step can take an input.

use serde::{Deserialize, Serialize};

use crate::text::{listed, nearest_or_all};
use crate::{Contents, Error, Result, Shape};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Form {
    Sql,
    Pandas,
    Polars,
    PolarsLazy,
    Arrow,
    ArrowStream,
    Spark,
    /// An R `data.frame`.
    DataFrame,
    Files,
    Object,
    /// Whatever the input is: files, an object, pandas if its step returned that, and otherwise Spark.
    AsMade,
    /// Files or an object if the input is one, and otherwise a `data.frame`.
    AsMadeForR,
    /// Nothing yet: the step asks for the rows that it wants, in the form that it wants, as it runs.
    OnDemand,
}

impl Form {
    /// The Python classes that a parameter may be annotated with.
    pub const ANNOTATIONS: [(&str, Form); 8] = [
        ("pandas.DataFrame", Form::Pandas),
        ("polars.DataFrame", Form::Polars),
        ("polars.LazyFrame", Form::PolarsLazy),
        ("pyarrow.Table", Form::Arrow),
        ("pyarrow.RecordBatchReader", Form::ArrowStream),
        ("pyspark.sql.DataFrame", Form::Spark),
        ("tablemill.Files", Form::Files),
        ("tablemill.Object", Form::Object),
    ];

    /// What `as` may say in an R step.
    pub const IN_R: [(&str, Form); 5] = [
        ("data.frame", Form::DataFrame),
        ("arrow", Form::Arrow),
        ("spark", Form::Spark),
        ("files", Form::Files),
        ("object", Form::Object),
    ];

    pub fn of_annotation(annotation: &str) -> Result<Form> {
        let permitted = listed(Self::ANNOTATIONS.iter().map(|(name, _)| name));
        Self::choose(annotation, &Self::ANNOTATIONS)
            .map_err(|error| error.hint(format!("use one of {permitted}")))
    }

    pub fn choose(name: &str, choices: &[(&str, Form)]) -> Result<Form> {
        choices.iter().find(|(known, _)| *known == name).map(|(_, form)| *form).ok_or_else(|| {
            Error::project(format!("unsupported input type `{name}`"))
                .hint(nearest_or_all(name, choices.iter().map(|(name, _)| name)))
        })
    }

    /// The form that these contents are handed over in.
    pub fn resolve(self, contents: &Contents) -> Form {
        match (self, contents.shape) {
            (Form::AsMade | Form::AsMadeForR, Shape::Files) => Form::Files,
            (Form::AsMade | Form::AsMadeForR, Shape::Object) => Form::Object,
            (Form::AsMade, _) => contents.made_as.unwrap_or(Form::Spark),
            (Form::AsMadeForR, _) => Form::DataFrame,
            (chosen, _) => chosen,
        }
    }

    /// Who takes an input of this form, for messages.
    pub fn receiver(self) -> &'static str {
        match self {
            Form::Sql => "SQL",
            Form::Pandas => "pandas",
            Form::Polars | Form::PolarsLazy => "Polars",
            Form::Arrow | Form::ArrowStream => "Arrow",
            Form::Spark | Form::AsMade => "Spark",
            Form::DataFrame | Form::AsMadeForR => "an R data.frame",
            Form::Files | Form::Object | Form::OnDemand => "the step",
        }
    }

    /// Whether the whole input is loaded into the worker's memory.
    pub fn is_eager(self) -> bool {
        matches!(
            self,
            Form::Pandas | Form::Polars | Form::Arrow | Form::DataFrame | Form::AsMadeForR | Form::Object
        )
    }

    /// The Python packages that do the loading, whether or not the step imports them.
    pub fn packages(self) -> &'static [&'static str] {
        match self {
            Form::Pandas => &["pandas", "pyarrow"],
            Form::Polars | Form::PolarsLazy => &["polars"],
            Form::Arrow | Form::ArrowStream => &["pyarrow"],
            Form::Spark | Form::AsMade => &["pyspark"],
            _ => &[],
        }
    }
}

/// Which part of an input a step asks for as it runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Portion {
    All,
    /// What it has not read before: for any input but an increment of `@NEW`, all of it.
    Unread,
    /// The rest.
    Read,
}
