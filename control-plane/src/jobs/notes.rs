//! A job's row: what is known of a command beyond its record.

use std::time::Duration;

use futures::FutureExt;
use longarm_executor::Process;

use crate::db::interval;
use crate::error::Result;
use crate::fields::ExecutionId;
use crate::gate::Call;

/// What to add to the row. Whatever is left out stays as it is.
#[derive(Default)]
pub struct Facts<'a> {
    pub digest: Option<&'a [u8]>,
    pub process: Option<&'a Process>,
    /// One more attempt to cancel it, or one less if that ended nothing.
    pub cancels: i32,
    /// Its caller has no result, and may resend the call until a minute after this time from now.
    pub undelivered: Option<Duration>,
    /// This is an executor's word, which is out of date if a replica has noted the digest already.
    pub unless_noted: bool,
}

pub async fn note(call: &Call, id: ExecutionId, facts: Facts<'_>) -> Result<()> {
    let noted = call.caller.app.db.prompt(|db| {
        // Whoever cancels a job knows of it, and so is owed no result.
        sqlx::query(
            "INSERT INTO jobs AS j (id, account_id, server_id, token_id, digest, process, cancels, undelivered_at)
             SELECT id, account_id, server_id, token_id, $3, $4, $5, now() + $6 FROM executions WHERE account_id = $1 AND id = $2
             ON CONFLICT (id) DO UPDATE SET digest = coalesce(j.digest, $3), process = coalesce($4, j.process),
                 cancels = j.cancels + $5, claimed = j.claimed AND $5 = 0,
                 undelivered_at = CASE WHEN $5 = 0 THEN greatest(excluded.undelivered_at, j.undelivered_at) END
             WHERE NOT $7 OR j.digest IS NULL",
        )
        .bind(call.caller.account())
        .bind(id)
        .bind(facts.digest.map(<[u8]>::to_vec))
        .bind(facts.process.map(|process| process.as_str().to_owned()))
        .bind(facts.cancels)
        .bind(facts.undelivered.map(interval))
        .bind(facts.unless_noted)
        .execute(db)
        .boxed()
    });
    noted.await.map(drop)
}

pub struct Claim<'a> {
    pub digests: &'a [Vec<u8>],
    pub passed: &'a [ExecutionId],
    pub plain_text: bool,
    /// How long its call may still take.
    pub answered_within: Duration,
}

/// Makes the row before the command is sent, as undelivered. False if another call of this token got there first: a
/// retry of a fleet call catches up with the first call, and then both reach each server at the same moment.
pub async fn claim(call: &Call, id: ExecutionId, claim: Claim<'_>) -> Result<bool> {
    let claimed = call.caller.app.db.prompt(|db| {
        sqlx::query_scalar(concat!(
            "WITH claimed AS (
                 INSERT INTO jobs (id, account_id, server_id, token_id, digest, plain_text, undelivered_at, claimed)
                 SELECT id, account_id, server_id, token_id, ($3::bytea[])[1], $5, now() + $6, true FROM executions e
                 WHERE account_id = $1 AND id = $2 AND NOT EXISTS (
                     SELECT FROM jobs j WHERE j.digest = ANY ($3) AND (j.server_id, j.token_id) = (e.server_id, e.token_id)
                         AND j.id <> ALL ($4) AND ", super::is_owed!("j.ended_at", "$7"), ")
                 ON CONFLICT DO NOTHING RETURNING id
             )
             SELECT EXISTS (TABLE claimed) OR EXISTS (SELECT FROM jobs WHERE id = $2 AND claimed)"
        ))
        .bind(call.caller.account())
        .bind(id)
        .bind(claim.digests.to_vec())
        .bind(claim.passed.to_vec())
        .bind(claim.plain_text)
        .bind(interval(claim.answered_within))
        .bind(call.caller.age())
        .fetch_one(db)
        .boxed()
    });
    claimed.await
}

/// For a run that is no reason not to run its command again. A lost one stays in the way of the token that started it,
/// until that token has heard of the loss.
pub async fn release(call: &Call, id: ExecutionId, is_over: bool) -> Result<()> {
    let released = call.caller.app.db.prompt(|db| {
        sqlx::query(
            "UPDATE jobs SET claimed = claimed AND token_id <> $3, ended_at = coalesce(ended_at, CASE
                 WHEN $4 AND (token_id = ANY (loss_reported_to || $3::uuid) OR id < first_id_at(now() - interval '1 day')) THEN now() END)
             WHERE account_id = $1 AND id = $2",
        )
        .bind(call.caller.account())
        .bind(id)
        .bind(call.caller.token())
        .bind(is_over)
        .execute(db)
        .boxed()
    });
    released.await.map(drop)
}
