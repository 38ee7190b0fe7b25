//! Tables in other systems: where they are, as sources and as targets of deliveries.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::options::Settings;
use crate::text::nearest_or_all;
use crate::{Error, Format, Location, ReadOptions, Result};

/// How an external table is kept, where its connection allows more than one way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Layout {
    Delta,
    Iceberg,
    #[serde(untagged)]
    Files(Format),
}

impl Layout {
    const NAMES: [&str; 9] = ["avro", "csv", "tsv", "json", "jsonl", "parquet", "xlsx", "delta", "iceberg"];
}

/// What a connection is asked for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Address {
    /// Relative to the connection's `url`.
    Path(String),
    /// As SQL would name it: `mart.daily`, `mart."Daily Sales"`.
    Table(String),
    Query(String),
}

impl Address {
    pub fn text(&self) -> &str {
        let (Address::Path(text) | Address::Table(text) | Address::Query(text)) = self;
        text
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Locator {
    pub connection: String,
    #[serde(flatten)]
    pub address: Address,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub format: Option<Layout>,
    /// Where a catalog keeps the files of a table that it does not have yet.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub location: Option<String>,
}

impl Locator {
    /// Reads `connection`, `format`, `location`, and whichever of `path`, `table` and `query` is given.
    pub fn read(settings: &Settings) -> Result<Self> {
        let mut addresses = [
            settings.get("path", "\"exports/daily.parquet\"")?.map(Address::Path),
            settings.get("table", "\"mart.daily\"")?.map(Address::Table),
            settings.get("query", "\"select id from accounts\"")?.map(Address::Query),
        ]
        .into_iter()
        .flatten();
        let mistake = |message: &str| Error::project(message).at(&settings.location("connection"));
        let connection = settings.get("connection", "\"lake\"")?;
        let connection = connection.ok_or_else(|| mistake("an external table needs a `connection`"))?;
        let (Some(address), None) = (addresses.next(), addresses.next()) else {
            return Err(mistake("an external table needs one `path`, `table` or `query`, and no more"));
        };
        Ok(Self {
            connection,
            address,
            format: settings.choice("format", &Layout::NAMES)?,
            location: settings.get("location", "\"s3://lake/daily\"")?,
        })
    }
}

impl fmt::Display for Locator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.address {
            Address::Path(name) | Address::Table(name) => write!(f, "{}:{name}", self.connection),
            Address::Query(_) => write!(f, "{}:(query)", self.connection),
        }
    }
}

/// A source that is read through a connection.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct External {
    pub locator: Locator,
    /// The column whose highest value so far says which rows to fetch.
    pub cursor: Option<String>,
    pub options: ReadOptions,
}

/// Receives each published version of a table.
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    /// Its path may hold placeholders.
    pub locator: Locator,
    /// Whether it may replace a table that Tablemill did not create.
    pub overwrite: bool,
    pub origin: Location,
}

/// What placeholders stand for. All deliveries of one commit share it.
pub struct Occasion<'a> {
    pub time: jiff::Timestamp,
    pub run: &'a str,
}

const PLACEHOLDERS: [&str; 5] = ["TRIGGERED_ON", "DATE", "EXEC_PLAN_TS", "EXEC_PLAN_ID", "TRX_ID"];

impl Occasion<'_> {
    fn value(&self, name: &str) -> Result<String> {
        let time = |pattern: &str| self.time.strftime(pattern).to_string();
        Ok(match name {
            "TRIGGERED_ON" => time("%Y%m%dT%H%M%S%.3fZ"),
            "DATE" => time("%F"),
            "EXEC_PLAN_TS" if self.time.subsec_millisecond() == 0 => time("%FT%T+00:00"),
            "EXEC_PLAN_TS" => time("%FT%T%.3f000+00:00"),
            "EXEC_PLAN_ID" | "TRX_ID" => self.run.to_owned(),
            _ => {
                let error = Error::project(format!("unknown placeholder `${{{name}}}`"));
                return Err(error.hint(nearest_or_all(name, PLACEHOLDERS)));
            }
        })
    }

    fn fill(&self, template: &str) -> Result<String> {
        let mut pieces = template.split("${");
        let mut filled = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let unclosed = || Error::project(format!("`{template}` has a `${{` that is not closed"));
            let (name, rest) = piece.split_once('}').ok_or_else(unclosed)?;
            filled += &(self.value(name)? + rest);
        }
        Ok(filled)
    }
}

impl Target {
    const KEYS: [&str; 6] = ["connection", "path", "table", "format", "location", "overwrite"];

    /// Reads one entry of `deliver`.
    pub fn read(entry: &Value, origin: &Location) -> Result<Self> {
        let entry = entry.as_object().ok_or_else(|| {
            Error::project(format!("invalid target in `deliver`: {entry}"))
                .hint("write it like `deliver = [{ connection = \"lake\", path = \"daily.parquet\" }]`")
                .at(origin)
        })?;
        let locate = |_: &str| origin.clone();
        let settings = Settings::new(entry, &Self::KEYS, &locate)?;
        let target = Self {
            locator: Locator::read(&settings)?,
            overwrite: settings.get("overwrite", "true")?.unwrap_or_default(),
            origin: origin.clone(),
        };
        target.place(&Occasion { time: jiff::Timestamp::UNIX_EPOCH, run: "" }).map(|_| target)
    }

    /// The locator, with its placeholders filled in.
    pub fn place(&self, occasion: &Occasion) -> Result<Locator> {
        let address = match &self.locator.address {
            Address::Path(path) => {
                Address::Path(occasion.fill(path).map_err(|error| error.at(&self.origin))?)
            }
            Address::Table(name) if name.contains("${") => {
                return Err(
                    Error::project("placeholders work in a `path`, not in a `table`").at(&self.origin)
                );
            }
            other => other.clone(),
        };
        Ok(Locator { address, ..self.locator.clone() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn placeholders_are_filled_wherever_they_stand() {
        let occasion = Occasion { time: "2026-03-09T14:05:07.250999Z".parse().unwrap(), run: "r1" };
        let filled = occasion.fill("${DATE}/$a_${TRIGGERED_ON}${TRX_ID} ${EXEC_PLAN_TS}}").unwrap();
        assert_eq!(filled, "2026-03-09/$a_20260309T140507.250Zr1 2026-03-09T14:05:07.250000+00:00}");
        assert_eq!(occasion.fill("${DAET}").unwrap_err().hint.as_deref(), Some("did you mean `DATE`?"));
        assert!(occasion.fill("${DATE").is_err());
    }
}
