//! Who may call the API: whoever has the token, from no web page but our own.

use axum::http::{HeaderMap, HeaderName, StatusCode, header};
use tablemill_engine::connect::mask::conceal;
use tablemill_model::{Error, Result};

const VARIABLE: &str = "TABLEMILL_TOKEN";
const SHORTEST: usize = 16;

/// A new one, unless the environment gives it.
pub fn token() -> Result<String> {
    let Ok(token) = std::env::var(VARIABLE) else { return new_token() };
    if token.len() < SHORTEST || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(Error::usage(format!("`{VARIABLE}` needs at least {SHORTEST} letters, digits or signs")));
    }
    conceal(&token);
    Ok(token)
}

pub fn new_token() -> Result<String> {
    crate::random_text(32).inspect(|token| conceal(token))
}

pub fn is_api(path: &str) -> bool {
    path.split('/').nth(1) == Some("api")
}

fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

/// Why the request is refused, if it is. A tunnel may change the port, so any is accepted in `Host`.
/// The web page's own files hold nothing of the project, and need no token.
pub fn refusal(headers: &HeaderMap, path: &str, tokens: &[String]) -> Option<(StatusCode, Error)> {
    let host = text(headers, header::HOST).unwrap_or_default();
    let name =
        host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(host, |(name, _)| name);
    // Another name means a page whose own domain has been pointed at this machine.
    if !["127.0.0.1", "localhost", "[::1]"].iter().any(|own| own.eq_ignore_ascii_case(name)) {
        return Some((StatusCode::FORBIDDEN, Error::usage("`Host` must be `127.0.0.1` or `localhost`")));
    }
    if text(headers, header::ORIGIN).is_some_and(|origin| origin.strip_prefix("http://") != Some(host)) {
        return Some((StatusCode::FORBIDDEN, Error::usage("pages from another origin cannot call this API")));
    }
    let given = text(headers, header::AUTHORIZATION).and_then(|value| value.split_once(' '));
    let given =
        given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map_or("", |(_, given)| given);
    // Hashes compare in constant time.
    let is_known =
        tokens.iter().any(|token| blake3::hash(given.as_bytes()) == blake3::hash(token.as_bytes()));
    (is_api(path) && !is_known).then(|| {
        let hint = "send `Authorization: Bearer TOKEN`, with the token from `serve.json` in the store";
        (StatusCode::UNAUTHORIZED, Error::usage("the token is missing or wrong").hint(hint))
    })
}
