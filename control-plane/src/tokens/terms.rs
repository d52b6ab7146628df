//! The rights behind any credential, whichever way it is handed out.

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{IssuedToken, Scope, Token, TokenDigest};
use crate::actor::{Change, InAccount};
use crate::error::{Error, Result};
use crate::fields::{ServerId, TokenId};

pub const MOST_LISTED_SERVERS: usize = 1000;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema, sqlx::Type)]
#[serde(rename_all = "snake_case")]
#[sqlx(type_name = "text", rename_all = "snake_case")]
pub enum Kind {
    Api,
    Oauth,
    Grant,
    Dashboard,
}

pub struct Terms<'a> {
    pub kind: Kind,
    pub name: &'a str,
    pub scopes: Vec<Scope>,
    pub server_ids: Option<Vec<ServerId>>,
    pub expires_at: Option<DateTime<Utc>>,
}

impl Terms<'_> {
    /// With no `secret`, the row gets a digest that nobody knows a secret for.
    pub async fn store(
        mut self,
        cx: &InAccount,
        change: &mut Change<'_>,
        secret: Option<&IssuedToken>,
    ) -> Result<Token> {
        self.scopes.sort();
        self.scopes.dedup();
        if self.expires_at.is_some_and(|expiry| expiry <= Utc::now()) {
            return Err(Error::invalid("expires_at: that is in the past"));
        }
        if let Some(servers) = &mut self.server_ids {
            servers.sort();
            servers.dedup();
            check_server_list(cx, change, servers, &self.scopes).await?;
        }
        let digest = match secret {
            Some(secret) => secret.digest(),
            None => TokenDigest::of(&crate::people::new_secret()?),
        };
        let record = sqlx::query_as(
            "INSERT INTO tokens (id, account_id, name, digest, prefix, scopes, server_ids, expires_at, member_id, created_by, kind)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11) RETURNING *",
        )
        .bind(TokenId::new())
        .bind(cx.account)
        .bind(self.name)
        .bind(digest)
        .bind(secret.map_or("", IssuedToken::prefix))
        .bind(self.scopes)
        .bind(self.server_ids)
        .bind(self.expires_at)
        .bind(cx.by.actor.member())
        .bind(cx.by.actor.kind_and_name().1)
        .bind(self.kind);
        Ok(record.fetch_one(change.db()).await?)
    }
}

async fn check_server_list(
    cx: &InAccount,
    change: &mut Change<'_>,
    servers: &[ServerId],
    scopes: &[Scope],
) -> Result<()> {
    if !(1..=MOST_LISTED_SERVERS).contains(&servers.len()) {
        return Err(Error::invalid(format!("server_ids: give 1 to {MOST_LISTED_SERVERS}, or omit it for all servers")));
    }
    if scopes.contains(&Scope::ServersWrite) {
        return Err(Error::invalid("scopes: a token with a server list cannot have servers:write"));
    }
    let visible = sqlx::query_scalar("SELECT count(*) FROM visible_servers WHERE account_id = $1 AND id = ANY ($2)");
    let visible: i64 = visible.bind(cx.account).bind(servers).fetch_one(change.db()).await?;
    (visible == servers.len() as i64).then_some(()).ok_or_else(|| Error::not_found("server"))
}
