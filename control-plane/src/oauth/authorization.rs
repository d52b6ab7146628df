//! From a client's request, through a person's consent, to a code.

use chrono::{TimeDelta, Utc};

use super::{Parameters, RedirectUri, Refusal, SCOPES, clients, issuer};
use crate::actor::{Acting, InAccount, Right};
use crate::app::App;
use crate::error::{Code, Error, Result};
use crate::fields::ServerId;
use crate::limits::Knock;
use crate::people::new_secret;
use crate::tokens::{IssuedToken, Kind, Marker, Scope, Terms, TokenDigest};

const CODE_LIFE: TimeDelta = TimeDelta::minutes(2);
/// Anyone can make a request, so past this the oldest make room.
const MOST_WAITING: i64 = 50_000;

pub enum Begun {
    /// The secret under which the request waits for consent.
    Waiting(String),
    /// The request is faulty, and `back` tells the client so. Anyone can register a redirect, so unless it `is_trusted`
    /// the person must choose to follow it; otherwise Longarm's URL would forward to any site.
    Refused { cause: String, back: String, host: String, is_trusted: bool },
}

#[derive(sqlx::FromRow)]
pub struct Request {
    digest: TokenDigest,
    pub client_id: String,
    pub client_name: String,
    redirect_uri: String,
    state: Option<String>,
    challenge: String,
    pub scopes: Vec<Scope>,
}

/// An `Err` is for the person alone: without a known client and redirect, the browser is sent nowhere.
pub async fn begin(by: &Acting, query: &Parameters) -> Result<Begun> {
    let app = &by.app;
    app.strangers.count(by.visit.address, Knock::OAuth)?;
    let client = clients::find(app, query.required("client_id")?).await?;
    let only = Some(&client.redirect_uris).filter(|uris| uris.len() == 1).map(|uris| uris[0].as_str());
    let redirect = query.optional("redirect_uri")?.or(only).and_then(RedirectUri::parse);
    let redirect = redirect
        .filter(|redirect| client.redirect_uris.iter().any(|registered| redirect.matches(registered)))
        .ok_or_else(|| Error::invalid("the client asked to be answered at an address that it has not registered"))?;
    let state = query.optional("state")?;
    let (challenge, scopes) = match read_terms(app, query) {
        Ok(terms) => terms,
        Err(Refusal { error, description, .. }) => {
            return Ok(Begun::Refused {
                back: answer(app, &redirect, state, &[("error", error), ("error_description", &description)]),
                cause: description,
                host: redirect.host().to_owned(),
                is_trusted: redirect.is_local() || clients::is_document(&client.id),
            });
        }
    };
    let secret = new_secret()?;
    sqlx::query(
        "WITH crowded_out AS (
             DELETE FROM oauth_requests WHERE expires_at <= (SELECT expires_at FROM oauth_requests ORDER BY 1 DESC OFFSET $8 LIMIT 1)
         )
         INSERT INTO oauth_requests VALUES ($1, $2, $3, $4, $5, $6, $7, now() + interval '15 minutes')",
    )
        .bind(TokenDigest::of(&secret))
        .bind(&client.id)
        .bind(&client.name)
        .bind(redirect.as_str())
        .bind(state)
        .bind(challenge)
        .bind(scopes)
        .bind(MOST_WAITING - 1)
        .execute(&app.db.pool)
        .await?;
    Ok(Begun::Waiting(secret))
}

fn read_terms<'a>(app: &App, query: &'a Parameters) -> Result<(&'a str, Vec<Scope>), Refusal> {
    if query.required("response_type")? != "code" {
        return Err(Refusal::new("unsupported_response_type", "response_type must be code"));
    }
    let challenge = query.required("code_challenge")?;
    let is_digest = data_encoding::BASE64URL_NOPAD.decode(challenge.as_bytes()).is_ok_and(|digest| digest.len() == 32);
    if query.optional("code_challenge_method")? != Some("S256") || !is_digest {
        return Err(Refusal::new("invalid_request", "PKCE with code_challenge_method S256 is required"));
    }
    query.check_resource(app)?;
    // Clients add scopes of their own. The person chooses in any case, and the token's response says what they chose.
    let asked: Vec<_> = query.optional("scope")?.unwrap_or_default().split(' ').collect();
    let known: Vec<_> = SCOPES.into_iter().filter(|scope| asked.contains(&scope.to_string().as_str())).collect();
    Ok((challenge, if known.is_empty() { SCOPES.to_vec() } else { known }))
}

