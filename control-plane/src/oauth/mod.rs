//! An OAuth 2.1 authorization server for `/mcp`, on the same origin. All its state is in Postgres.

mod allowed_documents;
pub mod authorization;
mod clients;
pub mod documents;
mod redirect;
mod refusal;
mod token;

use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::header::{ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_ORIGIN, CACHE_CONTROL};
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::map_response;
use axum::response::Response;
use axum::routing::{MethodRouter, get, post};
use axum::{Json, Router};
use bytes::Bytes;
use serde_json::json;
use url::Url;

pub use self::redirect::RedirectUri;
use self::refusal::Refusal;
use crate::app::App;
use crate::error::{Code, Result};
use crate::http::{Sender, read_body};
use crate::tokens::Scope;

/// What a client may ask for. All are named in the first challenge, since clients do not step up reliably.
pub const SCOPES: [Scope; 3] = [Scope::ServersRead, Scope::ServersExec, Scope::ServersCli];
const MOST_BODY_BYTES: usize = 16 << 10;

/// With no last slash: clients compare it byte for byte.
pub fn issuer(app: &App) -> String {
    app.public_url.origin().ascii_serialization()
}

pub fn resource(app: &App) -> String {
    format!("{}/mcp", issuer(app))
}

/// There is one resource, so a request that names none means it.
fn is_our_resource(app: &App, named: &str) -> bool {
    Url::parse(named)
        .is_ok_and(|url| [resource(app), issuer(app)].iter().any(|ours| ours == url.as_str().trim_end_matches('/')))
}

fn scope_text(scopes: &[Scope]) -> String {
    scopes.iter().map(Scope::to_string).collect::<Vec<_>>().join(" ")
}

/// The `WWW-Authenticate` header with which `/mcp` starts a client's sign-in.
pub fn challenge(app: &App, token_was_sent: bool) -> String {
    let (issuer, error) = (issuer(app), if token_was_sent { ", error=\"invalid_token\"" } else { "" });
    format!(
        "Bearer resource_metadata=\"{issuer}/.well-known/oauth-protected-resource/mcp\", scope=\"{}\"{error}",
        scope_text(&SCOPES)
    )
}

pub fn routes(app: Arc<App>) -> Router {
    let issuer = issuer(&app);
    let protected = Json(json!({
        "resource": resource(&app),
        "resource_name": app.site.product_name,
        "authorization_servers": [issuer],
        "scopes_supported": SCOPES,
        "bearer_methods_supported": ["header"],
    }));
    let scopes: Vec<_> = SCOPES.iter().map(Scope::to_string).chain(["offline_access".to_owned()]).collect();
    let server = Json(json!({
        "issuer": issuer,
        "authorization_endpoint": format!("{issuer}/oauth/authorize"),
        "token_endpoint": format!("{issuer}/oauth/token"),
        "registration_endpoint": format!("{issuer}/oauth/register"),
        "revocation_endpoint": format!("{issuer}/oauth/revoke"),
        "scopes_supported": scopes,
        "response_types_supported": ["code"],
        "response_modes_supported": ["query"],
        "grant_types_supported": ["authorization_code", "refresh_token"],
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": ["none"],
        "revocation_endpoint_auth_methods_supported": ["none"],
        "client_id_metadata_document_supported": true,
        "authorization_response_iss_parameter_supported": true,
    }));
    let register = async |State(app): State<Arc<App>>, body| in_time(clients::register(&app, body)).await;
    let routes: [(_, MethodRouter<Arc<App>>); 6] = [
        ("/.well-known/oauth-protected-resource", get(protected.clone())),
        ("/.well-known/oauth-protected-resource/mcp", get(protected)),
        ("/.well-known/oauth-authorization-server", get(server)),
        ("/oauth/register", post(register)),
        ("/oauth/token", post(async |State(app), body| in_time(token::exchange(app, body)).await)),
        ("/oauth/revoke", post(async |State(app), body| in_time(token::revoke(app, body)).await)),
    ];
    let router = routes
        .into_iter()
        .fold(Router::new(), |router, (path, route)| router.route(path, route.options(StatusCode::NO_CONTENT)));
    router.layer(map_response(open_to_pages)).with_state(app)
}

/// None of these reads a cookie, so any page may call them.
async fn open_to_pages(mut response: Response) -> Response {
    for (name, value) in
        [(ACCESS_CONTROL_ALLOW_ORIGIN, "*"), (ACCESS_CONTROL_ALLOW_HEADERS, "*"), (CACHE_CONTROL, "no-store")]
    {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

/// Clients give up after 10 s.
async fn in_time<T>(work: impl Future<Output = Result<T, Refusal>>) -> Result<T, Refusal> {
    tokio::time::timeout(std::time::Duration::from_secs(8), work)
        .await
        .map_err(crate::error::Error::database_unavailable)?
}

async fn small_body(body: Body) -> Result<Bytes> {
    struct Stranger;
    impl Sender for Stranger {
        fn make_room(&self, bytes: usize) -> Result<()> {
            (bytes <= MOST_BODY_BYTES)
                .then_some(())
                .ok_or_else(|| Code::TooLarge.with("the body may have 16 KiB at most"))
        }
    }
    read_body(body, &Stranger).await
}

/// The fields of a query or a form. One with no value counts as absent.
pub struct Parameters(Vec<(String, String)>);

impl Parameters {
    pub fn parse(encoded: &[u8]) -> Self {
        Self(form_urlencoded::parse(encoded).into_owned().filter(|(_, value)| !value.is_empty()).collect())
    }

    fn all<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |(field, _)| field == name).map(|(_, value)| value.as_str())
    }

    fn optional(&self, name: &str) -> Result<Option<&str>, Refusal> {
        match self.all(name).collect::<Vec<_>>()[..] {
            [] => Ok(None),
            [value] if value.len() <= 4096 && !value.contains('\0') => Ok(Some(value)),
            _ => Err(Refusal::new("invalid_request", format!("{name} is repeated, malformed or over 4096 bytes"))),
        }
    }

    fn required(&self, name: &str) -> Result<&str, Refusal> {
        self.optional(name)?.ok_or_else(|| Refusal::new("invalid_request", format!("{name} is missing")))
    }

    fn check_resource(&self, app: &App) -> Result<(), Refusal> {
        let is_ours = self.all("resource").all(|named| is_our_resource(app, named));
        is_ours
            .then_some(())
            .ok_or_else(|| Refusal::new("invalid_target", format!("the only resource here is {}", resource(app))))
    }
}

pub async fn drop_expired(app: &App) -> Result<()> {
    for batch in [
        "DELETE FROM oauth_requests WHERE expires_at < now()",
        // A document that someone consented to is remembered past its time: see `clients::find`.
        "DELETE FROM oauth_clients WHERE expires_at < now() - used::int * interval '1 year'",
        "DELETE FROM oauth_credentials WHERE digest IN
             (SELECT digest FROM oauth_credentials WHERE expires_at < now() - interval '1 day' LIMIT 10000)",
    ] {
        while sqlx::query(batch).execute(&app.db.pool).await?.rows_affected() >= 10_000 {}
    }
    Ok(())
}
