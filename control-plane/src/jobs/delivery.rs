//! Whether a result reached its caller, which is what tells a resent call from a deliberate repeat.

use std::time::Duration;

use futures::FutureExt;
use futures::future::join_all;
use longarm_executor::protocol::JobId;
use uuid::Uuid;

use super::notes::{Facts, note};
use crate::error::Result;
use crate::fields::{ExecutionId, McpId};
use crate::gate::Call;

/// No client gives up on a call sooner, so quick calls are spared the question.
const SOONEST_GIVEN_UP: Duration = Duration::from_millis(250);

/// In SQL: the token `$2` has not cancelled the id `$3` since this call, which is `$4` old, arrived.
macro_rules! not_cancelled {
    () => {
        "NOT EXISTS (SELECT FROM cancellations WHERE token_id = $2 AND mcp_id = $3 AND at > now() - $4::interval)"
    };
}

/// The runs whose results a call is about to return.
#[derive(Default)]
pub struct Delivery {
    /// These stay listed as jobs.
    pub jobs: Vec<ExecutionId>,
    /// These ended within the call, and are forgotten.
    pub ended: Vec<ExecutionId>,
    /// Some were started by an earlier call, which may still be under way, and must not start any of them again.
    pub follows_earlier_call: bool,
}

impl Delivery {
    pub fn of_earlier(run: ExecutionId) -> Self {
        Self { jobs: vec![run], ended: Vec::new(), follows_earlier_call: true }
    }

    /// Marks the results as delivered, unless the caller has hung up or cancelled. The same command sent after this is a
    /// deliberate repeat, and runs again. If this fails, a repeat in the next minute gets this outcome again, and is told so.
    pub async fn note(mut self, call: &Call) {
        let caller = &call.caller;
        if call.hang_up.is_cancelled() {
            return;
        }
        if self.follows_earlier_call {
            self.jobs.append(&mut self.ended);
        }
        let noted = caller.app.db.prompt(|db| {
            sqlx::query_as::<_, (Uuid, Uuid)>(concat!(
                "WITH ended AS (DELETE FROM jobs WHERE account_id = $1 AND id = ANY ($6) AND ",
                not_cancelled!(),
                ")
                 UPDATE jobs j SET delivered_at = now(), claimed = false
                 WHERE account_id = $1 AND id = ANY ($5) AND token_id = $2 AND ",
                not_cancelled!(),
                "
                 RETURNING id, (SELECT executor_boot_id FROM executions e WHERE e.id = j.id)"
            ))
            .bind(caller.account())
            .bind(caller.token())
            .bind(caller.mcp_id)
            .bind(caller.age())
            .bind(self.jobs.clone())
            .bind(self.ended.clone())
            .fetch_all(db)
            .boxed()
        });
        let delivered = noted.await.unwrap_or_default().into_iter().filter(|_| self.follows_earlier_call);
        // Their executors still take the same command for a resent call.
        join_all(delivered.map(async |(execution, boot_id)| {
            let job = JobId { account: caller.account().0, execution };
            caller.app.executors.named(boot_id)?.mark_delivered(job).await.ok()
        }))
        .await;
    }
}

/// The caller is being told that this run's outcome is unknown. Once its process has gone, a repeat runs.
pub async fn report_loss(call: &Call, run: ExecutionId) {
    let caller = &call.caller;
    if call.hang_up.is_cancelled() {
        return;
    }
    let noted = caller.app.db.prompt(|db| {
        let report = sqlx::query(concat!(
            "UPDATE jobs SET loss_reported_to = loss_reported_to || $2::uuid
             WHERE account_id = $1 AND id = $5 AND $2 <> ALL (loss_reported_to) AND ",
            not_cancelled!()
        ));
        report
            .bind(caller.account())
            .bind(caller.token())
            .bind(caller.mcp_id)
            .bind(caller.age())
            .bind(run)
            .execute(db)
            .boxed()
    });
    // At worst, the next repeat is told once more.
    let _ = noted.await;
}

/// A client that gave up on this call before it had a record may have sent it again already, and nothing marked this one.
/// Asked once the record is committed, so that a cancellation is seen here or else finds that record.
pub async fn was_given_up(call: &Call) -> Result<bool> {
    let caller = &call.caller;
    if caller.mcp_id.is_none() || caller.age() < SOONEST_GIVEN_UP {
        return Ok(false);
    }
    let is_wanted = caller.app.db.prompt(|db| {
        let is_wanted =
            sqlx::query(concat!("SELECT FROM tokens WHERE account_id = $1 AND id = $2 AND ", not_cancelled!()));
        is_wanted
            .bind(caller.account())
            .bind(caller.token())
            .bind(caller.mcp_id)
            .bind(caller.age())
            .fetch_optional(db)
            .boxed()
    });
    Ok(Box::pin(is_wanted).await?.is_none())
}

/// Marks the token's waiting calls that have this id as perhaps undelivered. It ends none of them, since clients that
/// share a token use the same ids.
pub async fn cancelled_by_client(call: &Call, id: McpId) -> Result<()> {
    let caller = &call.caller;
    let noted = caller.app.db.prompt(|db| {
        let noted = sqlx::query(
            "INSERT INTO cancellations VALUES ($1, $2, now()) ON CONFLICT (token_id, mcp_id) DO UPDATE SET at = now()",
        );
        noted.bind(caller.token()).bind(id).execute(db).boxed()
    });
    noted.await?;
    let waiting = caller.app.db.prompt(|db| {
        let waiting = sqlx::query_as::<_, (ExecutionId, Uuid, Vec<u8>)>(
            "SELECT id, executor_boot_id, digest FROM waits WHERE account_id = $1 AND token_id = $2 AND mcp_id = $3",
        );
        waiting.bind(caller.account()).bind(caller.token()).bind(id).fetch_all(db).boxed()
    });
    let marks = waiting.await?.into_iter().map(async |(run, boot_id, digest)| {
        // A record stays open for a moment after its answer, and for as long as its job runs. Its executor knows better.
        let job = JobId { account: caller.account().0, execution: run.0 };
        if let Some(executor) = caller.app.executors.named(boot_id)
            && matches!(executor.mark_undelivered(job).await, Ok(false))
        {
            return Ok(());
        }
        note(call, run, Facts { digest: Some(&digest), undelivered: Some(Default::default()), ..Facts::default() })
            .await
    });
    join_all(marks).await.into_iter().collect()
}
