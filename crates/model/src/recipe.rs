//! What a result depends on, and whether that has changed.
//!
//! A recipe maps facts to values: `var:region` to a digest, `input:raw.orders` to a version. Some are
//! *declared*, known before the step runs; others are *observed* while it runs. A step is fresh when
//! both kinds still have the values that its published result recorded.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::trigger::Marks;
use crate::{Step, TableName, Vars, VersionId, digest, revision};

/// The value of a fact about something that does not exist: an unset variable, a deleted file.
pub const ABSENT: &str = "absent";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Fact {
    /// A source's files.
    Data,
    /// The kind of step, and the [revision](crate::revision) of Tablemill's code for that kind.
    Revision,
    Code,
    /// The step's outputs, write strategy, input bindings or reading options.
    Options,
    /// The version that a step with a continuity gives itself. A new one starts its table over.
    Generation,
    /// A project file that the code imports.
    Module(String),
    /// A project file that `depends` matches, or that the code read.
    File(String),
    /// The names in a project folder that the code listed.
    Listing(String),
    /// An environment variable that the code read. Its value is a salted digest.
    Env(String),
    Var(String),
    /// The set of all variables, for code that walks through them.
    Vars,
    Package(String),
    Input(TableName),
    History(TableName, u32),
    Checks,
    /// A table that a check reads.
    Checked(TableName),
}

pub type Facts = BTreeMap<Fact, String>;

pub fn var_value(vars: &Vars, name: &str) -> String {
    vars.get(name).map_or_else(|| ABSENT.to_owned(), digest::of_value)
}

impl Fact {
    /// Whether the fact bears on accepting the result, and not on computing it.
    pub fn is_about_checks(&self) -> bool {
        matches!(self, Fact::Checks | Fact::Checked(_))
    }
}

impl From<Fact> for String {
    fn from(fact: Fact) -> String {
        match fact {
            Fact::Data => "data".into(),
            Fact::Revision => "revision".into(),
            Fact::Listing(path) => format!("listing:{path}"),
            Fact::Env(name) => format!("env:{name}"),
            Fact::Code => "code".into(),
            Fact::Options => "options".into(),
            Fact::Generation => "generation".into(),
            Fact::Module(path) => format!("module:{path}"),
            Fact::File(path) => format!("file:{path}"),
            Fact::Var(name) => format!("var:{name}"),
            Fact::Vars => "vars".into(),
            Fact::Package(name) => format!("package:{name}"),
            Fact::Input(table) => format!("input:{table}"),
            Fact::History(table, back) => format!("history:{back}:{table}"),
            Fact::Checks => "checks".into(),
            Fact::Checked(table) => format!("checked:{table}"),
        }
    }
}

impl TryFrom<String> for Fact {
    type Error = String;

