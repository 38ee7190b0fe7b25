//! Which files and environment variables a step can depend on.

use std::path::{Component, Path, PathBuf};

use crate::Workspace;

const TOOL_FOLDERS: [&str; 9] = [
    "__pycache__",
    "site-packages",
    "node_modules",
    ".git",
    ".ipynb_checkpoints",
    ".mypy_cache",
    ".pytest_cache",
    ".ruff_cache",
    ".Rproj.user",
];
const MACHINE_VARIABLES: &str = "_ COLUMNS DISPLAY HOME HOST HOSTNAME JAVA_HOME LD_LIBRARY_PATH LINES LOGNAME \
    OLDPWD PATH PWD PYTHONHOME PYTHONPATH R_HOME R_LIBS R_LIBS_SITE R_LIBS_USER SHELL SHLVL SPARK_HOME TEMP TERM \
    TMP TMPDIR TMUX TMUX_PANE USER USERNAME VIRTUAL_ENV WINDOWID";
const MACHINE_PREFIXES: [&str; 5] = ["CONDA_", "DYLD_", "SSH_", "TERM_", "XDG_"];

/// Whether the variable describes the machine or the terminal, so that it differs where results should not.
pub(super) fn is_of_machine(variable: &str) -> bool {
    MACHINE_VARIABLES.split(' ').any(|name| name == variable)
        || MACHINE_PREFIXES.iter().any(|prefix| variable.starts_with(prefix))
}

pub(crate) fn is_secret(variable: &str) -> bool {
    variable.starts_with("TABLEMILL_SECRET_")
}

/// The project's folder, without the store and without what tools keep there.
#[derive(Clone)]
pub(crate) struct Scope {
    pub root: PathBuf,
    /// Relative to `root`.
    excluded: Vec<PathBuf>,
}

impl Scope {
    pub fn new(workspace: &Workspace) -> Self {
        let (config, store) = (&workspace.config, &workspace.store);
        let folders = [config.store.path.clone(), store.path(""), std::env::temp_dir()];
        let inside = folders.iter().filter_map(|folder| folder.strip_prefix(&config.root).ok());
        let mut excluded = vec![PathBuf::from("renv/library")];
        excluded.extend(inside.filter(|folder| !folder.as_os_str().is_empty()).map(Path::to_owned));
        Self { root: config.root.clone(), excluded }
    }

    /// `path` is relative to the project, unless it lies outside.
    pub fn contains(&self, path: &Path) -> bool {
        let is_inside =
            path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
        is_inside && path.ancestors().all(|folder| !self.excludes(folder))
    }

    /// Whether this very file or folder is left out, whatever lies above it.
    pub fn excludes(&self, path: &Path) -> bool {
        let Some(name) = path.file_name().map(|name| name.to_string_lossy()) else { return false };
        TOOL_FOLDERS.contains(&&*name)
            || name.starts_with(".tablemill")
            || self.excluded.iter().any(|folder| folder == path)
            || ["pyvenv.cfg", "conda-meta"].iter().any(|mark| self.root.join(path).join(mark).exists())
    }
}
