//! DuckDB, driven through ADBC: sessions, query analysis, and the SQL that moves values unchanged.
//!
//! A value has two forms. In a query it has DuckDB's type; in a file, its *stored* type
//! ([`tablemill_model::Type::stored`]). [`convert`] goes between them, and between types.
//!
//! The library is the one inside the `duckdb` wheel and needs Python's symbols, so `cargo test` covers
//! the SQL that is generated here, and `tests/` covers running it.

pub mod calls;
pub mod convert;
mod database;
pub mod excerpt;
mod failure;
pub mod footer;
mod outline;
mod pivot;
pub mod relation;
mod results;
mod session;
pub mod sql_type;
pub mod upkeep;
mod volatility;

pub use database::{Database, Settings};
pub use failure::Failure;
pub use results::{Cells, Written};
pub use session::{Session, TextBatch};
