//! Names the cause of a failure in another system. Client libraries tell it only in their wording.

use serde::Serialize;
use tablemill_model::{Error, Kind};

use crate::{Connection, mask};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Settings,
    Package,
    Network,
    Certificate,
    Credentials,
    Permission,
    NotFound,
    Other,
}

/// The first that matches wins.
const SIGNS: [(Cause, &str); 7] = [
    (Cause::Settings, "is not set"),
    (Cause::Package, "modulenotfounderror|notinstallederror|package is missing"),
    (Cause::Certificate, "certificate"),
    (
        Cause::Credentials,
        "401 unauthorized|unauthorizederror|unauthenticated|authenticationfailed|authentication failed\
         |failed to authenticate|signaturedoesnotmatch|signature_does_not_match|invalidaccesskeyid|expiredtoken\
         |authorizationfailure|no password supplied|incorrect username or password|jwt token is invalid|invalid_grant",
    ),
    (
        Cause::Permission,
        "403 forbidden|forbidden|accessdenied|access denied|access_denied|permission denied|permission_denied\
         |insufficient privileges|read-only|must be owner",
    ),
    (
        Cause::Network,
        "connection refused|connection reset|dns error|could not translate host|no such host|timed out|timeout\
         |error sending request|connectionerror|network is unreachable|network_connection|503 service unavailable",
    ),
    (Cause::NotFound, "404 not found|nosuch|notfound|not found|does not exist|no such file"),
];

impl Cause {
    pub fn of(error: &Error) -> Cause {
        let message = error.message.to_lowercase();
        let matching = SIGNS.iter().find(|(_, signs)| signs.split('|').any(|sign| message.contains(sign)));
        match error.kind {
            Kind::Project | Kind::Usage => Cause::Settings,
            _ => matching.map_or(Cause::Other, |(cause, _)| *cause),
        }
    }

    pub fn words(self) -> &'static str {
        ["settings", "package", "network", "certificate", "credentials", "permission", "not found", "other"]
            [self as usize]
    }

    fn hint(self, connection: &str) -> Option<String> {
        let advice = match self {
            Cause::Network => "cannot reach its server; check the address, and that the server is up",
            Cause::Certificate => {
                "does not trust its server's certificate; `SSL_CERT_FILE` names those to trust"
            }
            Cause::Credentials => "was not let in; check its credentials, and that they have not expired",
            Cause::Permission => "lacks the permission for this; grant it to the user that it signs in as",
            Cause::NotFound => {
                "leads to something that does not exist; check the names of bucket, database and table"
            }
            Cause::Settings | Cause::Package | Cause::Other => return None,
        };
        Some(format!("connection `{connection}` {advice}"))
    }
}

impl Connection {
    /// The error, with advice for its cause and with no secret in it.
    pub fn explain(&self, error: Error) -> Error {
        let hint = Cause::of(&error).hint(&self.name).filter(|_| error.kind == Kind::System);
        mask::error(error.or_hint(hint))
    }
}

/// A library's error, with those that caused it: the last one is often the only one that says what happened.
pub(crate) fn outside(error: impl std::error::Error) -> Error {
    let mut message = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string) {
        if !message.contains(&cause) {
            message = format!("{message}: {cause}");
        }
    }
    Error::system(message.split_whitespace().collect::<Vec<_>>().join(" "))
}

pub(crate) fn install_hint(extra: &str) -> String {
    format!("install it with `pip install 'tablemill[{extra}]'`")
}
