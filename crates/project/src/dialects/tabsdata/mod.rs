//! Tabsdata functions, in any Python file under `tables/`.
//!
//! A publisher is a step that runs every time, and fetches through its collection's connection. A subscriber
//! is a step with a table for each slot of its destination, delivered there.

mod connection_file;
mod steps;

use std::collections::BTreeMap;

pub(super) use connection_file::read as read_connection;
use serde::Deserialize;
use steps::{Declared, Role};
use tablemill_model::{Error, Location, Result, Runtime};

use crate::Loader;
use crate::python::Found;
use crate::sources::files_below;

const ADAPTER: &str = "tablemill.dialects.tabsdata.adapter";
const PACKAGE: &str = "tabsdatak";

struct Function {
    found: Found,
    declared: Declared,
    origin: Location,
}

pub(super) fn load(loader: &mut Loader) -> Result<()> {
    for (collection, functions) in discover(loader)? {
        for function in &functions {
            let tables = function.declared.tables(&collection, &function.found.name);
            let step = require_one_group(&collection, function, &functions)
                .and_then(|()| steps::step(loader, &collection, function));
            loader.add(step, &tables, &function.origin)?;
        }
    }
    Ok(())
}

fn discover(loader: &mut Loader) -> Result<BTreeMap<String, Vec<Function>>> {
    let folder = loader.config.root.join(crate::tables::FOLDER);
    let mut collections: BTreeMap<String, Vec<Function>> = BTreeMap::new();
    let mut files = if folder.is_dir() { files_below(&folder)? } else { Vec::new() };
    files.retain(|path| path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("py")));
    for file in files.iter().map(|path| loader.config.shown(path)).collect::<Vec<_>>() {
        if !may_use_package(loader, &file)? {
            continue;
        }
        let discovery = match loader.inspector.discover(Runtime::Python, ADAPTER, &file) {
            Ok(discovery) => discovery,
            Err(error) => {
                loader.report(error.at(&Location::file(&file)), &[])?;
                continue;
            }
        };
        for found in discovery.found {
            let origin = Location::line(&file, found.line);
            if let [_, collection, _, ..] = file.split('/').collect::<Vec<_>>()[..] {
                let declared = Declared::deserialize(&found.details)?;
                collections.entry(collection.to_owned()).or_default().push(Function {
                    found,
                    declared,
                    origin,
                });
            } else {
                let error = Error::project("this function is in no collection")
                    .hint("move its file to `tables/<collection>/`");
                loader.report(error.at(&origin), &[])?;
            }
        }
    }
    Ok(collections)
}

/// Whether the file, or one of the project's that it imports, names the package.
fn may_use_package(loader: &Loader, file: &str) -> Result<bool> {
    let (stem, is_test) = (file.rsplit('/').next().unwrap_or(file), file.contains("/tests/"));
    if stem == "conftest.py" || (is_test && stem.starts_with("test_")) {
        return Ok(false);
    }
    let names_it = |file: &String| {
        std::fs::read(loader.config.root.join(file))
            .is_ok_and(|code| String::from_utf8_lossy(&code).contains(PACKAGE))
    };
    // The answer is cached by now. A file that cannot be imported has been reported.
    let native = loader.inspector.discover(Runtime::Python, "tablemill._worker.native", file);
    Ok(native.is_ok_and(|discovery| discovery.watched.iter().any(names_it)))
}

fn require_one_group(collection: &str, function: &Function, all: &[Function]) -> Result<()> {
    let (role, name) = (function.declared.kind, &function.found.name);
    let mut others = all.iter().filter(|other| !std::ptr::eq(*other, function));
    if let Some(twin) = others.clone().find(|other| other.found.name == *name) {
        return Err(Error::project(format!("`{collection}` has two functions called `{name}`"))
            .hint(format!("the other is at {}", twin.origin)));
    }
    others.find(|other| other.declared.kind != role).map_or(Ok(()), |other| {
        let described = |role: Role| match role {
            Role::Publisher => "a publisher (the group `sources`)",
            Role::Transformer => "a transformer (the group `default`)",
            Role::Subscriber => "a subscriber (the group `destinations`)",
        };
        let mixed = format!("{} and {}", described(role), described(other.declared.kind));
        Err(Error::project(format!("the collection `{collection}` has both {mixed}")).hint(format!(
            "a collection is in one group; move this function, or the one at {}",
            other.origin
        )))
    })
}
