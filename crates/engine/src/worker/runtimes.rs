//! How each kind of worker is started, and what the engine knows of Spark and R.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, OnceLock};

use serde_json::Value;
use tablemill_model::recipe::ABSENT;
use tablemill_model::text::joined;
use tablemill_model::{Error, Result, Runtime, digest, locked};

use super::Request;

use crate::context::Context;

/// Takes over our `sys.path` before any import, so that no project file can shadow what the worker needs.
const PYTHON_START: &str =
    "import sys; sys.path[:] = sys.argv[1:]; from tablemill._worker.main import main; main()";

pub(super) fn command(context: &Context, runtime: Runtime) -> Result<Command> {
    let (host, root) = (&context.workspace.host, &context.workspace.config.root);
    let mut command = if runtime.is_r() {
        let home = host
            .package("tablemill")
            .ok_or_else(|| Error::internal("the `tablemill` package is not on the path"))?
            .join("r");
        let mut command = Command::new(rscript()?);
        // A project's profile would have renv download itself; the worker finds renv's library on its own.
        command
            .args(["--no-init-file", "-e", "source(file.path(Sys.getenv('TABLEMILL_R'), 'start.R'))"])
            .env("TABLEMILL_R", home);
        command.envs(host.package("pyspark").map(|home| ("SPARK_HOME", home)));
        command
    } else {
        let mut command = Command::new(&host.python);
        command.args(["-u", "-c", PYTHON_START]).args(&host.search_path);
        // Sets of text would otherwise change their order from run to run.
        command.envs([("PYTHONHASHSEED", "0"), ("PYTHONIOENCODING", "utf-8:backslashreplace")]);
        command.env("MPLBACKEND", "module://tablemill._worker.plot_backend");
        command
    };
    // R and PySpark read a time without a zone by the machine's, which would shift it.
    command.envs((runtime != Runtime::Python).then_some(("TZ", "UTC")));
    let spark = spark_settings(context)?;
    command.env("TABLEMILL_SPARK", if runtime.is_r() { r_expression(&spark) } else { spark.to_string() });
    command.current_dir(root);
    Ok(command)
}

fn rscript() -> Result<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).map(|folder| folder.join("Rscript")).find(|program| program.is_file()).ok_or_else(|| {
        Error::step("R steps need R, and there is no `Rscript` on the PATH")
            .hint("install it: `conda install -c conda-forge r-base r-arrow`, `apt-get install r-base` or `brew install r`")
    })
}

/// Texts are escaped to ASCII, so that the line means the same in any locale.
pub(super) fn r_expression(value: &Value) -> String {
    let quoted = |text: &str| {
        let escaped = |character: char| match character {
            '"' | '\\' => format!("\\{character}"),
            ' '..='~' => character.to_string(),
            ..='\u{7f}' if text.is_ascii() => format!("\\x{:02x}", character as u32),
            _ => format!("\\U{{{:x}}}", character as u32),
        };
        // R limits the length of a literal that has Unicode escapes.
        let characters: Vec<char> = text.chars().collect();
        let pieces = characters
            .chunks(800)
            .map(|piece| format!("\"{}\"", piece.iter().copied().map(escaped).collect::<String>()));
        if characters.len() > 800 {
            format!("paste0({})", joined(pieces, ","))
        } else {
            format!("\"{}\"", text.chars().map(escaped).collect::<String>())
        }
    };
    match value {
        Value::Null => "NULL".into(),
        Value::Bool(flag) => flag.to_string().to_uppercase(),
        Value::Number(number) if number.as_i64().is_some_and(|whole| whole.unsigned_abs() > 1 << 53) => {
            format!("bit64::as.integer64(\"{number}\")")
        }
        Value::Number(number) => number.to_string(),
        Value::String(text) => quoted(text),
        Value::Array(items) => format!("list({})", joined(items.iter().map(r_expression), ",")),
        Value::Object(fields) => format!(
            "structure(list({}),names=as.character(c({})))",
            joined(fields.values().map(r_expression), ","),
            joined(fields.keys().map(|name| quoted(name)), ",")
        ),
    }
}

