//! What a worker is told of Spark.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::Value;
use tablemill_model::Result;

use super::jvm::Order;
use crate::Workspace;
use crate::context::Context;

/// How long a JVM stays warm, unless the project says.
const SPARK_IDLE: Duration = Duration::from_mins(15);

/// Spark's settings: those that keep values intact, those for one machine, then the project's own.
pub(super) fn spark_settings(context: &Context, serial: u64) -> Result<Value> {
    let Workspace { config, host, .. } = context.workspace;
    let given = &config.spark;
    let exact = [
        ("spark.sql.session.timeZone", "UTC"),
        ("spark.sql.parquet.outputTimestampType", "TIMESTAMP_MICROS"),
        ("spark.sql.parquet.datetimeRebaseModeInRead", "CORRECTED"),
        ("spark.sql.parquet.datetimeRebaseModeInWrite", "CORRECTED"),
        // A pandas function would otherwise get whole numbers beside a null as floats, which round.
        ("spark.sql.execution.pythonUDF.pandas.preferIntExtensionDtype", "true"),
        ("spark.sql.execution.pandas.convertToArrowArraySafely", "true"),
        ("spark.sql.execution.arrow.pyspark.enabled", "true"),
    ];
    let mut conf: BTreeMap<String, String> =
        exact.map(|(key, value)| (key.to_owned(), value.to_owned())).into();
    if given.remote.is_none() {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let local = [
            ("spark.master", format!("local[{cores}]")),
            ("spark.driver.host", "127.0.0.1".to_owned()),
            ("spark.driver.bindAddress", "127.0.0.1".to_owned()),
            ("spark.driver.memory", format!("{}m", (context.memory >> 21).max(1024))),
            ("spark.ui.enabled", "false".to_owned()),
            ("spark.ui.showConsoleProgress", "false".to_owned()),
            ("spark.sql.catalogImplementation", "in-memory".to_owned()),
            ("spark.sql.shuffle.partitions", (2 * cores).to_string()),
        ];
        conf.extend(local.map(|(key, value)| (key.to_owned(), value)));
        // Other users can reach loopback too. Spark makes up a secret itself only for a local master.
        if given
            .conf
            .get("spark.master")
            .is_none_or(|master| master == "local" || master.starts_with("local["))
        {
            conf.insert("spark.authenticate".to_owned(), "true".to_owned());
        }
    }
    conf.extend(given.conf.clone());
    let jvm = Order {
        python: host.python.clone(),
        search_path: host.search_path.clone(),
        project: config.root.clone(),
        conf: conf.clone(),
        packages: context.packages.digest(),
        idle: given.idle.unwrap_or(SPARK_IDLE),
    };
    // These belong to the run, and not to its JVM.
    let folders = [("spark.sql.warehouse.dir", "warehouse"), ("spark.local.dir", "spark")];
    for (key, name) in folders.into_iter().filter(|_| given.remote.is_none()) {
        let folder = context.worker_files.join(format!("{name}-{serial}")).to_string_lossy().into_owned();
        // Spark would take a comma for the start of another folder. Left alone, it uses its temporary one.
        if key != "spark.local.dir" || !folder.contains(',') {
            conf.entry(key.to_owned()).or_insert(folder);
        }
    }
    // A cluster must be able to read and write the probe folder, which is in the store, or else `store`.
    let (probe, store) =
        (context.worker_files.join("probe"), context.exchange()?.map(|exchange| exchange.url));
    let (probe, jvm) = (probe.to_string_lossy(), serde_json::to_string(&jvm).ok());
    Ok(
        serde_json::json!({ "remote": given.remote, "conf": conf, "jvm": jvm, "probe": probe, "store": store }),
    )
}
