//! What Tablemill reasons about, with no I/O: names, types, steps, the graph and staleness.
//!
//! Every front end lowers to [`Step`]. A [`Graph`] orders steps, a [`Selection`] picks some, and
//! [`recipe::judge`] compares what a step depends on now with what it depended on when last built.

pub mod ancestry;
pub mod check;
pub mod contents;
pub mod continuity;
pub mod cron;
pub mod digest;
pub mod error;
pub mod expectation;
pub mod external;
pub mod fingerprint;
pub mod form;
pub mod graph;
pub mod handover;
pub mod limit;
pub mod name;
pub mod options;
pub mod ordering;
pub mod query;
pub mod recipe;
pub mod revision;
pub mod selection;
pub mod source;
pub mod span;
pub mod sql_text;
pub mod step;
pub mod table_refs;
pub mod text;
pub mod trigger;
pub mod types;
pub mod widen;
pub mod write;

pub use check::{Check, Rule};
pub use contents::{Blob, Contents, Part, Shape, Version, VersionId};
pub use error::{Error, Kind, Location, Result, Sample};
pub use form::Form;
pub use graph::{Graph, Problem};
pub use limit::{Limit, locked};
pub use name::TableName;
pub use query::*;
pub use recipe::{Fact, Facts, Reason, Recipe, Verdict};
pub use selection::Selection;
pub use source::{Format, Load, ReadOptions, Source, SourceFile};
pub use step::{At, Body, Export, Function, Input, Output, Runtime, Statement, Step};
pub use types::{Column, Schema, Type, Unit};
pub use write::{Strategy, Write};

/// Variables by name, as `[vars]` and `--var` give them.
pub type Vars = serde_json::Map<String, serde_json::Value>;
