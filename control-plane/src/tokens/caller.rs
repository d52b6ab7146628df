//! Authentication: from a presented token to the caller that it stands for.

use std::sync::Arc;

use futures::FutureExt;

use super::{Marker, Scope, TokenDigest};
use crate::actor::{Acting, Actor, InAccount, Right};
use crate::app::App;
use crate::audit::refusals;
use crate::error::{Code, Result};
use crate::fields::{AccountId, McpId, ServerId, TokenId};
use crate::http::{Sender, Visit};
use crate::limits::{Allowance, Knock, Place};

/// Made for one request. Nothing is cached, so a revocation holds from the next call.
#[derive(Clone)]
pub struct Caller {
    pub app: Arc<App>,
    pub visit: Visit,
    /// Set for a tool call over MCP, which a model reads.
    pub mcp_id: Option<McpId>,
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
    /// Only ever true of the dashboard's own token.
    stopped: bool,
    #[sqlx(skip)]
    is_person: bool,
}

impl Rights {
    async fn of(app: &App, marker: Marker, digest: TokenDigest) -> Result<Option<Self>> {
        macro_rules! live_where {
            ($condition:literal) => {
                concat!(
                    "SELECT id, account_id, scopes, server_ids, commands_per_minute, calls_per_minute,
                         fleet_servers_per_minute, stopped,
                         coalesce(last_used_at < now() - interval '1 minute', true) AS last_use_is_stale
                     FROM live_tokens WHERE ",
                    $condition
                )
            };
        }
        let live = match marker {
            Marker::Access => {
                live_where!("id = (SELECT token_id FROM oauth_credentials WHERE digest = $1 AND expires_at > now())")
            }
            _ => live_where!("digest = $1"),
        };
        app.db.prompt(|db| sqlx::query_as(live).bind(digest).fetch_optional(db).boxed()).await
    }
}

impl Caller {
    pub async fn authenticate(app: Arc<App>, token: Option<&str>, accepted: &[Marker]) -> Result<Self> {
        let visit = Visit::current();
        let refuse = |knock, cause| app.strangers.refuse(visit.address, knock, cause);
        let token = token
            .ok_or_else(|| refuse(Knock::NoCredential, "send a token in the header 'Authorization: Bearer lga_...'"))?;
        let (marker, digest) = TokenDigest::of_presented(token, accepted).ok_or_else(|| {
            refuse(
                Knock::BadCredential,
                "this is not a kind of token that works here, or part of it was lost in copying",
            )
        })?;
        let turn = app.strangers.turn(visit.address).await?;
        let Some(rights) = Rights::of(&app, marker, digest).await? else {
            let throttled = app.strangers.count(visit.address, Knock::BadCredential);
            let known = || {
                sqlx::query_as("SELECT id, account_id FROM tokens WHERE digest = $1 OR id = (SELECT token_id FROM oauth_credentials WHERE digest = $1)").bind(digest)
            };
            match app.db.prompt(|db| known().fetch_optional(db).boxed()).await? {
                // A token that once worked always gets its 401, which is what makes a client refresh it.
                Some((id, account)) => {
                    let by = Acting { app: app.clone(), visit, actor: Actor::Token { id, servers: None } };
                    refusals::note(&by, Some(account), Code::Unauthenticated, "a token that no longer works").await;
                }
                // Spent access tokens are forgotten after a day, and their clients need the 401 too.
                None if marker == Marker::Access => {}
                None => throttled?,
            }
            return Err(Code::Unauthenticated
                .with("this token is unknown, revoked or expired, or its account is suspended or stopped"));
        };
        drop(turn);
        Self::with(app, visit, rights)
    }

    /// Lets a member check a server from the dashboard, through the same gate and with a record like any other.
    pub async fn for_member(cx: &InAccount) -> Result<Self> {
        let caller = Self::for_member_even_if_stopped(cx).await?;
        let is_stopped = caller.rights.0.stopped;
        (!is_stopped)
            .then_some(caller)
            .ok_or_else(|| Code::Forbidden.with("all access is stopped, so no server is contacted"))
    }

    /// For finding and cancelling jobs, which is part of stopping access.
    pub async fn for_member_even_if_stopped(cx: &InAccount) -> Result<Self> {
        let (app, (_, email)) = (&cx.by.app, cx.by.actor.kind_and_name());
        cx.by.actor.require(Right::Member)?;
        let digest = sqlx::query_scalar(
            "INSERT INTO tokens (id, account_id, member_id, created_by, kind, name, digest, prefix, scopes)
             VALUES ($1, $2, $3, $4, 'dashboard', 'Dashboard (' || $4 || ')', $5, '', '{servers:read,servers:exec}')
             ON CONFLICT (member_id) WHERE kind = 'dashboard' DO UPDATE SET scopes = excluded.scopes RETURNING digest",
        );
        let unknowable = TokenDigest::of(&crate::people::new_secret()?);
        let digest =
            digest.bind(TokenId::new()).bind(cx.account).bind(cx.by.actor.member()).bind(email).bind(unknowable);
        let rights = Rights::of(app, Marker::Api, digest.fetch_one(cx.db()).await?).await?;
        let rights = rights.ok_or_else(|| Code::Forbidden.with("this account is suspended"))?;
        Self::with(app.clone(), cx.by.visit.clone(), Rights { is_person: true, ..rights })
    }

    /// Longarm itself, rotating a key or working for the operator. Its token has the account's id, and no secret.
    pub async fn for_longarm(app: &Arc<App>, account: AccountId) -> Result<Self> {
        let digest = sqlx::query_scalar(
            "INSERT INTO tokens (id, account_id, kind, name, digest, prefix, scopes)
             VALUES ($1, $1, 'dashboard', 'Longarm', $2, '', '{}') ON CONFLICT (id) DO UPDATE SET revoked_at = NULL RETURNING digest",
        );
        let digest = digest.bind(account).bind(TokenDigest::of(&crate::people::new_secret()?));
        let rights = Rights::of(app, Marker::Api, digest.fetch_one(&app.db.pool).await?).await?;
        Self::with(
            app.clone(),
            Visit::of_longarm(),
            rights.ok_or_else(|| Code::Forbidden.with("this account is suspended"))?,
        )
    }

    pub fn in_account(&self) -> InAccount {
        let actor = Actor::Token { id: self.token(), servers: self.rights.0.server_ids.clone() };
        InAccount { by: Acting { app: self.app.clone(), visit: self.visit.clone(), actor }, account: self.account() }
    }

    fn with(app: Arc<App>, visit: Visit, rights: Rights) -> Result<Self> {
        if rights.last_use_is_stale {
            let (db, token) = (app.db.pool.clone(), rights.id);
            tokio::spawn(async move {
                sqlx::query("UPDATE tokens SET last_used_at = now() WHERE id = $1").bind(token).execute(&db).await
            });
        }
        let place = app.load.enter(rights.account_id)?;
        Ok(Self { app, visit, mcp_id: None, rights: Arc::new((rights, place)) })
    }

    pub fn token(&self) -> TokenId {
        self.rights.0.id
    }

    pub fn account(&self) -> AccountId {
        self.rights.0.account_id
    }

    /// A signed-in member, in the dashboard.
    pub fn is_person(&self) -> bool {
        self.rights.0.is_person
    }

    /// Longarm itself.
    pub fn is_longarm(&self) -> bool {
        self.token().0 == self.account().0
    }

    /// The time since its request arrived, for Postgres to count back on its own clock.
    pub fn age(&self) -> std::time::Duration {
        crate::db::interval(self.visit.arrived_at.elapsed())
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
