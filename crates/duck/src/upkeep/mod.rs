//! Queries that bring a result up to date from the rows that its inputs gained.
//!
//! A query is cut into *stages*. Each `group by` becomes a [`Grouping`], whose totals are kept from one build
//! to the next. What is left is the last stage, which reads those totals like any table:
//!
//! ```text
//! select day, avg(amount) from raw.orders group by day order by day
//!
//! totals   select day, sum(amount), count(amount) from raw.orders group by day
//! result   select day, sum / count from totals order by day
//! ```
//!
//! A stage either takes added rows one by one ([`Stage::added`]), or reads no table that grew and is run again.
//! Whatever is not known to be safe is an [`Obstacle`], and so a full build.

mod added;
mod calls;
mod ctes;
mod grouping;
mod layout;
mod names;
mod scope;
mod size;
mod split;
mod tree;

use std::collections::BTreeSet;

use serde_json::Value;
use tablemill_model::TableName;
use tablemill_model::sql_text::{TokenKind, tokens};

pub use self::added::{added_view, earlier_view};
use self::calls::Calls;
pub use self::grouping::Grouping;
use self::layout::Layout;
use crate::{Failure, Session};

/// Why a query must be run in full. It ends the sentence "a full build, since …".
pub type Obstacle = String;

/// Tables, by the names that the query gives them.
pub type Tables = BTreeSet<TableName>;

pub struct Upkeep {
    /// Each after those whose totals it reads.
    pub groupings: Vec<Grouping>,
    pub result: Stage,
}

/// One query over inputs and totals.
pub struct Stage {
    tree: Value,
    /// The same, with each common table expression in the place of its name.
    flat: Value,
    pub reads: Tables,
    /// Why it cannot take added rows from any table, such as that a second run may give other rows.
    unsettled: Option<Obstacle>,
    /// Whether its outermost `select` gives totals, which add up over any parts of its rows.
    is_additive: bool,
}

/// Whether a build may have to keep totals beside its result. It is far cheaper than [`Upkeep::of`].
pub fn may_keep_totals(session: &mut Session, query: &str) -> bool {
    let mut shows_them = || {
        let tree = tree::parse(session, query).ok()?;
        let calls = Calls::in_query(session, &tree).ok()?;
        let mut inner = tree::nodes(&tree).skip(1).filter(|node| node["type"] == "SELECT_NODE");
        Some(!inner.any(|select| calls.groups(select)) && Layout::is_surely_in_result(&tree, &calls))
    };
    may_group(query) && shows_them() == Some(false)
}

fn may_group(query: &str) -> bool {
    let groups = |word: &str| word == "group" || grouping::combiner(word).is_some();
    tokens(query)
        .iter()
        .any(|token| token.kind != TokenKind::Literal && groups(&token.unquoted().to_lowercase()))
}

impl Upkeep {
    /// The query's tables must be defined in `session`, where this leaves a view for each grouping.
    pub fn of(session: &mut Session, query: &str) -> Result<Self, Obstacle> {
        let outline = session.outline(query).map_err(doubt)?;
        if let Some((name, _)) = outline.calls.first() {
            return Err(format!("it calls the table function `{name}`"));
        }
        if let Some(why) = outline.outside_influence() {
            return Err(why);
        }
        names::require_no_generated(query)?;
        // Stored totals would forget it.
        if tokens(query).iter().any(|token| token.is("collate")) && may_group(query) {
            return Err("it groups with `collate`".into());
        }
        // Only a `pivot` that finds its columns in the data has an outline and no tree.
        let mut tree = tree::parse(session, query).map_err(|_| "it uses `pivot`")?;
        let written_back = tree::render(session, &tree)?;
        if tree::parse(session, &written_back)? != tree {
            return Err("DuckDB cannot write it back exactly".into());
        }
        let calls = Calls::in_query(session, &tree)?;
        let mut groupings = split::split(session, &calls, &mut tree)?;
        let result = Stage::new(tree, &calls, false)?;
        let mut read = result.reads.clone();
        for position in (0..groupings.len()).rev() {
            match read.contains(&groupings[position].name) {
                true => read.extend(groupings[position].stage.reads.iter().cloned()),
                false => drop(groupings.remove(position)),
            }
        }
        if !groupings.is_empty() {
            let rewritten = result.whole(session)?;
            if session.describe(&rewritten).map_err(doubt)? != session.describe(query).map_err(doubt)? {
                return Err("its columns would have other names or types if made from totals".into());
            }
        }
        Ok(Self { groupings, result })
    }

    /// Fails unless the result can be brought up to date after `grown` gained rows.
    pub fn allows(&self, grown: &Tables) -> Result<(), Obstacle> {
        let mut moved = Tables::new();
        let groupings = self.groupings.iter().map(|grouping| (&grouping.stage, Some(&grouping.name)));
        for (stage, name) in groupings.chain([(&self.result, None)]) {
            let (table, reads_moved) =
                (stage.reads.intersection(grown).next(), !stage.reads.is_disjoint(&moved));
            if let Some(table) = table {
                added::rows(stage, grown)?;
                if reads_moved {
                    return Err(format!("it sets the rows of `{table}` against totals that change"));
                }
            }
            moved.extend(name.filter(|_| table.is_some() || reads_moved).cloned());
        }
        Ok(())
    }
}

impl Stage {
    fn new(tree: Value, calls: &Calls, is_additive: bool) -> Result<Self, Obstacle> {
        let flat = ctes::inlined(&tree)?;
        let mut unsettled = calls.unsettled(&flat);
        if unsettled.is_none() && ctes::has_dependent_with(&tree) {
            unsettled = Some("it has a `with` in a subquery that may refer to the query around it".into());
        }
        Ok(Self { reads: tree::tables(&flat), unsettled, tree, flat, is_additive })
    }

    /// The query for all of its rows.
    pub fn whole(&self, session: &mut Session) -> Result<String, Obstacle> {
        tree::render(session, &self.tree)
    }

    /// The query for the rows that it gains. It reads an [`added_view`] and an [`earlier_view`] of each of `grown`.
    pub fn added(&self, session: &mut Session, grown: &Tables) -> Result<String, Obstacle> {
        tree::render(session, &added::rows(self, grown)?)
    }

    /// Whether it gains rows, and loses none, when `grown` do.
    pub fn only_grows(&self, grown: &Tables) -> bool {
        added::rows(self, grown).is_ok()
    }
}

fn doubt(failure: Failure) -> Obstacle {
    format!("DuckDB cannot run it in parts ({})", failure.error.message)
}
