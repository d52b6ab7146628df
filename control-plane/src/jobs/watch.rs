//! Asks servers after their background jobs, so that the record of one that nobody follows still closes.

use std::sync::Arc;

use futures::FutureExt;
use longarm_executor::protocol::View;
use tokio::sync::Semaphore;

use super::Job;
use crate::app::App;
use crate::error::Result;
use crate::executions::ON_THE_SERVER;
use crate::fields::{AccountId, ExecutionId};
use crate::gate::Call;
use crate::tokens::Caller;

static LOOKS: Semaphore = Semaphore::const_new(128);
/// In one round, so that one account's dead servers cannot take every look.
const MOST_FOR_AN_ACCOUNT: i64 = 8;

/// Each look is a login and a record, so an older job is asked after less often.
pub async fn look_at_due_jobs(app: &Arc<App>) -> Result<()> {
    let due = app.db.prompt(|db| {
        sqlx::query_as::<_, (ExecutionId, AccountId)>(
            "WITH open AS (
                 SELECT e.id, e.account_id, e.server_id, e.token_id, e.started_at,
                     coalesce((SELECT next_look_at FROM jobs WHERE id = e.id), e.started_at + interval '20 seconds') AS due_at
                 FROM executions e WHERE e.ended_at IS NULL AND e.executor_boot_id = $1
             ), due AS (
                 SELECT *, row_number() OVER (PARTITION BY account_id ORDER BY due_at) AS place FROM open
                 WHERE due_at <= now() AND (SELECT NOT stopped AND NOT suspended FROM accounts WHERE id = open.account_id)
             )
             INSERT INTO jobs AS j (id, account_id, server_id, token_id, next_look_at)
             SELECT id, account_id, server_id, token_id,
                 now() + least(greatest((now() - started_at) / 5, interval '20 seconds'), interval '270 seconds')
             FROM due WHERE place <= $2 ORDER BY place, id LIMIT $3
             ON CONFLICT (id) DO UPDATE SET next_look_at = excluded.next_look_at WHERE coalesce(j.next_look_at <= now(), true)
             RETURNING id, account_id",
        )
        .bind(ON_THE_SERVER)
        .bind(MOST_FOR_AN_ACCOUNT)
        .bind(LOOKS.available_permits() as i64)
        .fetch_all(db)
        .boxed()
    });
    for (id, account) in due.await? {
        let (app, turn) = (app.clone(), LOOKS.acquire().await);
        // A look that fails is made again when the job is next due.
        tokio::spawn(async move {
            let _turn = turn;
            let call = Call::uncounted(Caller::for_longarm(&app, account).await?, "get_job");
            Job::find(&call, id).await?.look_if_it_ran(&call, View::default()).await.map(drop)
        });
    }
    Ok(())
}
