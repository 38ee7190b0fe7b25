//! How each kind of worker is started, and what the engine knows of Spark and R.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use serde_json::Value;
use tablemill_model::recipe::ABSENT;
use tablemill_model::text::joined;
use tablemill_model::{Error, Result, Runtime, digest, locked};

use super::Request;
use super::jvm::Order;
use crate::Workspace;
use crate::context::Context;

pub(super) const PYTHON_WORKER: &str = "tablemill._worker.main";
/// How long a JVM stays warm, unless the project says.
const SPARK_IDLE: Duration = Duration::from_mins(15);
/// R makes its temporary folder as it starts, and removes it only if it ends by itself.
const R_START: &str = r#"export TMPDIR="$TABLEMILL_TEMP"; exec "$@""#;

/// Calls a module's `main`. It takes over our `sys.path` before any import, so that no project file can
/// shadow what it needs.
pub(super) fn python(program: &Path, search_path: &[PathBuf], module: &str) -> Command {
    let start = format!("import sys; sys.path[:] = sys.argv[1:]; from {module} import main; main()");
    let mut command = Command::new(program);
    command.args(["-u", "-c", &start]).args(search_path);
    command
}

/// `serial` tells the worker from the others of its pool.
pub(super) fn command(context: &Context, runtime: Runtime, serial: u64) -> Result<Command> {
    let (host, root) = (&context.workspace.host, &context.workspace.config.root);
    let mut command = if runtime.is_r() {
        let home = host
            .package("tablemill")
            .ok_or_else(|| Error::internal("the `tablemill` package is not on the path"))?
            .join("r");
        let mut command = Command::new("/bin/sh");
        command.args(["-c", R_START, "sh"]).arg(rscript()?);
        // A project's profile would have renv download itself; the worker finds renv's library on its own.
        command
            .args(["--no-init-file", "-e", "source(file.path(Sys.getenv('TABLEMILL_R'), 'start.R'))"])
            .env("TABLEMILL_R", home);
        command.envs(host.package("pyspark").map(|home| ("SPARK_HOME", home)));
        command
    } else {
        let mut command = python(&host.python, &host.search_path, PYTHON_WORKER);
        // Sets of text would otherwise change their order from run to run.
        command.envs([("PYTHONHASHSEED", "0"), ("PYTHONIOENCODING", "utf-8:backslashreplace")]);
        command.env("MPLBACKEND", "module://tablemill._worker.plot_backend");
        command
    };
    // R and PySpark read a time without a zone by the machine's, which would shift it.
    command.envs((runtime != Runtime::Python).then_some(("TZ", "UTC")));
    let spark = spark_settings(context, serial)?;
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
fn spark_settings(context: &Context, serial: u64) -> Result<Value> {
    let Workspace { config, host, .. } = context.workspace;
    let given = &config.spark;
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
        let folder = context.worker_files.join(format!("{name}-{serial}"));
        conf.entry(key.to_owned()).or_insert_with(|| folder.to_string_lossy().into_owned());
    }
    // A cluster must be able to read and write the probe folder, which is in the store, or else `store`.
    let (probe, store) =
        (context.worker_files.join("probe"), context.exchange()?.map(|exchange| exchange.url));
    let (probe, jvm) = (probe.to_string_lossy(), serde_json::to_string(&jvm).ok());
    Ok(
        serde_json::json!({ "remote": given.remote, "conf": conf, "jvm": jvm, "probe": probe, "store": store }),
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
