//! Closing records, in batches and off the caller's path.

use std::collections::{BTreeMap, HashMap};

use chrono::{DateTime, Utc};
use futures::FutureExt;
use longarm_executor::protocol::Outcome;
use parking_lot::Mutex;
use uuid::Uuid;

use crate::audit::Part;
use crate::db::Db;
use crate::error::{Code, Result};
use crate::fields::ExecutionId;

const BATCH: usize = 2000;

/// What a record is closed with.
#[derive(Clone)]
pub struct Closing {
    pub ended_at: DateTime<Utc>,
    pub duration_ms: Option<i64>,
    pub timed_out: bool,
    /// Its executor saw its caller go. If a replica died, nobody else knows that.
    pub undelivered: bool,
    pub result: Result<i32, Code>,
}

impl Closing {
    pub fn now(result: Result<i32, Code>) -> Self {
        Self { ended_at: Utc::now(), duration_ms: None, timed_out: false, undelivered: false, result }
    }
}

impl From<Outcome> for Closing {
    fn from(outcome: Outcome) -> Self {
        Self {
            ended_at: outcome.ended_at.into(),
            duration_ms: outcome.duration.map(|duration| duration.as_millis() as i64),
            timed_out: outcome.timed_out,
            undelivered: outcome.undelivered,
            result: outcome.result.map_err(Code::from),
        }
    }
}

#[derive(Default)]
pub struct Outcomes {
    /// By execution and the boot id of its executor. Sorted, so that replicas lock rows in one order.
    queued: Mutex<BTreeMap<(ExecutionId, Uuid), Closing>>,
    /// What each executor may now forget.
    stored: Mutex<HashMap<Uuid, Vec<Uuid>>>,
    storing: tokio::sync::Mutex<()>,
}

impl Outcomes {
    pub fn queue(&self, execution: ExecutionId, boot_id: Uuid, closing: Closing) {
        self.queued.lock().entry((execution, boot_id)).or_insert(closing);
    }

    pub fn take_stored(&self) -> HashMap<Uuid, Vec<Uuid>> {
        std::mem::take(&mut self.stored.lock())
    }

    /// Writes all that was queued before this call. What fails stays queued.
    pub async fn store(&self, db: &Db) -> Result<()> {
        let _alone = self.storing.lock().await;
        let queued: Vec<_> = self.queued.lock().iter().map(|(key, closing)| (*key, closing.clone())).collect();
        metrics::gauge!("longarm_outcomes_queued").set(queued.len() as f64);
        for batch in queued.chunks(BATCH) {
            write(db, batch).await?;
            let (mut queued, mut stored) = (self.queued.lock(), self.stored.lock());
            for (key @ (execution, boot_id), _) in batch {
                queued.remove(key);
                stored.entry(*boot_id).or_default().push(execution.0);
            }
        }
        Ok(())
    }
}

async fn write(db: &Db, batch: &[((ExecutionId, Uuid), Closing)]) -> Result<()> {
    let (ids, boot_ids): (Vec<_>, Vec<_>) = batch.iter().map(|(key, _)| *key).unzip();
    let closings = || batch.iter().map(|(_, closing)| closing);
    db.prompt(|db| {
        // A closed record never changes, and only the executor that it names can close it.
        sqlx::query(concat!(
            "WITH closed AS (
                 UPDATE executions e SET ended_at = o.ended_at, duration_ms = o.duration_ms, timed_out = o.timed_out,
                     exit_code = o.exit_code, error = o.error
                 FROM unnest($2::uuid[], $3::uuid[], $4::timestamptz[], $5::bigint[], $6::boolean[], $7::integer[], $8::text[], $9::boolean[])
                     AS o (id, boot_id, ended_at, duration_ms, timed_out, exit_code, error, undelivered)
                 WHERE e.id = o.id AND e.executor_boot_id = o.boot_id AND e.ended_at IS NULL
                 RETURNING e.id, e.account_id, e.server_id, e.executor_boot_id, e.error, o.undelivered
             ), ",
            super::after_closing!()
        ))
        .bind(Part::Outcome)
        .bind(&ids)
        .bind(&boot_ids)
        .bind(closings().map(|closing| closing.ended_at).collect::<Vec<_>>())
        .bind(closings().map(|closing| closing.duration_ms).collect::<Vec<_>>())
        .bind(closings().map(|closing| closing.timed_out).collect::<Vec<_>>())
        .bind(closings().map(|closing| closing.result.ok()).collect::<Vec<_>>())
        .bind(closings().map(|closing| closing.result.err().map(<&str>::from)).collect::<Vec<_>>())
        .bind(closings().map(|closing| closing.undelivered).collect::<Vec<_>>())
        .execute(db)
        .boxed()
    })
    .await
    .map(drop)
}
