//! Authentication: from a presented token to the caller that it stands for.

use std::sync::Arc;

use futures::FutureExt;

use super::{Scope, TokenDigest};
use crate::app::App;
use crate::error::{Code, Result};
use crate::fields::{AccountId, ServerId, TokenId};
use crate::limits::Allowance;

/// Made only by `authenticate`, for one request. Nothing is cached, so a revocation holds from the next call.
#[derive(Clone)]
pub struct Caller {
    pub app: Arc<App>,
    rights: Arc<Rights>,
}

#[derive(sqlx::FromRow)]
struct Rights {
    id: TokenId,
    account_id: AccountId,
    scopes: Vec<Scope>,
    server_ids: Option<Vec<ServerId>>,
    #[sqlx(flatten)]
    allowance: Allowance,
    last_use_is_stale: bool,
}

impl Caller {
    pub async fn authenticate(app: Arc<App>, token: Option<&str>) -> Result<Self> {
        let refuse = |cause: &str| Code::Unauthenticated.with(cause);
        let token = token.ok_or_else(|| refuse("send a token in the header 'Authorization: Bearer lga_...'"))?;
        let digest = TokenDigest::of_presented(token)
            .ok_or_else(|| refuse("this is not a Longarm token, or part of it was lost in copying"))?;
        let rights: Option<Rights> = app
            .db
            .prompt(|db| {
                sqlx::query_as(
                    "SELECT id, account_id, scopes, server_ids, commands_per_minute, calls_per_minute,
                         coalesce(last_used_at < now() - interval '1 minute', true) AS last_use_is_stale
                     FROM live_tokens WHERE digest = $1",
                )
                .bind(digest)
                .fetch_optional(db)
                .boxed()
            })
            .await?;
        let rights =
            rights.ok_or_else(|| refuse("this token is unknown, revoked or expired, or its account is suspended"))?;
        if rights.last_use_is_stale {
            let (db, token) = (app.db.pool.clone(), rights.id);
            tokio::spawn(async move {
                sqlx::query("UPDATE tokens SET last_used_at = now() WHERE id = $1").bind(token).execute(&db).await
            });
        }
        Ok(Self { app, rights: Arc::new(rights) })
    }

    pub fn token(&self) -> TokenId {
        self.rights.id
    }

    pub fn account(&self) -> AccountId {
        self.rights.account_id
    }

    pub fn allowance(&self) -> Allowance {
        self.rights.allowance
    }

    /// `None` means all the account's servers.
    pub fn server_list(&self) -> Option<&[ServerId]> {
        self.rights.server_ids.as_deref()
    }

    pub fn has(&self, scope: Scope) -> bool {
        self.rights.scopes.contains(&scope)
    }
}
