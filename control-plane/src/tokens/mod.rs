//! API tokens: issuing, listing and revoking them.

mod caller;
mod scope;
mod secret;

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::caller::Caller;
pub use self::scope::Scope;
use self::secret::IssuedToken;
pub use self::secret::TokenDigest;
use crate::actor::{Actor, InAccount, Right};
use crate::error::{Code, Error, Result};
use crate::fields::{Cursor, MemberId, Moment, Name, Page, PageSize, ServerId, TokenId};
use crate::operation::Operation;
use crate::people::members::Role;

const MOST_LISTED_SERVERS: usize = 1000;

#[derive(Serialize, JsonSchema, sqlx::FromRow)]
pub struct Token {
    pub id: TokenId,
    pub name: String,
    /// Its first characters, enough to tell which one somebody holds.
    pub prefix: String,
    /// A member's e-mail address, or `operator`.
    pub created_by: String,
    #[serde(skip)]
    pub member_id: Option<MemberId>,
    pub scopes: Vec<Scope>,
    /// Null means all the account's servers.
    pub server_ids: Option<Vec<ServerId>>,
    pub expires_at: Option<DateTime<Utc>>,
    pub revoked_at: Option<DateTime<Utc>>,
    /// Accurate to a minute.
    pub last_used_at: Option<DateTime<Utc>>,
    pub created_at: DateTime<Utc>,
}

#[derive(Serialize, JsonSchema)]
pub struct NewToken {
    #[serde(flatten)]
    pub record: Token,
    /// The secret. It is shown this once.
    pub token: IssuedToken,
}

/// Issue an API token. Its scopes and servers cannot be changed later.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CreateToken {
    name: Name,
    /// servers:exec runs anything as the login user, which is usually root.
    scopes: Vec<Scope>,
    /// Limits it to these servers.
    #[schemars(length(min = 1, max = MOST_LISTED_SERVERS))]
    server_ids: Option<Vec<ServerId>>,
    /// A date, or a time with its zone.
    expires_at: Option<Moment>,
}

impl Operation for CreateToken {
    type Context = InAccount;
    type Output = NewToken;

    async fn perform(mut self, cx: &InAccount) -> Result<NewToken> {
        self.scopes.sort();
        self.scopes.dedup();
        if self.expires_at.is_some_and(|expiry| expiry.0 <= Utc::now()) {
            return Err(Error::invalid("expires_at: that is in the past"));
        }
        if let Some(servers) = &mut self.server_ids {
            servers.sort();
            servers.dedup();
            check_server_list(cx, servers, &self.scopes).await?;
        }
        let token = IssuedToken::generate()?;
        let mut change = cx.change(Right::Member).await?;
        let record: Token = sqlx::query_as(
            "INSERT INTO tokens (id, account_id, name, digest, prefix, scopes, server_ids, expires_at, member_id, created_by)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10) RETURNING *",
        )
        .bind(TokenId::new())
        .bind(cx.account)
        .bind(self.name)
        .bind(token.digest())
        .bind(token.prefix())
        .bind(self.scopes)
        .bind(self.server_ids)
        .bind(self.expires_at)
        .bind(cx.by.actor.member())
        .bind(cx.by.actor.kind_and_name().1)
        .fetch_one(change.db())
        .await?;
        let scopes: Vec<_> = record.scopes.iter().map(Scope::to_string).collect();
        change.commit("token.created", record.id.0, &format!("{} ({})", record.name, scopes.join(", "))).await?;
        Ok(NewToken { record, token })
    }
}

async fn check_server_list(cx: &InAccount, servers: &[ServerId], scopes: &[Scope]) -> Result<()> {
    if !(1..=MOST_LISTED_SERVERS).contains(&servers.len()) {
        return Err(Error::invalid(format!("server_ids: give 1 to {MOST_LISTED_SERVERS}, or omit it for all servers")));
    }
    if scopes.contains(&Scope::ServersWrite) {
        return Err(Error::invalid("scopes: a token with a server list cannot have servers:write"));
    }
    let visible: i64 =
        sqlx::query_scalar("SELECT count(*) FROM visible_servers WHERE account_id = $1 AND id = ANY ($2)")
            .bind(cx.account)
            .bind(servers)
            .fetch_one(cx.db())
            .await?;
    if visible != servers.len() as i64 {
        return Err(Error::not_found("server"));
    }
    Ok(())
}

/// List an account's tokens, newest first, revoked ones included.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListTokens {
    /// Also list what else appears as a token in records, such as members' checks from the dashboard.
    all_kinds: Option<bool>,
    #[serde(default)]
    cursor: Cursor,
    #[serde(default)]
    limit: PageSize,
}

impl Operation for ListTokens {
    type Context = InAccount;
    type Output = Page<Token>;

    async fn perform(self, cx: &InAccount) -> Result<Page<Token>> {
        let tokens = sqlx::query_as(
            "SELECT * FROM tokens WHERE account_id = $1 AND (kind = 'api' OR $4)
                 AND ($2::uuid IS NULL OR id < $2) ORDER BY id DESC LIMIT $3",
        )
        .bind(cx.account)
        .bind(self.cursor.key::<TokenId>()?)
        .bind(self.limit.rows_to_fetch())
        .bind(self.all_kinds)
        .fetch_all(cx.db())
        .await?;
        Ok(self.limit.page(tokens, |token: &Token| token.id))
    }
}

/// Revoke a token. Its waiting calls end within 2 seconds; no process is killed.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RevokeToken {
    token_id: TokenId,
}

impl Operation for RevokeToken {
    type Context = InAccount;
    type Output = ();

    async fn perform(self, cx: &InAccount) -> Result<()> {
        let mut change = cx.change(Right::Protect).await?;
        let revoked = sqlx::query_as(
            "UPDATE tokens SET revoked_at = coalesce(revoked_at, now())
             WHERE account_id = $1 AND id = $2 AND kind <> 'dashboard' RETURNING *",
        );
        let token: Option<Token> = revoked.bind(cx.account).bind(self.token_id).fetch_optional(change.db()).await?;
        let token = token.ok_or_else(|| Error::not_found("token"))?;
        if !token.can_be_revoked_by(&cx.by.actor) {
            return Err(Code::Forbidden.with("only an owner can revoke another member's token"));
        }
        change.commit("token.revoked", token.id.0, &token.name).await
    }
}

impl Token {
    pub fn can_be_revoked_by(&self, actor: &Actor) -> bool {
        !matches!(actor, Actor::Member { id, role: Role::Member, .. } if Some(*id) != self.member_id)
    }
}
