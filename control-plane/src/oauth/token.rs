//! The token and revocation endpoints.

use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use axum::Json;
use axum::body::Body;
use serde_json::{Value, json};
use sqlx::PgConnection;

use super::{Parameters, RedirectUri, Refusal, clients, scope_text, small_body};
use crate::actor::{Acting, Actor};
use crate::app::App;
use crate::error::{Code, Result};
use crate::fields::{AccountId, TokenId};
use crate::http::Visit;
use crate::limits::{Knock, Limit};
use crate::tokens::{IssuedToken, Marker, Scope, TokenDigest};

const ACCESS_SECONDS: i32 = 3600;
const REFRESH_DAYS: i32 = 90;
const REFRESHES_PER_MINUTE: usize = 30;

/// A presented secret, with the grant that it stands for.
#[derive(sqlx::FromRow)]
struct Credential {
    token_id: TokenId,
    account_id: AccountId,
    name: String,
    scopes: Vec<Scope>,
    client_id: String,
    redirect_uri: Option<String>,
    challenge: Option<String>,
    is_used: bool,
    /// A client's processes share a refresh token, and retry when a reply is lost.
    is_in_grace: bool,
    is_alive: bool,
    is_paused: bool,
}

impl Credential {
    async fn lock(db: &mut PgConnection, digest: TokenDigest) -> Result<Option<Self>> {
        let credential = sqlx::query_as(
            "SELECT c.token_id, t.account_id, t.name, t.scopes, c.client_id, c.redirect_uri, c.challenge,
                 c.used_at IS NOT NULL AS is_used, coalesce(c.used_at > now() - interval '2 minutes', false) AS is_in_grace,
                 c.expires_at > now() AND t.expires_at > now() AND t.revoked_at IS NULL AS is_alive,
                 (SELECT suspended OR stopped FROM accounts WHERE id = t.account_id) AS is_paused
             FROM oauth_credentials c JOIN tokens t ON t.id = c.token_id WHERE c.digest = $1 FOR NO KEY UPDATE",
        );
        Ok(credential.bind(digest).fetch_optional(db).await?)
    }

    async fn revoke(&self, app: Arc<App>, cause: &str) -> Result<()> {
        let by = Acting { app, visit: Visit::current(), actor: Actor::Token { id: self.token_id, servers: None } };
        let mut change = by.change(Some(self.account_id)).await?;
        let revoked = sqlx::query("UPDATE tokens SET revoked_at = now() WHERE id = $1 AND revoked_at IS NULL")
            .bind(self.token_id);
        if revoked.execute(change.db()).await?.rows_affected() > 0 {
            change.commit("token.revoked", self.token_id.0, &format!("{}: {cause}", self.name)).await?;
        }
        Ok(())
    }

    fn check_code(&self, form: &Parameters) -> Result<(), Refusal> {
        let verifier = form.required("code_verifier")?;
        let challenge = data_encoding::BASE64URL_NOPAD.encode(digest(&SHA256, verifier.as_bytes()).as_ref());
        if !(43..=128).contains(&verifier.len()) || self.challenge != Some(challenge) {
            return Err(invalid_grant("code_verifier does not match"));
        }
        let normal = |uri: &str| RedirectUri::parse(uri).map(|uri| uri.with([]));
        if form
            .optional("redirect_uri")?
            .is_some_and(|uri| normal(uri) != self.redirect_uri.as_deref().and_then(normal))
        {
            return Err(invalid_grant("redirect_uri differs from the one that was authorized"));
        }
        Ok(())
    }
}

fn invalid_grant(cause: &str) -> Refusal {
    Refusal::new("invalid_grant", cause)
}

/// A retry gets the family's one unspent refresh token, whichever key made it. So a thief cannot split off a family of
/// their own, and a late process does not overwrite its client's store with a spent token.
async fn newest_successor(app: &App, db: &mut PgConnection, spent: &str) -> Result<IssuedToken, Refusal> {
    let mut spent = spent.to_owned();
    'family: loop {
        for key in app.keys.fingerprint.all().iter() {
            let next = IssuedToken::following(Marker::Refresh, key, &spent);
            match Credential::lock(db, next.digest()).await? {
                Some(stored) if stored.is_used => {
                    next.reveal().clone_into(&mut spent);
                    continue 'family;
                }
                Some(_) => return Ok(next),
                None => {}
            }
        }
        return Err(invalid_grant("it has been used"));
    }
}