/// Spark's settings: those that keep values intact, those for one machine, then the project's own.
fn spark_settings(context: &Context) -> Result<Value> {
    let given = &context.workspace.config.spark;
    let exact = [
        ("spark.sql.session.timeZone", "UTC"),
        ("spark.sql.parquet.outputTimestampType", "TIMESTAMP_MICROS"),
        ("spark.sql.parquet.datetimeRebaseModeInRead", "CORRECTED"),
        ("spark.sql.parquet.datetimeRebaseModeInWrite", "CORRECTED"),
    ];
    let mut conf: BTreeMap<String, String> =
        exact.map(|(key, value)| (key.to_owned(), value.to_owned())).into();
    if given.remote.is_none() {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let folder = |name: &str| context.worker_files.join(name).to_string_lossy().into_owned();
        let local = [
            ("spark.master", format!("local[{cores}]")),
            ("spark.driver.host", "127.0.0.1".to_owned()),
            ("spark.driver.bindAddress", "127.0.0.1".to_owned()),
            ("spark.driver.memory", format!("{}m", (context.memory >> 21).max(1024))),
            ("spark.ui.enabled", "false".to_owned()),
            ("spark.ui.showConsoleProgress", "false".to_owned()),
            ("spark.sql.catalogImplementation", "in-memory".to_owned()),
            ("spark.sql.shuffle.partitions", (2 * cores).to_string()),
            ("spark.sql.warehouse.dir", folder("warehouse")),
            ("spark.local.dir", folder("spark")),
        ];
        conf.extend(local.map(|(key, value)| (key.to_owned(), value)));
    }
    conf.extend(given.conf.clone());
    // A cluster must be able to read and write the probe folder, which is in the store, or else `store`.
    let (probe, store) =
        (context.worker_files.join("probe"), context.exchange()?.map(|exchange| exchange.url));
    Ok(
        serde_json::json!({ "remote": given.remote, "conf": conf, "probe": probe.to_string_lossy(), "store": store }),
    )
}

/// The versions of installed R packages, read without starting R.
#[derive(Default)]
pub(crate) struct RLibrary {
    folders: OnceLock<Result<Vec<PathBuf>>>,
    versions: Mutex<HashMap<String, String>>,
}

impl RLibrary {
    /// Marks R packages among those that a step depends on.
    pub const PREFIX: &str = "R:";

    pub fn version(&self, context: &Context, package: &str) -> Result<String> {
        let folders = self.folders.get_or_init(|| library_folders(context)).as_ref().map_err(Error::clone)?;
        let read = |folder: &PathBuf| {
            let description = std::fs::read(folder.join(package).join("DESCRIPTION")).ok()?;
            String::from_utf8_lossy(&description)
                .lines()
                .find_map(|line| Some(line.strip_prefix("Version:")?.trim().to_owned()))
        };
        let mut versions = locked(&self.versions);
        Ok(versions
            .entry(package.to_owned())
            .or_insert_with(|| folders.iter().find_map(read).unwrap_or(ABSENT.into()))
            .clone())
    }
}

/// Asked of R only when something that decides them has changed.
fn library_folders(context: &Context) -> Result<Vec<PathBuf>> {
    fn folders_below(folder: &Path, depth: usize) -> Vec<PathBuf> {
        let children =
            folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).filter(|_| depth > 0);
        children.flat_map(|child| [folders_below(&child, depth - 1), vec![child]].concat()).collect()
    }
    let (root, program) = (&context.workspace.config.root, rscript()?.canonicalize()?);
    let variables = ["R_LIBS", "R_LIBS_USER", "R_LIBS_SITE", "R_HOME"].map(std::env::var_os);
    let profile = context.cache.digest(".Renviron", context.limit())?;
    let signs = (
        program.metadata()?.modified()?,
        &program,
        variables,
        profile,
        root,
        folders_below(&root.join("renv/library"), 3),
    );
    let key = format!("r-library:{}", digest::of_bytes(format!("{signs:?}")));
    if let Some(folders) = context.cache.get(&key) {
        return Ok(folders);
    }
    let request = Request::Call { module: "", function: "library_folders", arguments: &Value::Null };
    let folders = context.workers.take(context, Runtime::R)?.ask(&request, context.limit(), &mut |_| {})?;
    context.cache.put(&key, &folders)?;
    Ok(folders)
}