    fn try_from(text: String) -> Result<Fact, String> {
        let (kind, subject) = text.split_once(':').unwrap_or((&text, ""));
        Ok(match kind {
            "data" => Fact::Data,
            "revision" => Fact::Revision,
            "listing" => Fact::Listing(subject.into()),
            "env" => Fact::Env(subject.into()),
            "code" => Fact::Code,
            "options" => Fact::Options,
            "generation" => Fact::Generation,
            "module" => Fact::Module(subject.into()),
            "file" => Fact::File(subject.into()),
            "var" => Fact::Var(subject.into()),
            "vars" => Fact::Vars,
            "package" => Fact::Package(subject.into()),
            "input" => Fact::Input(TableName::new(subject)),
            "history"
                if let Some((back, table)) = subject.split_once(':')
                    && let Ok(back) = back.parse() =>
            {
                Fact::History(TableName::new(table), back)
            }
            "checks" => Fact::Checks,
            "checked" => Fact::Checked(TableName::new(subject)),
            _ => return Err(format!("unknown fact `{text}`")),
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    pub declared: Facts,
    /// In the order first used: a later one may have been used only because of an earlier one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub observed: Vec<(Fact, String)>,
    /// The triggers that it has answered. They have no bearing on whether it is stale.
    #[serde(default, skip_serializing_if = "Marks::is_empty")]
    pub marks: Marks,
    /// What incremental SQL keeps for the next build. It has no bearing on staleness.
    #[serde(default, skip_serializing_if = "Totals::is_empty")]
    pub totals: Totals,
    /// Whether the step's tables held rows that could not be built again. Store format 2 did not record it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub accumulates: Option<bool>,
}

/// What a query's `group by` clauses came to, so that added rows can be added to it. Each is kept as a version,
/// under a digest of its SQL.
pub type Totals = BTreeMap<String, VersionId>;

impl Recipe {
    /// Whether it was built by the same kind of step as the one that declares `facts`.
    pub fn is_of_kind(&self, facts: &Facts) -> bool {
        match (self.declared.get(&Fact::Revision), facts.get(&Fact::Revision)) {
            (Some(then), Some(now)) => revision::kind(then) == revision::kind(now),
            // Store format 2 recorded no kind, but only sources had data.
            _ => self.declared.contains_key(&Fact::Data) == facts.contains_key(&Fact::Data),
        }
    }

    /// Whether the result was made from the same code and inputs as these facts describe.
    pub fn is_made_from(&self, declared: &Facts, observed: &[(Fact, String)]) -> bool {
        let counts = |(fact, _): &(&Fact, &String)| !fact.is_about_checks();
        self.declared.iter().filter(counts).eq(declared.iter().filter(counts))
            && self.observed.iter().collect::<BTreeSet<_>>() == observed.iter().collect()
    }

    /// The version of `table` that the result was made from.
    pub fn version_read(&self, table: &TableName) -> Option<&str> {
        let fact = Fact::Input(table.clone());
        let observed = || self.observed.iter().find(|(seen, _)| *seen == fact).map(|(_, value)| value);
        self.declared.get(&fact).or_else(observed).map(String::as_str)
    }

    /// Whether it was built from a table that `step` does not read.
    pub fn has_input_beside(&self, step: &Step) -> bool {
        let is_read = |table: &TableName| step.inputs.iter().any(|input| input.table == *table);
        self.declared.keys().any(|fact| matches!(fact, Fact::Input(table) if !is_read(table)))
    }

    /// The tables that the step asked for as it ran.
    pub fn late_inputs(&self) -> impl Iterator<Item = &TableName> {
        self.observed.iter().filter_map(|(fact, _)| match fact {
            Fact::Input(table) => Some(table),
            _ => None,
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    NeverBuilt,
    FullRefresh,
    /// It was asked to run, stale or not.
    Asked,
    Always(String),
    /// A data file of its table is lost or damaged.
    Damaged,
    /// One of its checks reads the clock, so passing once is not enough.
    ClockCheck,
    /// An input has a new version with the same rows.
    SameRows(TableName),
    Changed {
        fact: Fact,
        from: Option<String>,
        to: Option<String>,
    },
    /// In a plan: an input is itself stale, so its next version is not known.
    Upstream(TableName),
}

impl Reason {
    /// Whether the step would be given something that it has not seen, as opposed to new code.
    pub fn brings_new_data(&self) -> bool {
        match self {
            Reason::Changed { fact: Fact::Var(_) | Fact::Vars, from, to } => from.is_some() && to.is_some(),
            Reason::Changed { fact: Fact::Input(_) | Fact::History(..), to, .. } => to.is_some(),
            Reason::Changed { fact, .. } => *fact == Fact::Data,
            Reason::ClockCheck | Reason::SameRows(_) => false,
            _ => true,
        }
    }

    /// Whether the published result is from an earlier revision of the same kind of step.
    pub fn is_an_upgrade(&self) -> bool {
        matches!(self, Reason::Changed { fact: Fact::Revision, .. })
    }

    /// Whether an edit to the step can be all that is behind it, as when its code names another table.
    pub fn may_be_an_edit(&self) -> bool {
        match self {
            Reason::NeverBuilt | Reason::Changed { from: None, .. } | Reason::Changed { to: None, .. } => {
                true
            }
            _ => !self.brings_new_data(),
        }
    }

    /// Whether the step's code or inputs are not those of its published build.
    pub fn is_a_change(&self) -> bool {
        matches!(self, Reason::Changed { .. } | Reason::NeverBuilt) && !self.is_about_checks()
    }

    fn is_about_checks(&self) -> bool {
        matches!(self, Reason::Changed { fact, .. } if fact.is_about_checks())
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (fact, from, to) = match self {
            Reason::NeverBuilt => return f.write_str("never built"),
            Reason::FullRefresh => return f.write_str("full refresh"),
            Reason::Asked => return f.write_str("asked for by name"),
            Reason::Damaged => return f.write_str("a data file is lost or damaged"),
            Reason::ClockCheck => return f.write_str("a check reads the clock"),
            Reason::SameRows(table) => {
                return write!(f, "input `{table}` was built again, with the same rows");
            }
            Reason::Always(why) => return write!(f, "runs every time: {why}"),
            Reason::Upstream(table) => return write!(f, "input `{table}` is stale"),
            Reason::Changed { fact, from, to } => (fact, from, to),
        };
        let verb = match (from, to) {
            (None, _) => "added",
            (_, None) => "removed",
            _ => "changed",
        };
        match (fact, from, to) {
            (Fact::Data, ..) => f.write_str("files changed"),
            (Fact::Revision, ..) => f.write_str("built by an earlier Tablemill"),
            (Fact::Listing(path), ..) => write!(f, "the files in `{path}` changed"),
            (Fact::Env(name), ..) => write!(f, "environment variable `{name}` {verb}"),
            (Fact::Code, ..) => f.write_str("code changed"),
            (Fact::Options, ..) => f.write_str("options changed"),
            (Fact::Generation, ..) => f.write_str("semantic version changed"),
            (Fact::Checks, ..) => f.write_str("checks changed"),
            (Fact::Vars, ..) => f.write_str("variables changed"),
            (Fact::Module(path) | Fact::File(path), ..) => write!(f, "file `{path}` {verb}"),
            (Fact::Var(name), ..) => write!(f, "variable `{name}` {verb}"),
            (Fact::Package(name), Some(from), Some(to)) => {
                write!(f, "package `{name}` changed from {from} to {to}")
            }
            (Fact::Package(name), ..) => write!(f, "package `{name}` {verb}"),
            (Fact::Input(table), ..) => write!(f, "input `{table}` {verb}"),
            (Fact::History(table, back), ..) => write!(f, "input `{table}@HEAD~{back}` {verb}"),
            (Fact::Checked(table), ..) => write!(f, "checked table `{table}` {verb}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Fresh,
    /// The rows stand; they are checked again and the new recipe is recorded.
    Recheck(Vec<Reason>),
    Run(Vec<Reason>),
}

impl Verdict {
    /// Whether anything has changed since the published build.
    pub fn is_stale(&self) -> bool {
        self.reasons().iter().any(|reason| *reason != Reason::ClockCheck)
    }

    pub fn reasons(&self) -> &[Reason] {
        match self {
            Verdict::Fresh => &[],
            Verdict::Recheck(reasons) | Verdict::Run(reasons) => reasons,
        }
    }
}

/// Decides what `step` needs, given its facts now and the recipe of its published result.
///
/// `current` gives the present value of an observed fact. It may have to build a table to know, so it
/// is asked only while the answer matters, and in the order that the step itself asked.
pub fn judge<E>(
    step: &Step,
    declared: &Facts,
    published: Option<&Recipe>,
    mut current: impl FnMut(&Fact) -> Result<String, E>,
) -> Result<Verdict, E> {
    if matches!(step.body, crate::Body::Saved) {
        return Ok(Verdict::Fresh);
    }
    let Some(published) = published else { return Ok(Verdict::Run(vec![Reason::NeverBuilt])) };
    let mut reasons: Vec<Reason> = step.always.iter().cloned().map(Reason::Always).collect();
    let facts: BTreeSet<&Fact> = declared.keys().chain(published.declared.keys()).collect();
    for fact in facts {
        let (from, to) = (published.declared.get(fact), declared.get(fact));
        if from != to {
            reasons.push(Reason::Changed { fact: fact.clone(), from: from.cloned(), to: to.cloned() });
        }
    }
    // A query's text holds its variables, so it changes with them.
    let changed = |reason: &Reason| match reason {
        Reason::Changed { fact, from: Some(_), to: Some(_) } => Some(fact.clone()),
        _ => None,
    };
    if step.language() == "sql" && reasons.iter().any(|reason| matches!(changed(reason), Some(Fact::Var(_))))
    {
        reasons.retain(|reason| changed(reason) != Some(Fact::Code));
    }
    // Digests of code do not compare between revisions, and a step of another kind is plainly other code.
    let is_about = |reason: &Reason, about| matches!(reason, Reason::Changed { fact, .. } if *fact == about);
    if reasons.iter().any(|reason| is_about(reason, Fact::Revision)) {
        let redundant = if published.is_of_kind(declared) { Fact::Code } else { Fact::Revision };
        reasons.retain(|reason| !is_about(reason, redundant.clone()));
    }
    // Running an append again on the same data would double its rows.
    let must_run = |reasons: &[Reason]| {
        reasons
            .iter()
            .any(|reason| !reason.is_about_checks() && (reason.brings_new_data() || !step.adds_to_itself()))
    };
    for (fact, from) in &published.observed {
        if must_run(&reasons) {
            break;
        }
        let to = current(fact)?;
        if *from != to {
            reasons.push(Reason::Changed { fact: fact.clone(), from: Some(from.clone()), to: Some(to) });
        }
    }
    Ok(match must_run(&reasons) {
        true => Verdict::Run(reasons),
        false if reasons.is_empty() => Verdict::Fresh,
        false => Verdict::Recheck(reasons),
    })
}