pub async fn exchange(app: Arc<App>, body: Body) -> Result<Json<Value>, Refusal> {
    let form = Parameters::parse(&small_body(body).await?);
    let (marker, secret) = match form.required("grant_type")? {
        "authorization_code" => (Marker::Code, form.required("code")?),
        "refresh_token" => (Marker::Refresh, form.required("refresh_token")?),
        _ => {
            return Err(Refusal::new(
                "unsupported_grant_type",
                "grant_type must be authorization_code or refresh_token",
            ));
        }
    };
    let (client_id, address) = (form.required("client_id")?, Visit::current().address);
    form.check_resource(&app)?;
    // Hosted clients share addresses, and only `invalid_grant` makes one sign in again, so a throttled address is
    // slowed and still answered.
    let unknown = || {
        app.strangers.count(address, Knock::BadCredential).ok();
        invalid_grant("it is unknown, or has expired")
    };
    let (_, presented) = TokenDigest::of_presented(secret, &[marker]).ok_or_else(unknown)?;

    let turn = app.strangers.turn(address).await?;
    let mut db = app.db.pool.begin().await?;
    let credential = Credential::lock(&mut db, presented).await?.ok_or_else(unknown)?;
    drop(turn);
    if credential.client_id != client_id {
        return Err(invalid_grant("it was issued to another client"));
    }
    // Before the check for a replay, so that someone who only saw a code cannot end the grant with it.
    if marker == Marker::Code {
        credential.check_code(&form)?;
    }
    if credential.is_used && !(marker == Marker::Refresh && credential.is_in_grace) {
        db.rollback().await?;
        credential.revoke(app, "a code or refresh token was used twice, so someone else may have it").await?;
        return Err(invalid_grant("it has been used; the grant is revoked"));
    }
    if !credential.is_alive {
        return Err(invalid_grant("it has expired, or was revoked"));
    }
    if credential.is_paused {
        return Err(Code::Unavailable.with("the account is suspended or stopped").into());
    }
    let refresh = match credential.is_used {
        true => newest_successor(&app, &mut db, secret).await?,
        false => IssuedToken::following(Marker::Refresh, &app.keys.fingerprint.first(), secret),
    };
    let access = IssuedToken::generate(Marker::Access)?;
    sqlx::query(
        "WITH spent AS (UPDATE oauth_credentials SET used_at = now() WHERE digest = $1 AND used_at IS NULL),
             renewed AS (UPDATE tokens SET expires_at = now() + make_interval(days => $7) WHERE id = $2)
         INSERT INTO oauth_credentials (digest, token_id, kind, client_id, expires_at)
         VALUES ($4, $2, 'access', $3, now() + make_interval(secs => $6)), ($5, $2, 'refresh', $3, now() + make_interval(days => $7))
         ON CONFLICT DO NOTHING",
    )
    .bind(presented)
    .bind(credential.token_id)
    .bind(client_id)
    .bind(access.digest())
    .bind(refresh.digest())
    .bind(ACCESS_SECONDS)
    .bind(REFRESH_DAYS)
    .execute(&mut *db)
    .await?;
    clients::keep(&mut db, client_id).await?;
    app.limiter.take_by_name(&credential.token_id.to_string(), Limit::Refreshes, REFRESHES_PER_MINUTE).await?;
    db.commit().await?;
    Ok(Json(json!({
        "access_token": access,
        "token_type": "Bearer",
        "expires_in": ACCESS_SECONDS,
        "refresh_token": refresh,
        "scope": scope_text(&credential.scopes),
    })))
}

/// Either token ends the whole grant. An unknown one is no error (RFC 7009).
pub async fn revoke(app: Arc<App>, body: Body) -> Result<(), Refusal> {
    let (form, address) = (Parameters::parse(&small_body(body).await?), Visit::current().address);
    let Some((_, presented)) = TokenDigest::of_presented(form.required("token")?, &[Marker::Access, Marker::Refresh])
    else {
        return Ok(());
    };
    let turn = app.strangers.turn(address).await?;
    let credential = Credential::lock(&mut *app.db.pool.acquire().await?, presented).await?;
    drop(turn);
    let Some(credential) = credential else { return Ok(app.strangers.count(address, Knock::BadCredential)?) };
    if form.optional("client_id")?.is_some_and(|client_id| client_id != credential.client_id) {
        return Err(invalid_grant("it was issued to another client"));
    }
    Ok(credential.revoke(app, "by the client").await?)
}
