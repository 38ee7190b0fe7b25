//! How each kind of worker is started.

use std::path::{Path, PathBuf};
use std::process::Command;

use tablemill_model::{Error, Result, Runtime};

use super::r_expression::r_expression;
use super::spark_settings::spark_settings;
use crate::context::Context;

pub(super) const PYTHON_WORKER: &str = "tablemill._worker.main";
/// R makes its temporary folder as it starts, and removes it only if it ends by itself.
const R_START: &str = r#"export TMPDIR="$TABLEMILL_TEMP"; exec "$@""#;

/// Calls a module's `main`. It takes over our `sys.path` before any import, so that no project file can
/// shadow what it needs.
pub(crate) fn python(program: &Path, search_path: &[PathBuf], module: &str) -> Command {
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

pub(super) fn rscript() -> Result<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).map(|folder| folder.join("Rscript")).find(|program| program.is_file()).ok_or_else(|| {
        Error::step("R steps need R, and there is no `Rscript` on the PATH")
            .hint("install it: `conda install -c conda-forge r-base r-arrow`, `apt-get install r-base` or `brew install r`")
    })
}
