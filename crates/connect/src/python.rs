//! Calls into `tablemill.connectors`, for the systems whose only good client is in Python.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tablemill_model::{Error, Result};

use crate::Services;
use crate::delivery::Found;
use crate::failure::install_hint;

pub(crate) struct Client<'a> {
    pub services: &'a dyn Services,
    /// Also the name of the extra that installs its library.
    pub module: &'static str,
    /// The first argument of each function: the table, and how to reach it.
    pub place: Value,
}

impl Client<'_> {
    pub fn call<T: DeserializeOwned>(&self, function: &str, mut arguments: Value) -> Result<T> {
        arguments["place"] = self.place.clone();
        let answer =
            self.services.call(&format!("tablemill.connectors.{}", self.module), function, arguments);
        Ok(serde_json::from_value(answer.map_err(|error| self.failed(error))?)?)
    }

    fn failed(&self, error: Error) -> Error {
        let is_missing =
            ["ModuleNotFoundError", "NotInstalledError"].iter().any(|name| error.message.starts_with(name));
        match error.kind {
            _ if is_missing => Error::system(&error.message).hint(install_hint(self.module)),
            tablemill_model::Kind::Step => {
                let message = error.message.split_whitespace().collect::<Vec<_>>().join(" ");
                Error::system(message).or_hint(error.hint.as_ref())
            }
            _ => error,
        }
    }

    pub fn inspect(&self) -> Result<Found> {
        #[derive(Deserialize)]
        struct Seen {
            mark: Option<String>,
            rows: Option<u64>,
            /// Whether someone else has written to the table since it got the mark.
            #[serde(default)]
            is_altered: bool,
        }
        Ok(match self.call("inspect", json!({}))? {
            None => Found::Absent,
            Some(Seen { mark: None, .. }) => Found::Foreign,
            Some(Seen { mark: Some(mark), rows, is_altered }) => {
                Found::Marked { mark: if is_altered { crate::mark::unsure(&mark) } else { mark }, rows }
            }
        })
    }
}
