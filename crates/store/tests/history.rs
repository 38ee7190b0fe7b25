//! The store against a model of it, on seeded random histories of commits, branches and collections.

use std::collections::BTreeMap;
use std::time::Duration;

use tablemill_model::{Contents, Limit, Result, Schema, TableName, Version};
use tablemill_store::{Collection, MAIN, Needs, NewBuild, NewCommit, Snapshot, Store};

/// Each table's versions, oldest first, and whether it is retired.
type Tables = BTreeMap<TableName, (Vec<Version>, bool)>;

fn assert_agrees(store: &Store, snapshot: &Snapshot, tables: &Tables) -> Result<()> {
    assert!(snapshot.entries.keys().eq(tables.keys()));
    for (entry, (versions, retired)) in snapshot.entries.values().zip(tables.values()) {
        let history = store.history(entry, u32::MAX)?;
        assert!(
            history
                .iter()
                .map(|version| &version.version)
                .eq(versions.iter().rev().map(|version| &version.id))
        );
        assert_eq!(entry.retired, *retired);
    }
    Ok(())
}

#[test]
fn any_history_reads_back_and_collection_spares_every_head() -> Result<()> {
    for seed in 0..12 {
        let (mut random, folder, limit) =
            (fastrand::Rng::with_seed(seed), tempfile::tempdir()?, Limit::default());
        let store = Store::open(folder.path(), None)?;
        let mut branches = vec![(MAIN.to_owned(), Tables::new())];
        let mut commits = Vec::new();
        for round in 0..40 {
            let turn = store.lock(&limit, || {})?;
            let scratch = store.scratch(&turn)?;
            let chosen = random.usize(..branches.len());
            if random.u8(..8) == 0 {
                let name = format!("branch{round}");
                store.create_branch(&turn, &name, &store.head(&branches[chosen].0)?.unwrap_or_default())?;
                branches.push((name, branches[chosen].1.clone()));
            }
            let (branch, tables) = &mut branches[chosen];
            let table = TableName::new(format!("t.{}", random.u8(..4)));
            let mut commit = NewCommit { branch, ..NewCommit::default() };
            let (versions, retired) = tables.entry(table.clone()).or_default();
            match (versions.last().cloned(), random.u8(..6)) {
                (Some(_), 0) => (commit.retire, *retired) = (vec![table], true),
                (base, action) => {
                    if base.is_none() || action > 1 {
                        let (base, path) = (base.filter(|_| action > 3), scratch.path(".parquet"));
                        std::fs::write(&path, "rows")?;
                        let parts = base
                            .iter()
                            .flat_map(|base| base.parts.clone())
                            .chain([scratch.part(&path, 1)?])
                            .collect();
                        let version = store
                            .keep(Contents::table(Schema::default(), parts), base.map(|base| base.id))?;
                        for (earlier, back) in versions.iter().rev().zip(1..) {
                            let grew = version.parts.starts_with(&earlier.parts);
                            assert_eq!(
                                store.rows_shared(&version.id, &earlier.id)?,
                                grew.then(|| version.rows() - back),
                                "seed {seed}"
                            );
                        }
                        versions.push(version);
                    }
                    let tables =
                        versions.last().map(|version| (table, version.id.clone())).into_iter().collect();
                    (commit.builds, *retired) = (vec![NewBuild { tables, ..NewBuild::default() }], false);
                }
            }
            commits.push((store.commit(&turn, &commit)?, tables.clone()));
            if random.u8(..10) == 0 {
                drop((scratch, turn));
                let needs = &|| Ok(Needs::default());
                store.collect(&Collection {
                    retention: Duration::ZERO,
                    dry_run: false,
                    limit: &limit,
                    note: &|_| {},
                    needs,
                })?;
            }
        }
        let reopened = Store::open(folder.path(), None)?;
        for (id, tables) in &commits {
            assert_agrees(&reopened, &reopened.snapshot_at(id)?, tables)?;
        }
        for (branch, tables) in &branches {
            assert_agrees(&reopened, &reopened.head(branch)?.unwrap_or_default(), tables)?;
            for version in tables.values().filter_map(|(versions, _)| versions.last()) {
                assert_eq!(reopened.version(&version.id)?, *version, "seed {seed}");
                assert!(version.paths().all(|path| reopened.path(path).exists()), "seed {seed}");
            }
        }
    }
    Ok(())
}
