//! Files by glob: the `depends` option, and `[sources]` paths.

use std::path::PathBuf;

use tablemill_model::options::StepOptions;
use tablemill_model::{Error, Fact, Result, Step};

use crate::sources::files_below;
use crate::{Config, Loader};

/// The files that `pattern` matches, and those in the folders that it matches, in name order.
pub(crate) fn matching(config: &Config, pattern: &str) -> Result<Vec<PathBuf>> {
    let exact = config.path(pattern);
    let matched: Vec<PathBuf> = if exact.exists() {
        vec![exact]
    } else {
        // Only what the user wrote is a pattern; the project's own path may hold `[` or `*`.
        let (base, rest) = match pattern.strip_prefix("~/") {
            Some(rest) => (config.path("~/"), rest),
            None => (config.root.clone(), pattern),
        };
        let full = PathBuf::from(glob::Pattern::escape(&base.to_string_lossy())).join(rest);
        let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        let paths = glob::glob_with(&full.to_string_lossy(), options)
            .map_err(|error| Error::project(format!("`{pattern}` is not a valid pattern: {}", error.msg)))?;
        paths.collect::<Result<_, _>>().map_err(Error::project)?
    };
    let mut files = Vec::new();
    for path in matched {
        if path.is_dir() { files.extend(files_below(&path)?) } else { files.push(path) }
    }
    files.sort();
    files.dedup();
    Ok(files)
}

impl Loader<'_> {
    /// Applies the options that every language shares.
    pub(crate) fn apply(&self, options: &StepOptions, step: &mut Step) -> Result<()> {
        options.apply(step)?;
        for pattern in options.list("depends", "[\"config/*.yml\"]")? {
            for path in
                matching(self.config, &pattern).map_err(|error| error.at(&options.location("depends")))?
            {
                let shown = self.config.shown(&path);
                step.facts.insert(Fact::File(shown.clone()), self.inspector.digest(&shown)?);
            }
        }
        Ok(())
    }
}
