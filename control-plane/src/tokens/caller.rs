//! Authentication: from a presented token to the caller that it stands for.

use std::sync::Arc;

use futures::FutureExt;

use super::{Scope, TokenDigest};
use crate::app::App;
use crate::error::{Code, Result};
use crate::fields::{AccountId, ServerId, TokenId};
use crate::http::{Sender, Visit};
use crate::limits::{Allowance, Knock, Place};

/// Made only by `authenticate`, for one request. Nothing is cached, so a revocation holds from the next call.
#[derive(Clone)]
pub struct Caller {
    pub app: Arc<App>,
    pub visit: Visit,
    rights: Arc<(Rights, Place)>,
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
        let visit = Visit::current();
        let refuse = |knock, cause| app.strangers.refuse(visit.address, knock, cause);
        let token = token
            .ok_or_else(|| refuse(Knock::NoCredential, "send a token in the header 'Authorization: Bearer lga_...'"))?;
        let digest = TokenDigest::of_presented(token).ok_or_else(|| {
            refuse(Knock::BadCredential, "this is not a Longarm token, or part of it was lost in copying")
        })?;
        let turn = app.strangers.turn(visit.address).await?;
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
        let Some(rights) = rights else {
            // A token that once worked always gets its 401, which is what makes a client refresh it.
            if let Err(throttled) = app.strangers.count(visit.address, Knock::BadCredential) {
                let known = || sqlx::query("SELECT FROM tokens WHERE digest = $1").bind(digest);
                app.db.prompt(|db| known().fetch_optional(db).boxed()).await?.ok_or(throttled)?;
            }
            return Err(
                Code::Unauthenticated.with("this token is unknown, revoked or expired, or its account is suspended")
            );
        };
        drop(turn);
        if rights.last_use_is_stale {
            let (db, token) = (app.db.pool.clone(), rights.id);
            tokio::spawn(async move {
                sqlx::query("UPDATE tokens SET last_used_at = now() WHERE id = $1").bind(token).execute(&db).await
            });
        }
        let place = app.load.enter(rights.account_id)?;
        Ok(Self { app, visit, rights: Arc::new((rights, place)) })
    }

    pub fn token(&self) -> TokenId {
        self.rights.0.id
    }

    pub fn account(&self) -> AccountId {
        self.rights.0.account_id
    }

    pub fn allowance(&self) -> Allowance {
        self.rights.0.allowance
    }

    /// `None` means all the account's servers.
    pub fn server_list(&self) -> Option<&[ServerId]> {
        self.rights.0.server_ids.as_deref()
    }

    pub fn has(&self, scope: Scope) -> bool {
        self.rights.0.scopes.contains(&scope)
    }
}

impl Sender for Caller {
    fn make_room(&self, bytes: usize) -> Result<()> {
        self.rights.1.hold(bytes)
    }
}
