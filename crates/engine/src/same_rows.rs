//! Whether a step that ran again gave the rows that its table already has.
//!
//! A cheap hash can show that rows differ. That they are the same is always confirmed exactly, and only
//! against files that are intact.

use tablemill_duck::relation;
use tablemill_model::ordering::RowOrder;
use tablemill_model::{Column, Contents, Limit, Part, Result, Shape, Version, VersionId};
use tablemill_store::digest_file;

use crate::context::Context;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Comparison {
    Same,
    /// The same rows, where their order counts and has changed.
    Reordered,
    Different,
}

/// New contents, to compare with stored versions.
pub(crate) struct Candidate<'a> {
    context: &'a Context<'a>,
    contents: &'a Contents,
    limit: &'a Limit,
    digest: Option<String>,
}

impl<'a> Candidate<'a> {
    pub fn new(context: &'a Context<'a>, contents: &'a Contents, limit: &'a Limit) -> Self {
        Self { context, contents, limit, digest: None }
    }

    pub fn compare(&mut self, known: &Version, order: &RowOrder) -> Result<Comparison> {
        let (context, new) = (self.context, self.contents);
        if !are_alike(known, new) || context.store.damage(known)?.is_some() {
            return Ok(Comparison::Different);
        }
        if new.shape != Shape::Table || new.rows() == 0 || self.has_same_bytes(&known.parts)? {
            return Ok(Comparison::Same);
        }
        if self.digest()? != context.store.row_digest(&known.id, &self.method(), || self.digest_of(known))? {
            return Ok(Comparison::Different);
        }
        let (a, b) = (context.scan(&known.parts)?, context.scan(&new.parts)?);
        let mut session = context.session(self.limit)?;
        if session.count(&relation::difference_in_place(&new.schema, &a, &b))? == 0 {
            return Ok(Comparison::Same);
        }
        if session.count(&relation::difference_in_any_order(&new.schema, &a, &b))? > 0 {
            return Ok(Comparison::Different);
        }
        let has_moved = match order {
            RowOrder::Undefined => false,
            RowOrder::Exact => true,
            RowOrder::SortedBy(names) => {
                let keys: Vec<Column> =
                    names.iter().filter_map(|name| new.schema.find(name)).cloned().collect();
                session.count(&relation::difference_in_place(&keys, &a, &b))? > 0
            }
        };
        Ok(if has_moved { Comparison::Reordered } else { Comparison::Same })
    }

    /// Takes the contents into the store, with their digest if it was needed.
    pub fn keep(self, extends: Option<VersionId>) -> Result<Version> {
        let version = self.context.store.keep(self.contents.clone(), extends)?;
        if let Some(digest) = &self.digest {
            self.context.store.row_digest(&version.id, &self.method(), || Ok(digest.clone()))?;
        }
        Ok(version)
    }

    /// The same query mostly writes the same bytes, and comparing those needs no decoding.
    fn has_same_bytes(&self, known: &[Part]) -> Result<bool> {
        let (store, new) = (&self.context.store, &self.contents.parts);
        if !known.iter().map(|part| part.bytes).eq(new.iter().map(|part| part.bytes)) {
            return Ok(false);
        }
        for (known, new) in known.iter().zip(new).filter(|(known, new)| known.path != new.path) {
            let paths = store.open_parts(&[known.clone(), new.clone()])?;
            if digest_file(&paths[0], self.limit)? != digest_file(&paths[1], self.limit)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn digest(&mut self) -> Result<String> {
        let digest = match self.digest.take() {
            Some(digest) => digest,
            None => self.digest_of(self.contents)?,
        };
        Ok(self.digest.insert(digest).clone())
    }

    fn digest_of(&self, contents: &Contents) -> Result<String> {
        let query = relation::row_digest(&contents.schema, &self.context.scan(&contents.parts)?);
        Ok(self.context.session(self.limit)?.text(&query)?)
    }

    /// DuckDB's hash function may change between its releases.
    fn method(&self) -> String {
        format!("{}/{}", self.context.packages.version("duckdb").unwrap_or_default(), relation::DIGEST_METHOD)
    }
}

impl Context<'_> {
    /// Takes `contents` into the store, unless one of `known` has the same rows already, in any order.
    pub fn keep_unless_known(
        &self,
        contents: Contents,
        extends: Option<VersionId>,
        known: &[Version],
    ) -> Result<Version> {
        let mut candidate = Candidate::new(self, &contents, self.limit());
        for version in known {
            if candidate.compare(version, &RowOrder::Undefined)? == Comparison::Same {
                self.store.discard(&contents);
                return Ok(version.clone());
            }
        }
        candidate.keep(extends)
    }
}

/// Whether two contents agree in all that is known without reading their rows.
pub(crate) fn are_alike(a: &Contents, b: &Contents) -> bool {
    let (a_blobs, b_blobs) = (a.blobs.iter(), b.blobs.iter());
    a.shape == b.shape
        && a.made_as == b.made_as
        && a.schema == b.schema
        && a.rows() == b.rows()
        && a_blobs.map(|blob| (&blob.name, &blob.digest)).eq(b_blobs.map(|blob| (&blob.name, &blob.digest)))
}
