//! The virtual tables that validation has registered: one file each, in the store's folder.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tablemill_model::external::Target;
use tablemill_model::{Error, Location, Result, Step, TableName, digest};

use super::declared::{Locator, Output};
use crate::Config;

const FOLDER: &str = "virtual-tables";
const PREFIX: &str = "ri.tables.main.table.";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Entry {
    alias: String,
    source: String,
    table: Locator,
}

pub(super) struct Registry<'a> {
    config: &'a Config,
    /// By RID.
    known: HashMap<String, Entry>,
    /// The alias of each RID that is known, or that this validation may give out.
    aliases: HashMap<String, String>,
    fresh: BTreeMap<String, Entry>,
}

/// A path gives the same RID in every store, so that code which names it works for everybody.
fn rid_of(alias: &str) -> String {
    if alias.starts_with(PREFIX) {
        return alias.to_owned();
    }
    let hex = digest::of_bytes(alias.to_ascii_lowercase());
    format!("{PREFIX}{}-{}-{}-{}-{}", &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..32])
}

impl<'a> Registry<'a> {
    pub fn open(config: &'a Config) -> Result<Self> {
        let (folder, mut known) = (config.store.path.join(FOLDER), HashMap::new());
        for file in folder.is_dir().then(|| fs_err::read_dir(&folder)).transpose()?.into_iter().flatten() {
            let path = file?.path();
            if path.extension().is_some_and(|ending| ending == "json") {
                let entry: Entry = serde_json::from_slice(&fs_err::read(&path)?).map_err(|error| {
                    Error::project(format!("cannot read this virtual table: {error}"))
                        .at(&Location::file(config.shown(&path)))
                })?;
                known.insert(rid_of(&entry.alias), entry);
            }
        }
        let aliases = known.iter().map(|(rid, entry)| (rid.clone(), entry.alias.clone())).collect();
        Ok(Self { config, known, aliases, fresh: BTreeMap::new() })
    }

    /// Lets a reader name these outputs by RID, whether it comes before their transform or after it.
    pub fn foresee<'b>(&mut self, outputs: impl Iterator<Item = &'b Output>) {
        let aliases = outputs.filter(|output| output.is_table).filter_map(|output| output.alias.as_ref());
        for alias in aliases.filter(|alias| !alias.starts_with(PREFIX)) {
            self.aliases.insert(rid_of(alias), alias.clone());
        }
    }

    /// The table that a path or a RID stands for.
    pub fn table(&self, alias: &str) -> TableName {
        let registered = self.aliases.get(alias).filter(|_| !self.has_own_alias(alias));
        self.config.aliased(registered.map_or(alias, String::as_str))
    }

    fn has_own_alias(&self, alias: &str) -> bool {
        self.config.section("aliases").contains_key(alias)
    }

    fn file(&self, rid: &str) -> PathBuf {
        self.config.store.path.join(FOLDER).join(format!("{}.json", digest::of_bytes(rid)))
    }

    /// Where an output is delivered, if it is a virtual table.
    pub fn target(&mut self, output: &Output, origin: &Location) -> Result<Option<Target>> {
        let Some(alias) = &output.alias else { return Ok(None) };
        let rid = rid_of(alias);
        let entry = match (&output.source, &output.table, self.known.get(&rid)) {
            (None, None, Some(known)) => known,
            (None, None, None) if alias.starts_with(PREFIX) && !self.has_own_alias(alias) => {
                return Err(Error::project(format!("no virtual table is registered as `{alias}`")).hint(
                    "give its `source` and `table` once; or, to keep it in the store alone, name it under `[aliases]`",
                ));
            }
            (None, None, None) => return Ok(None),
            (Some(source), Some(table), Some(known)) if (source, table) == (&known.source, &known.table) => {
                known
            }
            (Some(source), Some(table), None) => {
                table.within(self.config, source)?;
                let entry = Entry { alias: alias.clone(), source: source.clone(), table: table.clone() };
                self.fresh.insert(rid.clone(), entry);
                &self.fresh[&rid]
            }
            (Some(source), Some(_), Some(known)) => {
                let changed = if *source == known.source { "location" } else { "source" };
                let file = self.config.shown(&self.file(&rid));
                return Err(Error::project(format!(
                    "the {changed} of the virtual table `{alias}` cannot change"
                ))
                .detail(format!("registered in {} as {}", known.source, serde_json::to_string(&known.table)?))
                .hint(format!("write to a new alias; or, to register this one anew, delete `{file}`")));
            }
            _ => return Err(Error::project("a `TableOutput` takes both `source` and `table`, or neither")),
        };
        let locator = entry.table.within(self.config, &entry.source)?;
        Ok(Some(Target { locator, overwrite: false, origin: origin.clone() }))
    }

    /// Registers the new tables that exactly one of `steps` writes, to a place of their own. Gives a note on each.
    pub fn save(&self, steps: &[Step]) -> Result<Vec<String>> {
        let outputs = || steps.iter().flat_map(|step| &step.outputs);
        let mut notes = Vec::new();
        for (rid, entry) in &self.fresh {
            let (table, place) = (self.table(&entry.alias), entry.table.within(self.config, &entry.source)?);
            let is_there = |target: &Target| {
                (&target.locator.connection, &target.locator.address) == (&place.connection, &place.address)
            };
            let rivals =
                outputs().filter(|output| output.table == table || output.deliver.iter().any(is_there));
            if !rivals.map(|output| &output.table).eq([&table]) {
                continue;
            }
            let file = self.file(rid);
            let unfinished = file.with_extension(std::process::id().to_string());
            fs_err::create_dir_all(self.config.store.path.join(FOLDER))?;
            fs_err::write(&unfinished, serde_json::to_vec_pretty(entry)?)?;
            fs_err::rename(unfinished, file)?;
            notes.push(format!("registered the virtual table `{}` as `{rid}`", entry.alias));
        }
        Ok(notes)
    }
}
