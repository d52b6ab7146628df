//! A browser's cookies, and the CSRF token that is bound to them.

use axum::http::header::{COOKIE, SET_COOKIE};
use axum::http::{HeaderMap, HeaderValue};
use axum::response::Response;
use cookie::time::Duration;
use cookie::{Cookie, SameSite};

use crate::fields::AccountId;
use crate::people::new_secret;
use crate::tokens::TokenDigest;

const SIGN_IN: &str = "longarm";
pub const SSO: &str = "longarm_sso";

pub struct Cookies {
    https: bool,
    /// Every browser has one. It names a sign-in only once Longarm has replaced it at signing in.
    pub secret: String,
    pub is_new: bool,
    pub sso: Option<String>,
}

impl Cookies {
    pub fn of(headers: &HeaderMap, https: bool) -> Self {
        let value = |name| {
            let lines =
                headers.get_all(COOKIE).iter().map(|line| String::from_utf8_lossy(line.as_bytes()).into_owned());
            let mut all = lines.flat_map(Cookie::split_parse).flatten();
            all.find(|cookie| cookie.name() == full_name(name, https) && !cookie.value().is_empty())
                .map(|cookie| cookie.value().to_owned())
        };
        let (secret, sso) = (value(SIGN_IN), value(SSO));
        Self { https, is_new: secret.is_none(), secret: secret.or_else(|| new_secret().ok()).unwrap_or_default(), sso }
    }

    /// Bound to the account too, so that a form left open in one tab cannot act on the account chosen in another.
    pub fn csrf_token(&self, account: Option<AccountId>) -> String {
        TokenDigest::of(&format!("csrf {} {}", self.secret, account.map_or_else(uuid::Uuid::nil, |account| account.0)))
            .to_text()
    }

    pub fn introduce(&self, response: &mut Response) {
        let name = full_name(SIGN_IN, self.https) + "=";
        let is_set =
            response.headers().get_all(SET_COOKIE).iter().any(|line| line.as_bytes().starts_with(name.as_bytes()));
        if self.is_new && !is_set {
            self.sign_in(response, &self.secret);
        }
    }

    pub fn sign_in(&self, response: &mut Response, secret: &str) {
        self.set(response, SIGN_IN, secret, Duration::days(14));
    }

    pub fn set(&self, response: &mut Response, name: &str, value: &str, life: Duration) {
        let cookie = Cookie::build((full_name(name, self.https), value)).path("/").http_only(true).max_age(life);
        let cookie = cookie.same_site(SameSite::Lax).secure(self.https).to_string();
        if let Ok(cookie) = HeaderValue::try_from(cookie) {
            response.headers_mut().append(SET_COOKIE, cookie);
        }
    }
}

/// The prefix keeps sibling domains from planting the cookie.
fn full_name(name: &str, https: bool) -> String {
    if https { format!("__Host-{name}") } else { name.to_owned() }
}
