//! An account's jobs, each as it stands now.

use std::time::Duration;

use futures::future::join_all;
use longarm_executor::protocol::{End, View};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::job::reachable_jobs;
use super::{Job, Seen, State};
use crate::actor::InAccount;
use crate::error::Result;
use crate::fields::{Cursor, ExecutionId, Page, PageSize, ServerId, TokenId};
use crate::gate::Call;

/// For asking after the jobs that were running when last seen. Those that do not answer are shown as they were.
const ASKING_TIME: Duration = Duration::from_secs(5);
const ASKED_AT_ONCE: usize = 16;

/// The ids of the account `$2` that are jobs, or with `$8` those that may be running. A command that is still being
/// waited for is one too, since its caller may have vanished unnoticed.
macro_rules! job_ids {
    () => {
        concat!(
            "SELECT id FROM jobs WHERE account_id = $2 AND (ended_at IS NULL OR NOT $8)
         UNION SELECT id FROM executions WHERE account_id = $2 AND ended_at IS NULL
             AND started_at < now() - interval '1 second' AND ",
            super::is_a_command!()
        )
    };
}

pub struct Listed {
    pub job: Job,
    pub seen: Seen,
}

pub async fn list(
    call: &Call,
    (server, token, only_running): (Option<ServerId>, Option<TokenId>, bool),
    cursor: &Cursor,
    limit: PageSize,
) -> Result<Page<Listed>> {
    let (caller, app) = (&call.caller, &call.caller.app);
    app.outcomes.store(&app.db).await?;
    let jobs = sqlx::query_as(concat!(
        reachable_jobs!(),
        " AND e.id = ANY (ARRAY(",
        job_ids!(),
        ")) AND ($4::uuid IS NULL OR e.server_id = $4) AND ($5::uuid IS NULL OR e.token_id = $5)
           AND ($6::uuid IS NULL OR e.id < $6)
         ORDER BY e.id DESC LIMIT $7"
    ))
    .bind(caller.token())
    .bind(caller.account())
    .bind(caller.age())
    .bind(server)
    .bind(token)
    .bind(cursor.key::<ExecutionId>()?)
    .bind(limit.rows_to_fetch())
    .bind(only_running);
    let Page { items, next } = limit.page(jobs.fetch_all(&app.db.pool).await?, |job: &Job| job.id);

    let turns = Semaphore::new(ASKED_AT_ONCE);
    let listed = items.into_iter().filter(|job| job.is_a_command).map(async |mut job| {
        let mut seen = job.on_record();
        let is_lost = seen.as_ref().is_some_and(|seen| seen.reply.end == End::Lost);
        if !(is_lost || job.known_to_be_over && job.ended_at.is_some()) {
            let asked = timeout(ASKING_TIME, async {
                let _turn = turns.acquire().await;
                job.look_if_it_ran(call, View::default()).await
            });
            seen = asked.await.ok().and_then(Result::ok).unwrap_or(seen);
        }
        let seen = seen.filter(|seen| !only_running || seen.state() == State::Running)?;
        Some(Listed { job, seen })
    });
    Ok(Page { items: join_all(listed).await.into_iter().flatten().collect(), next })
}

/// Whether any command of the account, or of one token, was running when last seen.
pub async fn any_running(cx: &InAccount, token: Option<TokenId>) -> Result<bool> {
    cx.by.app.outcomes.store(&cx.by.app.db).await?;
    let any = sqlx::query_scalar(
        "SELECT EXISTS (SELECT FROM executions WHERE account_id = $1 AND ended_at IS NULL AND ($2::uuid IS NULL OR token_id = $2))
             OR EXISTS (SELECT FROM jobs j JOIN executions e USING (id)
                 WHERE j.account_id = $1 AND j.ended_at IS NULL AND e.error IS NULL AND ($2::uuid IS NULL OR j.token_id = $2))",
    );
    Ok(any.bind(cx.account).bind(token).fetch_one(cx.db()).await?)
}
