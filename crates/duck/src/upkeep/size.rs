//! Bounds a rewritten query by the size of the user's own.
//!
//! A `with` query is copied for each use, and a join of two growing sides becomes two joins. Nested, these
//! multiply, and planning the result would take far longer than a full build.

use serde_json::Value;

use super::{Obstacle, tree};

/// How many reads of tables, and how many nodes, a rewritten query may have.
#[derive(Clone, Copy)]
pub struct Budget {
    reads: usize,
    nodes: usize,
}

impl Budget {
    pub fn for_query(query: &Value) -> Self {
        Self { reads: 64 + 4 * reads(query), nodes: 50_000 + 4 * tree::nodes(query).count() }
    }

    /// Fails if that many `copies` of `part` are too much.
    pub fn allow(&self, part: &Value, copies: usize) -> Result<(), Obstacle> {
        if copies * reads(part) > self.reads || copies * tree::nodes(part).count() > self.nodes {
            return Err("the query for its added rows would be too large".into());
        }
        Ok(())
    }
}

fn reads(query: &Value) -> usize {
    tree::nodes(query).filter(|node| node["type"] == "BASE_TABLE").count()
}