fn answer(app: &App, redirect: &RedirectUri, state: Option<&str>, fields: &[(&str, &str)]) -> String {
    let issuer = issuer(app);
    redirect.with(fields.iter().copied().chain(state.map(|state| ("state", state))).chain([("iss", issuer.as_str())]))
}

impl Request {
    pub async fn open(app: &App, secret: &str) -> Result<Self> {
        let request = sqlx::query_as("SELECT * FROM oauth_requests WHERE digest = $1 AND expires_at > now()");
        request.bind(TokenDigest::of(secret)).fetch_optional(&app.db.pool).await?.ok_or_else(answered)
    }

    pub fn redirect(&self) -> Result<RedirectUri> {
        RedirectUri::parse(&self.redirect_uri).ok_or_else(answered)
    }

    /// The host that vouches for the client's name. A client that registered itself has none.
    pub fn publisher(&self) -> Option<String> {
        url::Url::parse(&self.client_id).ok()?.host_str().map(str::to_owned)
    }

    /// Returns where to send the browser.
    pub async fn allow(self, cx: &InAccount, scopes: Vec<Scope>, server_ids: Option<Vec<ServerId>>) -> Result<String> {
        if scopes.iter().any(|scope| !self.scopes.contains(scope)) {
            return Err(Error::invalid("the client did not ask for that"));
        }
        let (redirect, code) = (self.redirect()?, IssuedToken::generate(Marker::Code)?);
        // It lasts no longer than its code, until that is redeemed.
        let expires_at = Some(Utc::now() + CODE_LIFE);
        let name = self.label(&redirect);
        let mut change = cx.change(Right::Member).await?;
        self.spend(change.db()).await?;
        let grant = Terms { kind: Kind::Oauth, name: &name, scopes, server_ids, expires_at }
            .store(cx, &mut change, None)
            .await?;
        sqlx::query("INSERT INTO oauth_credentials VALUES ($1, $2, 'code', $3, $4, $5, NULL, $6)")
            .bind(code.digest())
            .bind(grant.id)
            .bind(&self.client_id)
            .bind(&self.redirect_uri)
            .bind(&self.challenge)
            .bind(expires_at)
            .execute(change.db())
            .await?;
        clients::keep(change.db(), &self.client_id).await?;
        change.commit("assistant.connected", grant.id.0, &grant.describe()).await?;
        Ok(answer(&cx.by.app, &redirect, self.state.as_deref(), &[("code", code.reveal())]))
    }

    pub async fn deny(self, cx: &InAccount) -> Result<String> {
        let (redirect, mut change) = (self.redirect()?, cx.change(Right::Protect).await?);
        self.spend(change.db()).await?;
        change.commit("assistant.denied", cx.account.0, &self.label(&redirect)).await?;
        Ok(answer(&cx.by.app, &redirect, self.state.as_deref(), &[("error", "access_denied")]))
    }

    /// The host comes first, where a name that the client chose cannot imitate it or push it out of sight.
    fn label(&self, redirect: &RedirectUri) -> String {
        format!("{}: {}", redirect.host(), self.client_name)
    }

    async fn spend(&self, db: &mut sqlx::PgConnection) -> Result<()> {
        let spent = sqlx::query("DELETE FROM oauth_requests WHERE digest = $1 RETURNING digest").bind(self.digest);
        spent.fetch_optional(db).await?.map(drop).ok_or_else(answered)
    }
}

fn answered() -> Error {
    Code::NotFound.with("this request has expired or has been answered. Connect again from your assistant.")
}
