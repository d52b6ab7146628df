//! API tokens: issuing, listing and revoking them.

mod caller;
pub mod grants;
mod scope;
mod secret;
mod terms;

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::caller::Caller;
pub use self::scope::Scope;
pub use self::secret::{IssuedToken, Marker, TokenDigest};
use self::terms::MOST_LISTED_SERVERS;
pub use self::terms::{Kind, Terms};
use crate::actor::{Actor, InAccount, Right};
use crate::error::{Code, Error, Result};
use crate::fields::{Cursor, MemberId, Moment, Name, Page, PageSize, ServerId, TokenId};
use crate::operation::Operation;
use crate::people::members::Role;

#[derive(Serialize, JsonSchema, sqlx::FromRow)]
pub struct Token {
    pub id: TokenId,
    pub kind: Kind,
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

    async fn perform(self, cx: &InAccount) -> Result<NewToken> {
        let Self { name, scopes, server_ids, expires_at } = self;
        let terms =
            Terms { kind: Kind::Api, name: &name, scopes, server_ids, expires_at: expires_at.map(|moment| moment.0) };
        let (token, mut change) = (IssuedToken::generate(Marker::Api)?, cx.change(Right::Member).await?);
        let record = terms.store(cx, &mut change, Some(&token)).await?;
        change.commit("token.created", record.id.0, &record.describe()).await?;
        Ok(NewToken { record, token })
    }
}

/// List an account's tokens, newest first, revoked ones included.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListTokens {
    /// `api` if omitted. The others are OAuth consents, temporary grants, and members' checks from the dashboard.
    #[schemars(length(min = 1))]
    kinds: Option<Vec<Kind>>,
    #[serde(default)]
    cursor: Cursor,
    #[serde(default)]
    limit: PageSize,
}

impl Operation for ListTokens {
    type Context = InAccount;
    type Output = Page<Token>;

    async fn perform(self, cx: &InAccount) -> Result<Page<Token>> {
        if self.kinds.as_ref().is_some_and(Vec::is_empty) {
            return Err(Error::invalid("kinds: name at least one, or leave it out"));
        }
        let tokens = sqlx::query_as(
            "SELECT * FROM tokens WHERE account_id = $1 AND kind = ANY ($4)
                 AND ($2::uuid IS NULL OR id < $2) ORDER BY id DESC LIMIT $3",
        )
        .bind(cx.account)
        .bind(self.cursor.key::<TokenId>()?)
        .bind(self.limit.rows_to_fetch())
        .bind(self.kinds.unwrap_or(vec![Kind::Api]))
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
    /// For its audit event.
    pub fn describe(&self) -> String {
        format!("{} ({})", self.name, self.scopes.iter().map(Scope::to_string).collect::<Vec<_>>().join(", "))
    }

    pub fn can_be_revoked_by(&self, actor: &Actor) -> bool {
        !matches!(actor, Actor::Member { id, role: Role::Member, .. } if Some(*id) != self.member_id)
    }
}
