//! The present values of what steps were seen to use as they ran.

use tablemill_model::recipe::{ABSENT, var_value};
use tablemill_model::{Fact, Result, digest};

use crate::context::Context;
use crate::facts::Versions;
use crate::worker::RLibrary;

impl Context<'_> {
    /// The value of a fact that a step observed. A late input must have been brought up to date first.
    pub fn observed_value(&self, fact: &Fact, versions: &Versions) -> Result<String> {
        let vars = &self.workspace.config.vars;
        Ok(match fact {
            Fact::Var(name) => var_value(vars, name),
            Fact::Vars => digest::of_value(&vars.iter().collect::<std::collections::BTreeMap<_, _>>()),
            Fact::Module(path) | Fact::File(path) => self.cache.digest(path, self.limit())?,
            Fact::Package(name) if let Some(package) = name.strip_prefix(RLibrary::PREFIX) => {
                self.r_library.version(self, package)?
            }
            Fact::Package(name) => self.packages.version(name).unwrap_or(ABSENT).to_owned(),
            Fact::Input(table) => versions.current(table).unwrap_or_else(|| ABSENT.to_owned()),
            _ => ABSENT.to_owned(),
        })
    }
}
