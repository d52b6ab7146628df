//! Jobs: commands that outlive their call. An executor holds the output of one that timed out or lost its caller, and
//! a background job's lies on its server. A job's id is that of its record.

mod delivery;
mod job;
mod keys;
mod list;
mod notes;
mod spool;
mod start;
pub mod watch;

pub use self::delivery::{Delivery, cancelled_by_client, report_loss};
pub use self::job::{Job, Seen, State};
pub use self::list::{Listed, any_running, list};
pub use self::start::{Begun, Manner, Start, start};
use crate::app::App;
use crate::error::Result;

/// In SQL: whether a row of `jobs` that ended at that time owes its result to a call of its token that is so old.
macro_rules! is_owed {
    ($ended_at:literal, $age:literal) => {
        concat!(
            "undelivered_at IS NOT NULL AND greatest(undelivered_at, ",
            $ended_at,
            ") > now() - interval '60 seconds' - ",
            $age,
            "::interval AND (delivered_at IS NULL OR delivered_at > now() - ",
            $age,
            "::interval)"
        )
    };
}
pub(crate) use is_owed;
const _: () = assert!(longarm_executor::protocol::RESENT_WITHIN.as_secs() == 60);

/// The records of these tools are those of callers' own commands, in SQL.
macro_rules! is_a_command {
    () => {
        "tool IN ('run_server_command', 'run_fleet_command')"
    };
}
use is_a_command;

pub async fn drop_expired(app: &App) -> Result<()> {
    let dropped = sqlx::query(
        "WITH keys AS (
             DELETE FROM idempotency_keys WHERE expires_at < now()
         ), cancelled AS (
             DELETE FROM cancellations WHERE at < now() - interval '10 minutes'
         ), closed AS (
             DELETE FROM waits w WHERE id < first_id_at(now() - interval '10 minutes')
                 AND NOT EXISTS (SELECT FROM executions e WHERE e.id = w.id AND e.ended_at IS NULL)
         ), delivered AS (
             UPDATE jobs SET undelivered_at = NULL
             WHERE undelivered_at IS NOT NULL AND delivered_at BETWEEN now() - interval '1 day' AND now() - interval '10 minutes'
         )
         DELETE FROM jobs j WHERE id < first_id_at(now() - interval '7 days')
             AND NOT EXISTS (SELECT FROM executions e WHERE e.id = j.id AND coalesce(e.ended_at, now()) > now() - interval '7 days')",
    );
    Ok(dropped.execute(&app.db.pool).await.map(drop)?)
}
