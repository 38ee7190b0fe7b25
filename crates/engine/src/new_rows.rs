//! Which rows and files of a table a step has not read yet.
//!
//! The store knows how each version came from the one before, so a reader's position can be followed from
//! the version that it last read to the present one. Where that trail ends, values are compared.

use std::collections::{HashMap, HashSet, VecDeque};

use tablemill_duck::relation::rows_beyond;
use tablemill_model::ancestry::{Position, Relation};
use tablemill_model::text::joined;
use tablemill_model::{
    At, Blob, Column, Error, Graph, Input, Kind, Limit, Part, Result, Schema, Shape, Step, Version, VersionId,
};
use tablemill_store::Snapshot;

use crate::context::Context;
use crate::facts::published_build;
use crate::run::Run;

/// How one version came from another.
struct Link {
    parent: VersionId,
    parent_rows: u64,
    child: VersionId,
    /// `None` for an append.
    relation: Option<Relation>,
}

/// The way from the version that a step has read to a later one.
struct Trail {
    rows_read: u64,
    links: Vec<Link>,
}

impl Trail {
    fn start(&self) -> Position {
        Position::After { rows: self.rows_read, some_removed: false }
    }
}

impl Link {
    fn carry(&self, position: Position) -> Position {
        self.relation.as_ref().map_or(position, |relation| position.across(relation, self.parent_rows))
    }
}

impl Context<'_> {
    /// `None` if version `now` did not come from version `read`.
    fn trail(&self, read: &str, now: &str) -> Result<Option<Trail>> {
        // Backwards from `now`. Each version found has the child that led to it.
        let mut children: HashMap<VersionId, (VersionId, Option<Relation>)> = HashMap::new();
        let (mut sizes, mut pending) = (HashMap::new(), VecDeque::from([now.to_owned()]));
        while !sizes.contains_key(read) {
            let Some(id) = pending.pop_front() else { return Ok(None) };
            let Some(origins) = self.store.origins(&id)? else { continue };
            let related =
                origins.others.into_iter().map(|ancestry| (ancestry.parent, Some(ancestry.relation)));
            for (parent, relation) in related.chain(origins.extends.map(|parent| (parent, None))) {
                if parent != now && !children.contains_key(&parent) {
                    children.insert(parent.clone(), (id.clone(), relation));
                    pending.push_back(parent);
                }
            }
            sizes.insert(id, origins.rows);
        }
        let (mut parent, mut links) = (read.to_owned(), Vec::new());
        while let Some((child, relation)) = children.remove(&parent) {
            links.push(Link { parent_rows: sizes[&parent], parent, child: child.clone(), relation });
            parent = child;
        }
        Ok(Some(Trail { rows_read: sizes[read], links }))
    }

    /// Where a reader of all of version `read` stands in version `now`; `None` if one did not come from the other.
    pub fn position(&self, read: &str, now: &str) -> Result<Option<Position>> {
        let end = |trail: Trail| trail.links.iter().fold(trail.start(), |at, link| link.carry(at));
        Ok(self.trail(read, now)?.map(end))
    }

    /// Whether rows of version `read` were [remade](Relation::Remade) on the way to version `now`.
    pub fn was_remade(&self, read: &str, now: &str) -> Result<bool> {
        let links = self.trail(read, now)?.map(|trail| trail.links).unwrap_or_default();
        Ok(links.iter().any(|link| link.relation == Some(Relation::Remade)))
    }

    /// The first version between `read` and `now` with rows or files that `read` lacks and the next version lost.
    pub fn missed_version(&self, read: &str, now: &str) -> Result<Option<VersionId>> {
        let Some(trail) = self.trail(read, now)?.filter(|trail| trail.links.len() > 1) else {
            return Ok(None);
        };
        let files = |id: &str| -> Result<HashSet<String>> {
            let version = self.store.version_record(id)?.filter(|version| version.shape == Shape::Files);
            Ok(version
                .into_iter()
                .flat_map(|version| version.contents.blobs)
                .map(|blob| blob.digest)
                .collect())
        };
        let (files_read, mut position) = (files(read)?, trail.start());
        for link in trail.links {
            if let (Position::After { rows, .. }, Some(Relation::SameFiles { removed })) =
                (position, &link.relation)
            {
                let loses_files = link.parent_rows == 0
                    && !(&files(&link.parent)? - &files(&link.child)?).is_subset(&files_read);
                if loses_files || removed.iter().any(|range| range.end > rows) {
                    return Ok(Some(link.parent));
                }
            }
            position = link.carry(position);
        }
        Ok(None)
    }

    /// Whether version `now` has just the rows and files of `read`, though it was built again.
    pub fn is_rebuild_of(&self, read: &str, now: &str) -> Result<bool> {
        let Some(Position::After { rows, some_removed: false }) = self.position(read, now)? else {
            return Ok(false);
        };
        let (Some(read), Some(now)) = (self.store.version_record(read)?, self.store.version_record(now)?)
        else {
            return Ok(false);
        };
        let digests =
            |version: &Version| version.blobs.iter().map(|blob| blob.digest.clone()).collect::<Vec<_>>();
        Ok(rows == now.rows() && digests(&read) == digests(&now))
    }

    /// The rows that `now` has beyond those of version `read`, if it still has all of those. They may be in
    /// another order, in wider types, and have more columns.
    pub fn added_by_value(&self, read: &str, now: &Version, limit: &Limit) -> Result<Option<Vec<Part>>> {
        let Some(old) = self.store.find_intact(read)? else { return Ok(None) };
        let (shared, others): (Vec<Column>, Vec<Column>) =
            now.schema.iter().cloned().partition(|column| old.schema.find(&column.name).is_some());
        let is_table = old.shape == Shape::Table && now.shape == Shape::Table;
        if !is_table || now.rows() < old.rows() || shared.len() < old.schema.len() {
            return Ok(None);
        }
        // After a `restore`, rows that look added are ones that the step has read in an earlier version.
        if self.position(&now.id, read)?.is_some() {
            return Ok(None);
        }
        let old_rows = self.converted(&old, &Schema::new(shared.clone())?, |_| Default::default())?;
        let query = rows_beyond(&shared, &others, &format!("({old_rows})"), &self.scan(&now.parts)?);
        match self.write_part(&mut self.session(limit)?, &query) {
            Ok(added) => Ok((added.rows == now.rows() - old.rows()).then(|| vec![added])),
            // An old value does not fit its column's new type, so its row is gone.
            Err(error) if error.kind == Kind::Step => limit.check().map(|()| None),
            Err(error) => Err(error),
        }
    }
}

