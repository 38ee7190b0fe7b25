//! The web page's files. They are built from `web/` into the Python package, and read from there when asked for.

use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use tablemill_engine::Host;

/// Only the page's own files run or load. Plots come as `data:`, which has an origin of its own.
pub const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; font-src 'self'; \
    img-src 'self' data:; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

const MEDIA: [(&str, &str); 9] = [
    ("css", "text/css; charset=utf-8"),
    ("js", "text/javascript; charset=utf-8"),
    ("txt", "text/plain; charset=utf-8"),
    ("woff2", "font/woff2"),
    ("svg", "image/svg+xml"),
    ("png", "image/png"),
    ("jpeg", "image/jpeg"),
    ("jpg", "image/jpeg"),
    ("pdf", "application/pdf"),
];

pub fn media_type(name: &str) -> &'static str {
    let ending = name.rsplit('.').next();
    MEDIA
        .iter()
        .find(|(known, _)| Some(*known) == ending)
        .map_or("application/octet-stream", |(_, media)| media)
}

/// A file below `/assets`. Any other address is one of the page's own views.
pub fn file(host: &Host, path: &str) -> Option<Response> {
    let read = |name: &str| fs_err::read(host.package("tablemill")?.join("page").join(name)).ok();
    match path.strip_prefix("/assets/") {
        Some(name) if name.contains('/') => None,
        Some(name) => Some(([(header::CONTENT_TYPE, media_type(name))], read(name)?).into_response()),
        None => Some(match read("index.html") {
            Some(page) => Html(page).into_response(),
            None => (StatusCode::NOT_FOUND, Html(include_str!("no_page.html"))).into_response(),
        }),
    }
}
