//! Serving HTTP to callers who may be slow, or send too much.

mod body;
mod listener;
mod slow_head;

use axum::http::HeaderMap;
use axum::http::header::AUTHORIZATION;

pub use self::body::{MOST_BODY_BYTES, read_body};
pub use self::listener::serve;

pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.trim().split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}