impl Run<'_> {
    /// If a step's table holds only its latest batch, since it reads `@NEW` rows or goes on from saved state: the
    /// steps that accumulate those batches, and those in between.
    pub fn batch_takers(&self, index: usize) -> Result<Vec<usize>> {
        let step = &self.graph.steps()[index];
        let holds_batch = step.holds_increment()
            || (!step.accumulates() && self.context.has_saved_state(step, self.published)?);
        Ok(if holds_batch { self.graph.takers(index) } else { Vec::new() })
    }

    /// The error for such a step, if it would replace a batch that one of those has yet to read.
    pub fn untaken_batch(&self, step: usize) -> Result<Option<Error>> {
        Ok(untaken(self.graph, self.published, step, &self.batch_takers(step)?))
    }
}

fn untaken(graph: &Graph, published: &Snapshot, step: usize, takers: &[usize]) -> Option<Error> {
    let table = graph.steps()[step].name();
    published.live(table).filter(|entry| entry.rows > 0)?;
    let is_passed_on =
        |input: &Input| graph.producer(&input.table).is_some_and(|at| at == step || takers.contains(&at));
    let holds_increment = graph.steps()[step].holds_increment();
    let is_behind = |taker: &&Step| {
        // Saved state may be no cursor at all, and then a new reader would be stopped for nothing.
        let Some(build) = published_build(taker, published) else { return holds_increment };
        let is_current = |input: &&Input| !taker.produces(&input.table) && !matches!(input.at, At::Back(1..));
        taker.inputs.iter().filter(is_current).filter(|input| is_passed_on(input)).any(|input| {
            let now = published.live(&input.table).map(|entry| entry.version.as_str());
            build.recipe.version_read(&input.table).is_some_and(|read| Some(read) != now)
        })
    };
    let takers = || takers.iter().map(|&at| &graph.steps()[at]);
    let behind = takers().find(is_behind)?.name();
    let names = joined(takers().map(Step::name), " ");
    let holds = if holds_increment { "holds" } else { "has saved state, so it may hold" };
    let error =
        Error::step(format!("`{table}` {holds} only its latest rows, and `{behind}` has not read them"));
    Some(error.hint(format!(
        "first run `tablemill run {names} --only`; or give the rows up with `tablemill run {table} --on-rewrite skip`"
    )))
}

/// How the files of a table differ from those that a step has read.
pub(crate) struct FileChanges {
    /// The present files that the step has read, under these names or others.
    pub read: Vec<Blob>,
    pub some_edited: bool,
    /// Also true for a file that was renamed.
    pub some_removed: bool,
}

impl FileChanges {
    pub fn between(read: &[Blob], now: &[Blob]) -> Self {
        let digests: HashMap<_, _> = read.iter().map(|blob| (&blob.name, &blob.digest)).collect();
        let names: HashSet<_> = now.iter().map(|blob| &blob.name).collect();
        let mut removed: HashSet<_> =
            read.iter().filter(|blob| !names.contains(&blob.name)).map(|blob| &blob.digest).collect();
        let mut changes = Self { read: Vec::new(), some_edited: false, some_removed: !removed.is_empty() };
        for blob in now {
            match digests.get(&blob.name) {
                Some(digest) if **digest == blob.digest => changes.read.push(blob.clone()),
                Some(_) => changes.some_edited = true,
                None if removed.remove(&blob.digest) => changes.read.push(blob.clone()),
                None => {}
            }
        }
        changes
    }
}
