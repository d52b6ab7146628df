//! Sharing a server with another account. Only its owner can, so a share is never passed on.

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::fields::{AccountId, Cursor, Page, PageSize, ServerId, ShareId, Tags};
use crate::operation::{InAccount, Operation};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, sqlx::Type)]
#[serde(rename_all = "snake_case")]
#[sqlx(type_name = "text", rename_all = "snake_case")]
pub enum Access {
    Manage,
    View,
}

#[derive(Serialize, JsonSchema, sqlx::FromRow)]
pub struct Share {
    pub id: ShareId,
    pub server_id: ServerId,
    pub server_name: String,
    pub owner_account_id: AccountId,
    pub with_account_id: AccountId,
    pub access: Access,
    /// Null while the other account has not accepted it; until then it gives nothing.
    pub accepted_at: Option<DateTime<Utc>>,
    pub created_at: DateTime<Utc>,
}

/// Selects a `Share` from each row that the statement returns from `shares`.
macro_rules! described {
    ($shares:literal) => {
        concat!(
            "WITH sh AS (",
            $shares,
            ") SELECT sh.*, s.name AS server_name, s.account_id AS owner_account_id
             FROM sh JOIN servers s ON s.id = sh.server_id ORDER BY sh.id"
        )
    };
}

/// Offer a server to another account, or change the access that it has.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CreateShare {
    server_id: ServerId,
    with_account_id: AccountId,
    access: Access,
}

impl Operation for CreateShare {
    type Context = InAccount;
    type Output = Share;

    async fn perform(self, cx: &InAccount) -> Result<Share> {
        if self.with_account_id == cx.account {
            return Err(Error::invalid("with_account_id: an account cannot share with itself"));
        }
        sqlx::query_as(described!(
            "INSERT INTO shares (id, server_id, with_account_id, access)
             SELECT $1, s.id, a.id, $5 FROM servers s, accounts a WHERE s.account_id = $2 AND s.id = $3 AND a.id = $4
             ON CONFLICT (with_account_id, server_id) DO UPDATE SET access = excluded.access
             RETURNING *"
        ))
        .bind(ShareId::new())
        .bind(cx.account)
        .bind(self.server_id)
        .bind(self.with_account_id)
        .bind(self.access)
        .fetch_optional(&cx.app.db.pool)
        .await?
        .ok_or_else(|| Error::not_found("server or account"))
    }
}

/// List the shares that an account has given and been offered, oldest first.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListShares {
    #[serde(default)]
    cursor: Cursor,
    #[serde(default)]
    limit: PageSize,
}

impl Operation for ListShares {
    type Context = InAccount;
    type Output = Page<Share>;

    async fn perform(self, cx: &InAccount) -> Result<Page<Share>> {
        let shares = sqlx::query_as(described!(
            "SELECT * FROM (
                 SELECT * FROM shares WHERE with_account_id = $1
                 UNION ALL
                 SELECT shares.* FROM shares JOIN servers ON servers.id = server_id WHERE account_id = $1
             ) both_ways
             WHERE $2::uuid IS NULL OR id > $2 ORDER BY id LIMIT $3"
        ))
        .bind(cx.account)
        .bind(self.cursor.key::<ShareId>()?)
        .bind(self.limit.rows_to_fetch())
        .fetch_all(&cx.app.db.pool)
        .await?;
        Ok(self.limit.page(shares, |share: &Share| share.id))
    }
}

/// Accept a share that was offered to this account, or change its tags.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AcceptShare {
    share_id: ShareId,
    /// This account's own tags for the server. The owner's never apply.
    tags: Option<Tags>,
}

impl Operation for AcceptShare {
    type Context = InAccount;
    type Output = Share;

    async fn perform(self, cx: &InAccount) -> Result<Share> {
        sqlx::query_as(described!(
            "UPDATE shares SET accepted_at = coalesce(accepted_at, now()), tags = coalesce($3, tags)
             WHERE with_account_id = $1 AND id = $2 RETURNING *"
        ))
        .bind(cx.account)
        .bind(self.share_id)
        .bind(self.tags)
        .fetch_optional(&cx.app.db.pool)
        .await?
        .ok_or_else(|| Error::not_found("share"))
    }
}

/// End or decline a share. Either account may.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DeleteShare {
    share_id: ShareId,
}

impl Operation for DeleteShare {
    type Context = InAccount;
    type Output = ();

    async fn perform(self, cx: &InAccount) -> Result<()> {
        sqlx::query(
            "DELETE FROM shares sh USING servers s
             WHERE sh.id = $2 AND s.id = sh.server_id AND $1 IN (s.account_id, sh.with_account_id) RETURNING sh.id",
        )
        .bind(cx.account)
        .bind(self.share_id)
        .fetch_optional(&cx.app.db.pool)
        .await?
        .map(drop)
        .ok_or_else(|| Error::not_found("share"))
    }
}
