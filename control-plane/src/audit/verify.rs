//! Checks records and events against their seals.

use std::time::Duration;

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sqlx::PgConnection;
use uuid::Uuid;

use super::seal::{self, DIGEST_BYTES, Part, Seal};
use super::sealer::is_ours;
use crate::actor::Operator;
use crate::app::App;
use crate::error::{Error, Result};
use crate::operation::Operation;

const SEALS_AT_ONCE: i64 = 20;
const LONGEST_SEALING_DELAY: chrono::TimeDelta = chrono::TimeDelta::minutes(5);
const MOST_LISTED: usize = 100;

/// Check every execution record and audit event against its seal.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct VerifyAudit {
    /// An "audit checkpoint" from the log or an earlier run. Without one, a cut-off end of the chain cannot be seen.
    checkpoint: Option<String>,
}

#[derive(Default, Serialize, JsonSchema)]
pub struct Report {
    intact: bool,
    /// Starts, outcomes and events that match their seals.
    verified: u64,
    /// Those that still wait for the sealer, and could not be checked.
    not_yet_sealed: u64,
    /// Retention has dropped what came before this.
    kept_since: Option<DateTime<Utc>>,
    /// Keep this for the next run.
    checkpoint: Option<String>,
    fault_count: u64,
    /// The first 100.
    faults: Vec<String>,
}

impl Report {
    fn fault(&mut self, fault: String) {
        self.fault_count += 1;
        if self.faults.len() < MOST_LISTED {
            self.faults.push(fault);
        }
    }

    fn row_fault(&mut self, what: &str, (id, part): (Uuid, Part)) {
        let row = match part {
            Part::Start => "record",
            Part::Outcome => "outcome of record",
            Part::Event => "event",
        };
        self.fault(format!("{what}: {row} {id}"));
    }
}

impl Operation for VerifyAudit {
    type Context = Operator;
    type Output = Report;
    const DEADLINE: Option<Duration> = None;

    async fn perform(self, Operator(by): &Operator) -> Result<Report> {
        let checkpoint = self.checkpoint.as_deref().map(parse_checkpoint).transpose()?;
        let mut db = by.app.db.pool.begin_with("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").await?;
        let mut report = Report::default();
        let head: Option<Seal> =
            sqlx::query_as("SELECT * FROM seals ORDER BY number DESC LIMIT 1").fetch_optional(&mut *db).await?;
        let head = head.filter(|head| head.is_genuine(&by.app.keys.fingerprint)).unwrap_or_default();
        report.checkpoint = (head.number > 0).then(|| head.checkpoint());
        report.kept_since = Some(head.horizon).filter(|horizon| horizon.timestamp() > 0);

        walk_chain(&by.app, &mut db, &head, &mut report).await?;
        find_strangers(&by.app, &mut db, head.horizon, &mut report).await?;
        if let Some((number, text)) = checkpoint.filter(|(number, _)| *number >= head.first_kept) {
            let seal: Option<Seal> =
                sqlx::query_as("SELECT * FROM seals WHERE number = $1").bind(number).fetch_optional(&mut *db).await?;
            if seal.is_none_or(|seal| seal.checkpoint() != text) {
                report.fault(format!("removed: the chain no longer reaches checkpoint {number}"));
            }
        }
        Ok(Report { intact: report.fault_count == 0, ..report })
    }
}

fn parse_checkpoint(text: &str) -> Result<(i64, String)> {
    let text = text.trim().trim_matches('"').to_lowercase();
    let number = text.split_once(':').filter(|(_, mac)| mac.len() == 64).and_then(|(number, _)| number.parse().ok());
    Ok((
        number.ok_or_else(|| Error::invalid("checkpoint: expected a number, a colon and 64 hexadecimal digits"))?,
        text,
    ))
}

async fn walk_chain(app: &App, db: &mut PgConnection, head: &Seal, report: &mut Report) -> Result<()> {
    let (mut last, mut last_mac) = (head.first_kept.max(1) - 1, None);
    loop {
        let next = sqlx::query_as("SELECT * FROM seals WHERE number > $1 ORDER BY number LIMIT $2");
        let seals: Vec<Seal> = next.bind(last).bind(SEALS_AT_ONCE).fetch_all(&mut *db).await?;
        if seals.is_empty() {
            return Ok(());
        }
        let mut sealed = Vec::new();
        for seal in &seals {
            if seal.number != last + 1 {
                report.fault(format!("removed: seals {} to {}", last + 1, seal.number - 1));
            } else if last_mac.is_some_and(|mac| mac != seal.previous) {
                report.fault(format!("edited: seal {} does not follow the one before", seal.number));
            }
            (last, last_mac) = (seal.number, Some(seal.mac.clone()));
            if !seal.is_genuine(&app.keys.fingerprint) {
                report.fault(format!("edited: seal {}, unless its key has left the fingerprint keys", seal.number));
                continue;
            }
            let entries = seal.ids.iter().copied().zip(seal.parts.iter().copied());
            sealed.extend(
                entries.zip(seal.digests.chunks(DIGEST_BYTES)).filter(|((id, _), _)| !is_before(*id, head.horizon)),
            );
        }
        let present = seal::digests(db, &sealed.iter().map(|(entry, _)| *entry).collect::<Vec<_>>()).await?;
        for (entry, digest) in sealed {
            match present.get(&entry) {
                Some(now) if now == digest => report.verified += 1,
                Some(_) => report.row_fault("edited", entry),
                None => report.row_fault("removed", entry),
            }
        }
    }
}

/// Rows that no seal covers: either they wait for the sealer, or Longarm never wrote them.
async fn find_strangers(app: &App, db: &mut PgConnection, horizon: DateTime<Utc>, report: &mut Report) -> Result<()> {
    use futures::TryStreamExt;
    let mut unsealed = sqlx::query_as::<_, (Uuid, Part, bool, Option<Vec<u8>>)>(
        "SELECT r.id, r.part, q.id IS NOT NULL, q.proof
         FROM (
             SELECT id, 1::smallint AS part FROM executions
             UNION ALL SELECT id, 2::smallint FROM executions WHERE ended_at IS NOT NULL OR exit_code IS NOT NULL OR error IS NOT NULL
             UNION ALL SELECT id, 3::smallint FROM events
             EXCEPT SELECT e.* FROM seals, unnest(ids, parts) e
         ) r
         LEFT JOIN unsealed q USING (id, part)",
    )
    .fetch(db);
    while let Some((id, part, queued, proof)) = unsealed.try_next().await? {
        if queued && is_ours(app, id, part, &proof) {
            report.not_yet_sealed += 1;
            // Whoever can stall the sealer could change these unseen. An outcome's id tells only when it started.
            if part != Part::Outcome && is_before(id, Utc::now() - LONGEST_SEALING_DELAY) {
                report.row_fault("overdue, so the sealer has been held up", (id, part));
            }
        } else if !is_before(id, horizon) {
            report.row_fault("inserted", (id, part));
        }
    }
    Ok(())
}

fn is_before(id: Uuid, horizon: DateTime<Utc>) -> bool {
    ((id.as_u128() >> 80) as i64) < horizon.timestamp_millis()
}
