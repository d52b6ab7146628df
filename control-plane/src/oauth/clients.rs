//! Clients, which register themselves (RFC 7591) or are named by the URL of a metadata document.

use axum::Json;
use axum::body::Body;
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{RedirectUri, Refusal, small_body};
use crate::app::App;
use crate::error::{Error, Result};
use crate::fields::Name;
use crate::http::Visit;
use crate::limits::Knock;

const MOST_REDIRECTS: usize = 10;
/// Anyone can register, so past this the oldest that nobody has consented to make room.
const MOST_UNUSED: i64 = 10_000;

#[derive(Clone, sqlx::FromRow)]
pub struct Client {
    pub id: String,
    pub name: String,
    pub redirect_uris: Vec<String>,
}

#[derive(sqlx::FromRow)]
struct Stored {
    #[sqlx(flatten)]
    client: Client,
    used: bool,
    is_fresh: bool,
    is_recent: bool,
}

/// Other fields are ignored: real clients list grant types and ways to authenticate that they do not insist on.
#[derive(Deserialize)]
pub struct Metadata {
    pub client_id: Option<String>,
    client_name: Option<String>,
    #[serde(default)]
    pub redirect_uris: Vec<String>,
}

impl Metadata {
    pub fn into_client(self, id: String, most_redirects: usize) -> Result<Client, Refusal> {
        let refuse = |rule: String| Err(Refusal::new("invalid_redirect_uri", rule));
        if !(1..=most_redirects).contains(&self.redirect_uris.len()) {
            return refuse(format!("give 1 to {most_redirects} redirect_uris"));
        }
        if self.redirect_uris.iter().any(|uri| RedirectUri::parse(uri).is_none()) {
            return refuse("a redirect URI must be https, or http on loopback, with no fragment".to_owned());
        }
        let name =
            self.client_name.filter(|name| !name.trim().is_empty()).unwrap_or_else(|| "An unnamed client".to_owned());
        let name = Name::try_from(format!("{name:.60}"))
            .map_err(|rule| Refusal::new("invalid_client_metadata", format!("client_name {rule}")))?;
        Ok(Client { id, name: name.to_string(), redirect_uris: self.redirect_uris })
    }
}

pub async fn register(app: &App, body: Body) -> Result<(StatusCode, Json<Value>), Refusal> {
    app.strangers.count(Visit::current().address, Knock::OAuth)?;
    let metadata: Metadata = serde_json::from_slice(&small_body(body).await?).map_err(|_| {
        Refusal::new("invalid_client_metadata", "send a JSON object with client_name and redirect_uris")
    })?;
    let client = metadata.into_client(uuid::Uuid::new_v4().to_string(), MOST_REDIRECTS)?;
    sqlx::query(
        "WITH crowded_out AS (
             DELETE FROM oauth_clients
             WHERE NOT used AND expires_at <= (SELECT expires_at FROM oauth_clients WHERE NOT used ORDER BY 1 DESC OFFSET $4 LIMIT 1)
         )
         INSERT INTO oauth_clients (id, name, redirect_uris, expires_at) VALUES ($1, $2, $3, now() + interval '1 day')",
    )
    .bind(&client.id)
    .bind(&client.name)
    .bind(&client.redirect_uris)
    .bind(MOST_UNUSED - 1)
    .execute(&app.db.pool)
    .await?;
    let registered = json!({
        "client_id": client.id,
        "client_id_issued_at": chrono::Utc::now().timestamp(),
        "client_name": client.name,
        "redirect_uris": client.redirect_uris,
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": "none",
    });
    Ok((StatusCode::CREATED, Json(registered)))
}

pub fn is_document(client_id: &str) -> bool {
    client_id.starts_with("https://")
}

pub async fn find(app: &App, id: &str) -> Result<Client> {
    let documents = &app.site.client_documents;
    if let Some(pinned) = documents.pinned(id) {
        return Ok(pinned);
    }
    // Before the cache, so that a client which is taken off the list is refused at once.
    let url = is_document(id).then(|| documents.allowed.admit(id)).transpose()?;
    let stored = sqlx::query_as(
        "SELECT *, expires_at > now() AS is_fresh, expires_at > now() - interval '1 day' AS is_recent
         FROM oauth_clients WHERE id = $1",
    );
    let consented = match stored.bind(id).fetch_optional(&app.db.pool).await? {
        Some(Stored { client, is_fresh: true, .. }) => return Ok(client),
        expired => expired.filter(|stored| stored.used),
    };
    let url = url.ok_or_else(|| {
        Error::invalid("this client is not registered, or no longer. Remove the connector from it, and add it again.")
    })?;
    // Strangers can keep the fetcher busy, or get it blocked. A document that someone consented to outlasts both.
    let (client, keep_for) = match documents.fetch(url, consented.is_some()).await {
        Ok(fetched) => fetched,
        Err(failure) => return consented.filter(|stored| stored.is_recent).map(|stored| stored.client).ok_or(failure),
    };
    sqlx::query(
        "INSERT INTO oauth_clients (id, name, redirect_uris, expires_at) VALUES ($1, $2, $3, now() + $4)
         ON CONFLICT (id) DO UPDATE SET name = $2, redirect_uris = $3, expires_at = excluded.expires_at",
    )
    .bind(&client.id)
    .bind(&client.name)
    .bind(&client.redirect_uris)
    .bind(keep_for)
    .execute(&app.db.pool)
    .await?;
    Ok(client)
}

/// A registration outlives the grants made to it, so that its client can come back for another.
pub async fn keep(db: &mut sqlx::PgConnection, id: &str) -> Result<()> {
    let keep = sqlx::query(
        "UPDATE oauth_clients SET used = true, expires_at = CASE WHEN $2 THEN expires_at ELSE now() + interval '1 year' END
         WHERE id = $1 AND NOT (used AND $2)",
    );
    keep.bind(id).bind(is_document(id)).execute(db).await?;
    Ok(())
}
