//! What a call asks for, and filing that for the servers' owners to decide.

use std::time::Duration;

use serde_json::Value;

use super::{LIFE, REQUESTS, required, url};
use crate::error::{Code, Error, Result};
use crate::executions::fingerprint;
use crate::fields::{AccountId, ApprovalId, ServerId};
use crate::gate::{Call, server_changed};
use crate::operation::Arguments;

const MOST_PENDING: i64 = 20;
/// For each account in `LIFE`. Further requests still show in the dashboard.
const MOST_MAILS: i64 = 10;
const FILING_WAIT: Duration = Duration::from_secs(10);

pub struct Request {
    tool: &'static str,
    arguments: Value,
}

impl Request {
    /// Without the fields that choose servers: the list itself is what counts, and an owner may see only their own.
    pub fn new(tool: &'static str, arguments: &Arguments) -> Self {
        let kept = arguments.iter().filter(|(name, _)| !["server_id", "server_ids", "tags"].contains(&name.as_str()));
        let mut arguments: Arguments = kept.map(|(name, value)| (name.clone(), value.clone())).collect();
        arguments.sort_keys();
        Self { tool, arguments: arguments.into() }
    }

    /// One under each fingerprint key.
    pub fn digests(&self, call: &Call, servers: &[ServerId]) -> Vec<Vec<u8>> {
        let mut servers = servers.to_vec();
        servers.sort();
        let whole = format!("{} {servers:?} {}", self.tool, self.arguments);
        call.caller
            .app
            .keys
            .fingerprint
            .all()
            .iter()
            .map(|key| fingerprint(key, call.caller.account(), &whole))
            .collect()
    }

    /// The error that tells the caller what to do next.
    pub async fn file(&self, call: &Call, servers: &[ServerId]) -> Error {
        match tokio::time::timeout(FILING_WAIT, self.store(call, servers)).await {
            Ok(Ok((id, is_approved))) => required(&call.caller.app, id, is_approved),
            Ok(Err(error)) => error,
            Err(late) => Error::database_unavailable(late),
        }
    }

    /// Also says whether the same request has been approved already.
    async fn store(&self, call: &Call, servers: &[ServerId]) -> Result<(ApprovalId, bool)> {
        let (caller, cx, digests) = (&call.caller, call.caller.in_account(), self.digests(call, servers));
        let mut change = cx.by.change(Some(cx.account)).await?;
        // One token's requests are filed in turn, so that neither a repeat nor the limit is missed.
        sqlx::query("SELECT FROM tokens WHERE id = $1 FOR NO KEY UPDATE")
            .bind(caller.token())
            .execute(change.db())
            .await?;
        let same = sqlx::query_as(
            "SELECT id, bool_and(state = 'approved') FROM approvals WHERE token_id = $1 AND digest = ANY ($2)
             GROUP BY id HAVING bool_and(state IN ('pending', 'approved')) LIMIT 1",
        );
        if let Some(same) = same.bind(caller.token()).bind(&digests).fetch_optional(change.db()).await? {
            return Ok(same);
        }
        let pending = sqlx::query_scalar::<_, i64>(
            "SELECT count(*) FROM approval_requests WHERE token_id = $1 AND request IS NOT NULL",
        );
        if pending.bind(caller.token()).fetch_one(change.db()).await? >= MOST_PENDING {
            let cause = format!(
                "{MOST_PENDING} of this token's requests await approval, so nothing ran. Try again when one is decided."
            );
            return Err(Error { retry_after: Some(Duration::from_secs(60)), ..Code::RateLimited.with(cause) });
        }

        let id = ApprovalId::new();
        let text =
            REQUESTS.encrypt(&caller.app.keys.fingerprint.first(), id.0, self.arguments.to_string().into_bytes())?;
        let owners: Vec<AccountId> = sqlx::query_scalar(
            "WITH filed AS (
                 INSERT INTO approval_requests (id, account_id, token_id, tool, digest, request) VALUES ($1, $2, $3, $4, $5, $6)
             )
             INSERT INTO approval_decisions (id, owner_id, server_ids, expires_at)
             SELECT $1, owner_id, array_agg(id), now() + $8 FROM permitted_servers
             WHERE token_id = $3 AND account_id = $2 AND id = ANY ($7) GROUP BY owner_id HAVING bool_or(requires_approval)
             RETURNING owner_id",
        )
        .bind(id)
        .bind(cx.account)
        .bind(caller.token())
        .bind(self.tool)
        .bind(&digests[0])
        .bind(text)
        .bind(servers)
        .bind(LIFE)
        .fetch_all(change.db())
        .await?;
        if owners.is_empty() {
            return Err(server_changed());
        }
        for owner in owners.iter().filter(|owner| **owner != cx.account) {
            change.tell(*owner, "approval.requested", id.0, self.tool).await?;
        }
        change.commit("approval.requested", id.0, self.tool).await?;
        caller.app.calls.spawn(mail(caller.app.clone(), id));
        Ok((id, false))
    }
}

async fn mail(app: std::sync::Arc<crate::app::App>, id: ApprovalId) -> Result<()> {
    let Some(mailer) = &app.site.mailer else { return Ok(()) };
    let members = sqlx::query_as::<_, (String, String)>(
        "SELECT u.email, a.name FROM approval_decisions d JOIN accounts a ON a.id = d.owner_id
         JOIN members m ON m.account_id = a.id JOIN users u ON u.id = m.user_id
         WHERE d.id = $1 AND (SELECT count(*) FROM approval_decisions WHERE owner_id = a.id AND expires_at > now() AND id <= $1) <= $2",
    );
    for (address, account) in members.bind(id).bind(MOST_MAILS).fetch_all(&app.db.pool).await? {
        let text = format!(
            "An assistant asks to act on a server of {account}. Nothing runs unless a member approves it within 15 minutes:\n\n{}\n",
            url(&app, id)
        );
        mailer.send(&address, &format!("{}: a request awaits approval", app.site.product_name), text).await;
    }
    Ok(())
}
