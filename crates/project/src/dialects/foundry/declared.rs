//! What the worker reports of a Python file. Its other half is `dialects/foundry/describe.py`.

use serde::{Deserialize, Serialize};
use tablemill_model::expectation::Expectation;

/// What a file offers to a pipeline, beside the transforms that it makes.
#[derive(Deserialize)]
pub(super) struct Module {
    /// The transforms among its variables, wherever they were made.
    pub transforms: Vec<Place>,
    /// Its `Pipeline` objects, by the name of their variable.
    pub pipelines: std::collections::HashMap<String, Pipeline>,
}

#[derive(Deserialize)]
pub(super) struct Pipeline {
    pub added: Vec<Place>,
    /// The files and package folders that it discovers transforms in.
    pub searched: Vec<String>,
}

/// The file that made a transform when it was imported, and how many it had made before.
pub(super) type Place = (String, usize);

#[derive(Deserialize)]
pub(super) struct Transform {
    pub on_spark: bool,
    /// Whether its inputs and its result are all that pass between it and Spark.
    pub only_pandas: bool,
    pub inputs: Vec<Input>,
    pub outputs: Vec<Output>,
    pub incremental: Option<Incremental>,
    pub profiles: Vec<String>,
    pub seconds_allowed: Option<f64>,
    /// The options that it sets and that change nothing here.
    #[serde(default)]
    pub unheeded: Vec<String>,
    /// Why it cannot run here, and what to do.
    pub refusal: Option<(String, String)>,
}

#[derive(Deserialize)]
pub(super) struct Incremental {
    pub require_incremental: bool,
    pub semantic_version: i64,
    pub snapshot_inputs: Vec<String>,
}

#[derive(Deserialize)]
pub(super) struct Input {
    pub name: String,
    pub alias: Option<String>,
    pub branch: Option<String>,
    pub checks: Vec<Check>,
    pub may_read_rows: bool,
    pub may_read_files: bool,
}

#[derive(Deserialize)]
pub(super) struct Output {
    pub name: String,
    pub alias: Option<String>,
    pub checks: Vec<Check>,
    pub is_table: bool,
    pub source: Option<String>,
    pub table: Option<Locator>,
}

#[derive(Deserialize)]
pub(super) struct Check {
    pub name: String,
    pub warns: bool,
    /// It names other tables by their parameter.
    pub expectation: Expectation,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "class")]
pub(super) enum Locator {
    #[serde(rename = "BigQueryTable")]
    BigQuery { project: String, dataset: String, table: String },
    #[serde(rename = "DatabricksTable")]
    Databricks { catalog: String, schema: String, table: String, format: String, location: Option<String> },
    #[serde(rename = "DeltaTable")]
    Delta { path: String },
    #[serde(rename = "FilesTable")]
    Files { path: String, format: String },
    #[serde(rename = "IcebergTable")]
    Iceberg { table: String, warehouse_path: Option<String> },
    #[serde(rename = "SnowflakeTable")]
    Snowflake { database: String, schema: String, table: String },
}
