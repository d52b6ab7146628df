//! Execution records: the fact of each command, and never its text or output.

mod fingerprint;
mod outcomes;
pub mod records;
pub mod upkeep;
pub mod usage;

/// What a background job's record names in place of an executor's boot id, since it outlives them all.
pub const ON_THE_SERVER: uuid::Uuid = uuid::Uuid::nil();

/// The rest of a statement that has closed some records, as `closed`, and has the outcome's `Part` as `$1`.
macro_rules! after_closing {
    () => {
        "waited AS (
             DELETE FROM waits w USING closed c
             WHERE (w.account_id, w.server_id, w.executor_boot_id, w.id) = (c.account_id, c.server_id, c.executor_boot_id, c.id)
             RETURNING w.id, w.account_id, w.server_id, w.token_id, w.digest, w.process, c.error, c.undelivered
         ), unanswered AS (
             INSERT INTO jobs AS j (id, account_id, server_id, token_id, digest, process, undelivered_at, ended_at)
             SELECT id, account_id, server_id, token_id, digest, process, CASE WHEN undelivered THEN now() END,
                 CASE WHEN error IS DISTINCT FROM 'outcome_unknown' THEN now() END
             FROM waited WHERE (error = 'outcome_unknown' OR undelivered) AND (SELECT true FROM accounts WHERE id = waited.account_id)
             ON CONFLICT (id) DO UPDATE SET digest = coalesce(j.digest, excluded.digest), process = coalesce(j.process, excluded.process)
         )
         INSERT INTO unsealed SELECT id, $1 FROM closed"
    };
}
use after_closing;

pub use self::fingerprint::fingerprint;
pub use self::outcomes::{Closing, Outcomes};
