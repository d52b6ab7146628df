//! What keeps records true when no caller is there to close them.

use std::collections::HashMap;
use std::time::Duration;

use futures::FutureExt;
use longarm_executor::Process;
use longarm_executor::protocol::{News, Settle};
use uuid::Uuid;

use super::ON_THE_SERVER;
use crate::app::App;
use crate::audit::Part;
use crate::error::Result;
use crate::fields::ExecutionId;

/// Stores the outcomes that are known, tells the executors so, and fetches those that no call has seen.
pub async fn settle(app: &App) -> Result<()> {
    exchange(app, HashMap::new()).await;
    app.outcomes.store(&app.db).await
}

/// Closes records that were committed, but whose command never reached its executor.
pub async fn sweep(app: &App) -> Result<()> {
    let open: Vec<(Uuid, Vec<Uuid>)> = app
        .db
        .prompt(|db| {
            sqlx::query_as(
                "SELECT executor_boot_id, array_agg(id) FROM executions
                 WHERE ended_at IS NULL AND executor_boot_id > $1 AND started_at < now() - interval '10 seconds' GROUP BY 1",
            )
            .bind(ON_THE_SERVER)
            .fetch_all(db)
            .boxed()
        })
        .await?;
    exchange(app, open.into_iter().collect()).await;
    Ok(())
}

/// Closes the records of executors that are gone, and of background jobs whose end nobody has seen in 30 days. Their
/// commands may have run.
pub async fn close_orphans(app: &App, alive: &[Uuid], older_than: Duration) -> Result<()> {
    // What this replica saw of them is better than unknown.
    app.outcomes.store(&app.db).await?;
    let closed = app.db.prompt(|db| {
        sqlx::query(concat!(
            "WITH closed AS (
                 UPDATE executions SET ended_at = now(), error = 'outcome_unknown'
                 WHERE ended_at IS NULL AND executor_boot_id <> ALL ($2)
                     AND started_at <= now() - CASE executor_boot_id WHEN $4 THEN interval '30 days' ELSE $3 END
                 RETURNING id, account_id, server_id, executor_boot_id, error, false AS undelivered
             ), ",
            super::after_closing!()
        ))
        .bind(Part::Outcome)
        .bind(alive.to_vec())
        .bind(older_than)
        .bind(ON_THE_SERVER)
        .execute(db)
        .boxed()
    });
    metrics::counter!("longarm_records_swept_total").increment(closed.await?.rows_affected());
    Ok(())
}

async fn exchange(app: &App, mut open: HashMap<Uuid, Vec<Uuid>>) {
    // An executor that misses what was stored offers it again, and the repeat changes nothing.
    let mut stored = app.outcomes.take_stored();
    let exchanges = app.executors.all().into_iter().map(|executor| {
        let boot_id = executor.boot_id();
        let request = Settle {
            stored: stored.remove(&boot_id).unwrap_or_default(),
            open: open.remove(&boot_id).unwrap_or_default(),
        };
        async move {
            let News { outcomes, processes } = executor.settle(request).await.unwrap_or_default();
            for outcome in outcomes {
                app.outcomes.queue(ExecutionId(outcome.execution), boot_id, outcome.into());
            }
            if !processes.is_empty() {
                // Without it, a repeat after a crash gets `outcome_unknown`, where it could have got `already_running`.
                let _ = store_processes(app, &processes).await;
            }
        }
    });
    futures::future::join_all(exchanges).await;
}

async fn store_processes(app: &App, processes: &[(Uuid, Process)]) -> Result<()> {
    let (ids, processes): (Vec<_>, Vec<_>) =
        processes.iter().map(|(id, process)| (*id, process.as_str().to_owned())).unzip();
    let stored = app.db.prompt(|db| {
        sqlx::query(
            "WITH started AS (
                 SELECT * FROM unnest($1::uuid[], $2::text[]) AS started (id, process)
             ), waiting AS (
                 UPDATE waits w SET process = started.process FROM started JOIN executions e USING (id)
                 WHERE (w.account_id, w.server_id, w.executor_boot_id, w.id) = (e.account_id, e.server_id, e.executor_boot_id, e.id)
             )
             UPDATE jobs j SET process = started.process FROM started WHERE j.id = started.id AND j.process IS NULL",
        )
        .bind(ids.clone())
        .bind(processes.clone())
        .execute(db)
        .boxed()
    });
    stored.await.map(drop)
}
