//! `python`: the interpreter, with the project and the dialects importable.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::Path;

use tablemill_engine::{Host, Overrides};
use tablemill_model::Result;
use tablemill_project::Config;

/// Replaces this process, so it returns only on failure.
pub fn python(folder: &Path, overrides: &Overrides, host: &Host, arguments: &[OsString]) -> Result<i32> {
    let root = Config::load_or_empty(folder, overrides)?.root;
    let mut command = std::process::Command::new(&host.python);
    command
        .args(["-m", "tablemill._python"])
        .args(arguments)
        .current_dir(folder)
        .env("TABLEMILL_PROJECT", root);
    command.envs(overrides.env.iter().map(|name| ("TABLEMILL_ENV", name)));
    Err(command.exec().into())
}
