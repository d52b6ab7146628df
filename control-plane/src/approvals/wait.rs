//! The repeated call: it waits for the decision, and spends the approval.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tokio::time::{Instant, sleep};
use uuid::Uuid;

use super::{State, required};
use crate::app::App;
use crate::error::{Code, Error, Result};
use crate::fields::{ApprovalId, ServerId};
use crate::gate::{Call, permitted_login};

/// Under the 60 s after which many clients give up on a call.
const WAIT: Duration = Duration::from_secs(50);
const WAIT_OVER_MCP: Duration = Duration::from_secs(30);
/// Of a call's deadline, for what is approved at the last moment.
const LEFT_FOR_THE_WORK: Duration = Duration::from_secs(14);
const ASK_AGAIN: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct Decided {
    pub granted: HashSet<ServerId>,
    pub refused: HashSet<ServerId>,
}

/// One owner's part.
#[derive(sqlx::FromRow)]
struct Part {
    digest: Vec<u8>,
    used_by: Option<Uuid>,
    state: State,
    server_ids: Vec<ServerId>,
}

/// `None` if another call has spent it. One of `digests` must be the approved request's. `me` names this call, so that the
/// statement which spends is safe to repeat.
pub async fn and_spend(call: &Call, id: ApprovalId, me: Uuid, digests: &[Vec<u8>]) -> Result<Option<Decided>> {
    let caller = &call.caller;
    let deadline = match call.deadline {
        Some(last) => last - LEFT_FOR_THE_WORK,
        None => Instant::now() + if caller.mcp_id.is_some() { WAIT_OVER_MCP } else { WAIT },
    };
    loop {
        let parts = caller.app.db.prompt(|db| {
            let parts = sqlx::query_as::<_, Part>(
                "SELECT digest, used_by, state, server_ids FROM approvals WHERE id = $1 AND token_id = $2",
            );
            parts.bind(id).bind(caller.token()).fetch_all(db).boxed()
        });
        let parts = parts.await?;
        let first = parts.first().filter(|part| digests.contains(&part.digest)).ok_or_else(mismatch)?;
        let part_that_is = |state| parts.iter().find(|part| part.state == state);
        if first.used_by.is_some_and(|user| user != me) {
            return Ok(None);
        } else if part_that_is(State::Used).is_some() {
            let servers = |granted| {
                let parts = parts.iter().filter(move |part| (part.state == State::Used) == granted);
                parts.flat_map(|part| part.server_ids.iter().copied()).collect()
            };
            return Ok(Some(Decided { granted: servers(true), refused: servers(false) }));
        } else if call.hang_up.is_cancelled() || is_over(call, deadline) && part_that_is(State::Pending).is_some() {
            return Err(required(&caller.app, id, false));
        } else if let Some(pending) = part_that_is(State::Pending) {
            let watch = call.while_permitted(pending.server_ids[0], until_decided(call, id, deadline));
            watch.await.map_err(|error| Error {
                message: format!("{} The command was not sent.", error.message),
                ..error
            })??;
        } else if part_that_is(State::Approved).is_some() {
            spend(call, id, me).await?;
        } else if part_that_is(State::Denied).is_some() {
            return Err(Code::ApprovalDenied
                .with("a person denied this request, and nothing ran. Do not ask again, or try another way, unless the user says so."));
        } else {
            permitted_login(caller, first.server_ids[0]).await.map_err(|error| match error.code {
                Code::NotFound => {
                    Code::AccessRevoked.with("this token's right to the server has ended. The command was not sent.")
                }
                _ => error,
            })?;
            return Err(Code::ApprovalExpired.with(
                "this request was not approved, or its approval not used, within 15 minutes, or access was stopped meanwhile. \
                 Nothing ran. Repeat the call without approval_id to ask again.",
            ));
        }
    }
}

fn is_over(call: &Call, deadline: Instant) -> bool {
    call.hang_up.is_cancelled() || call.caller.app.draining.is_cancelled() || Instant::now() >= deadline
}

async fn until_decided(call: &Call, id: ApprovalId, deadline: Instant) -> Result<()> {
    while !is_over(call, deadline) {
        sleep(ASK_AGAIN).await;
        let pending = call.caller.app.db.prompt(|db| {
            sqlx::query("SELECT FROM approvals WHERE id = $1 AND state = 'pending' LIMIT 1")
                .bind(id)
                .fetch_optional(db)
                .boxed()
        });
        if pending.await?.is_none() {
            break;
        }
    }
    Ok(())
}

async fn spend(call: &Call, id: ApprovalId, me: Uuid) -> Result<()> {
    let spent = call.caller.app.db.prompt(|db| {
        let spend = sqlx::query_scalar::<_, String>(
            "UPDATE approval_requests SET used_by = $2, used_at = now() WHERE id = $1 AND used_by IS NULL RETURNING tool",
        );
        spend.bind(id).bind(me).fetch_optional(db).boxed()
    });
    if let Some(tool) = spent.await? {
        // Its request id is that of the records, which ties them to the decision.
        let cx = call.caller.in_account();
        let event = cx.by.record(Some(cx.account), "approval.used", Some(id.0), &tool);
        tokio::time::timeout(Duration::from_secs(3), event).await.map_err(Error::database_unavailable)??;
    }
    Ok(())
}

pub async fn give_back(app: &Arc<App>, id: ApprovalId, spender: Uuid) {
    let app = app.clone();
    let unspend = move || {
        let app = app.clone();
        async move {
            let unspent = app.db.prompt(|db| {
                let unspend = sqlx::query(
                    "UPDATE approval_requests SET used_by = NULL, used_at = NULL WHERE id = $1 AND used_by = $2",
                );
                unspend.bind(id).bind(spender).execute(db).boxed()
            });
            unspent.await.is_ok_and(|done| done.rows_affected() > 0)
        }
    };
    // The call may have failed for the very reason that Postgres is away.
    if !unspend().await {
        crate::db::amend_later(unspend);
    }
}

fn mismatch() -> Error {
    Code::ApprovalMismatch.with(
        "this approval_id is not for exactly this token, request and list of servers, so nothing ran. Repeat the call \
         that it was given for, or leave it out to ask anew.",
    )
}
