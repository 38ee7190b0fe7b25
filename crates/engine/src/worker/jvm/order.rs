//! What a JVM is started from, and so whether a warm one is as good as a new one.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::process::{Resource, getrlimit};
use serde::{Deserialize, Serialize};
use tablemill_model::digest;

/// Variables that differ from one terminal, command or worker to the next. The JVM does not get them.
const INCIDENTAL: [&str; 10] =
    ["_", "PWD", "OLDPWD", "SHLVL", "COLUMNS", "LINES", "WINDOWID", "TMUX_PANE", "SSH_TTY", "GPG_TTY"];
const INCIDENTAL_PREFIXES: [&str; 6] =
    ["TERM_", "ITERM_", "GNOME_TERMINAL_", "KMP_", "TABLEMILL_SPARK", "TABLEMILL_TEMP"];
/// Settings and variables that list files and folders which a JVM reads only once.
const CODE_SETTINGS: [&str; 4] =
    ["spark.jars", "spark.submit.pyFiles", "spark.driver.extraClassPath", "spark.driver.extraLibraryPath"];
const CODE_VARIABLES: [&str; 4] = ["CLASSPATH", "SPARK_DIST_CLASSPATH", "SPARK_CONF_DIR", "HADOOP_CONF_DIR"];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Order {
    pub python: PathBuf,
    pub search_path: Vec<PathBuf>,
    /// The JVM's working folder, which it cannot change.
    pub project: PathBuf,
    pub conf: BTreeMap<String, String>,
    /// A digest of the installed Python packages.
    #[serde(default)]
    pub packages: String,
    /// How long it waits for another run.
    #[serde(default)]
    pub idle: Duration,
}

pub(super) fn environment() -> BTreeMap<OsString, OsString> {
    let is_incidental = |name: &str| {
        INCIDENTAL.contains(&name) || INCIDENTAL_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
    };
    std::env::vars_os().filter(|(name, _)| !is_incidental(&name.to_string_lossy())).collect()
}

impl Order {
    /// Equal for two JVMs if nothing that either was started from differs.
    pub(super) fn identity(&self) -> String {
        let limits = [Resource::As, Resource::Fsize, Resource::Nofile].map(getrlimit);
        let stamp = |file: PathBuf| {
            let found = file.metadata().ok();
            (file, found.map(|found| (found.ino(), found.len(), found.ctime(), found.ctime_nsec())))
        };
        let code: Vec<_> = self.code_files().into_iter().map(stamp).collect();
        let signs = (env!("CARGO_PKG_VERSION"), self, self.project_id(), environment(), limits, code);
        digest::of_bytes(format!("{signs:?}"))
    }

    /// Changes when the project's folder is moved, deleted or replaced.
    pub(super) fn project_id(&self) -> Option<(u64, u64)> {
        self.project.metadata().ok().map(|folder| (folder.dev(), folder.ino()))
    }

    /// Whether a second run could trust the JVM.
    pub(super) fn may_last(&self) -> bool {
        let is_remote = |jar: &str| jar.contains("://") && !jar.starts_with("file:");
        let packages = self.setting("spark.jars.packages");
        // A JVM that has a cluster holds on to its cores, and Hive's metastore stays locked.
        !self.idle.is_zero()
            && self.setting("spark.master").starts_with("local")
            && self.setting("spark.sql.catalogImplementation") != "hive"
            && !CODE_SETTINGS.iter().flat_map(|key| self.setting(key).split(',')).any(is_remote)
            && !["SNAPSHOT", "latest.", "+", "[", "("].iter().any(|moving| packages.contains(moving))
    }

    fn setting(&self, key: &str) -> &str {
        self.conf.get(key).map_or("", String::as_str)
    }

    /// Java itself, Spark's jars and settings, and those that the project adds.
    fn code_files(&self) -> Vec<PathBuf> {
        let variable = |name: &str| std::env::var(name).unwrap_or_default();
        let located =
            |piece: &str| self.project.join(piece.trim().trim_end_matches("*.jar").trim_end_matches('*'));
        let lists = CODE_SETTINGS.map(|key| self.setting(key).to_owned());
        let lists = [&lists[..], &CODE_VARIABLES.map(variable)].concat();
        let listed = lists.iter().flat_map(|list| list.split([',', ':'])).filter(|piece| !piece.is_empty());
        let spark = ["jars", "conf"].map(|folder| Path::new(&variable("SPARK_HOME")).join(folder));
        let within = listed.map(located).chain(spark).flat_map(|path| {
            walkdir::WalkDir::new(path)
                .sort_by_file_name()
                .into_iter()
                .flatten()
                .map(|entry| entry.into_path())
        });

        // Jars may also be named in passing.
        let defaults =
            [Path::new(&variable("SPARK_HOME")).join("conf"), located(&variable("SPARK_CONF_DIR"))].map(
                |folder| std::fs::read_to_string(folder.join("spark-defaults.conf")).unwrap_or_default(),
            );
        let options = [self.setting("spark.driver.extraJavaOptions").into(), variable("PYSPARK_SUBMIT_ARGS")];
        let options = [defaults, options].concat().join(" ");
        let mentioned = options.split([' ', '\t', '\n', ',', ':', '=']).map(located);
        let programs = std::env::split_paths(&variable("PATH")).collect::<Vec<_>>();
        let java = programs.into_iter().chain([Path::new(&variable("JAVA_HOME")).join("bin")]);
        let single = mentioned.chain(java.map(|folder| folder.join("java"))).filter(|path| path.is_file());
        within.chain(single).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn order(project: &Path, conf: &[(&str, &str)]) -> Order {
        let conf = [("spark.master", "local[2]")].iter().chain(conf);
        Order {
            python: "python".into(),
            search_path: Vec::new(),
            project: project.into(),
            conf: conf.map(|(key, value)| (key.to_string(), value.to_string())).collect(),
            packages: String::new(),
            idle: Duration::from_secs(1),
        }
    }

    #[test]
    fn a_rebuilt_jar_changes_the_identity_and_other_files_do_not() {
        for setting in [
            ("spark.jars", "other.jar, lib/own.jar"),
            ("spark.jars", "lib/*.jar"),
            ("spark.driver.extraClassPath", "/nowhere:lib/*"),
            ("spark.driver.extraJavaOptions", "-Xss4m -javaagent:lib/own.jar=quiet"),
        ] {
            let project = tempfile::tempdir().unwrap();
            std::fs::create_dir(project.path().join("lib")).unwrap();
            std::fs::write(project.path().join("lib/own.jar"), "1").unwrap();
            let order = order(project.path(), &[setting]);
            let before = order.identity();
            std::fs::write(project.path().join("step.py"), "").unwrap();
            assert_eq!(order.identity(), before, "{setting:?}");
            std::fs::write(project.path().join("lib/own.jar"), "22").unwrap();
            assert_ne!(order.identity(), before, "{setting:?}");
        }
    }

    #[test]
    fn a_jvm_whose_code_could_change_unseen_does_not_last() {
        let lasts = |key, value| order(Path::new("/"), &[(key, value)]).may_last();
        assert!(lasts("spark.jars", "file:///lib/own.jar") && lasts("spark.jars.packages", "acme:own:1.0"));
        assert!(!lasts("spark.jars", "own.jar,s3a://bucket/own.jar"));
        assert!(!lasts("spark.jars.packages", "acme:own:1.0-SNAPSHOT"));
        assert!(!lasts("spark.master", "yarn"));
    }
}
