//! One job: finding it, looking at it, and cancelling it.

use std::time::Duration;

use chrono::{DateTime, Utc};
use futures::FutureExt;
use longarm_executor::protocol::{End, JobId, Look, Reply, View};
use longarm_executor::{Cancellation, Process};
use schemars::JsonSchema;
use serde::Serialize;
use tokio::time::{Instant, sleep};
use uuid::Uuid;

use super::notes::{Facts, note};
use super::{report_loss, spool};
use crate::error::{Code, Error, Result};
use crate::executions::ON_THE_SERVER;
use crate::fields::{ExecutionId, ServerId};
use crate::gate::Call;

/// How often a record is read while no executor answers for it.
pub(super) const ASK_AGAIN: Duration = Duration::from_millis(200);
/// After its processes have gone, for the news to arrive.
const CONFIRMATION_WAIT: Duration = Duration::from_secs(2);

/// The jobs that the token `$1` of the account `$2` may reach at this moment, in a call that is `$3` old.
macro_rules! reachable_jobs {
    () => {
        concat!(
            "SELECT e.id, e.server_id, e.server_name, e.executor_boot_id, e.started_at, e.ended_at, e.exit_code, e.error,
                 e.duration_ms, e.command_chars, e.label, t.name AS token_name, ", super::is_a_command!(), " AS is_a_command,
                 coalesce(j.process, (SELECT process FROM waits w WHERE (w.account_id, w.server_id, w.executor_boot_id, w.id)
                     = (e.account_id, e.server_id, e.executor_boot_id, e.id))) AS process,
                 coalesce(j.plain_text, false) AS plain_text, coalesce(j.cancels > 0, false) AS cancelled,
                 j.ended_at IS NOT NULL AS known_to_be_over, j.digest IS NOT NULL AS is_noted,
                 coalesce($1 = ANY (j.loss_reported_to) OR e.token_id <> $1 AND j.loss_reported_to <> '{}'
                     OR e.ended_at < now() - interval '1 hour', false) AS loss_reported,
                 e.token_id = $1 AND ", super::is_owed!("e.ended_at", "$3"), " AS owes_result
             FROM executions e LEFT JOIN jobs j USING (id) LEFT JOIN tokens t ON t.id = e.token_id
             WHERE e.account_id = $2
                 AND (SELECT true FROM permitted_servers p WHERE p.token_id = $1 AND p.id = e.server_id)"
        )
    };
}
pub(super) use reachable_jobs;

/// Holding one proves that the caller may reach it.
#[derive(sqlx::FromRow)]
pub struct Job {
    pub id: ExecutionId,
    pub server_id: ServerId,
    pub server_name: String,
    pub started_at: DateTime<Utc>,
    pub command_chars: i32,
    pub label: Option<String>,
    pub token_name: Option<String>,
    /// And not one of Longarm's own scripts.
    pub(super) is_a_command: bool,
    pub(super) executor_boot_id: Uuid,
    pub(super) ended_at: Option<DateTime<Utc>>,
    exit_code: Option<i32>,
    error: Option<String>,
    duration_ms: Option<i64>,
    pub(super) process: Option<String>,
    pub(super) plain_text: bool,
    cancelled: bool,
    pub(super) known_to_be_over: bool,
    /// Its row has its digest. Without that, its caller is taken to be still waiting, or to have had its result.
    pub(super) is_noted: bool,
    /// Somebody has been told that its outcome is unknown, or that is too long ago to be news. The token that started it
    /// must have been told itself.
    pub(super) loss_reported: bool,
    /// This token started it, got no result, and may still resend the call.
    pub owes_result: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Running,
    Finished,
    Cancelled,
    Lost,
}

pub struct Seen {
    pub reply: Reply,
    /// False if only the record was there to read.
    pub has_output: bool,
}

impl Seen {
    pub fn state(&self) -> State {
        match self.reply.end {
            end if end.is_running() => State::Running,
            _ if self.reply.cancelled => State::Cancelled,
            End::Lost => State::Lost,
            _ => State::Finished,
        }
    }
}

fn no_such_job() -> Error {
    Code::NotFound.with("there is no such job, or this token cannot act on its server. list_jobs shows those it can.")
}

impl Job {
    pub async fn find(call: &Call, id: ExecutionId) -> Result<Self> {
        Some(Self::find_any(call, id).await?).filter(|job| job.is_a_command).ok_or_else(no_such_job)
    }

    /// Also one of Longarm's own scripts, whose call may be resent.
    pub(super) async fn find_any(call: &Call, id: ExecutionId) -> Result<Self> {
        let caller = &call.caller;
        let found = caller.app.db.prompt(|db| {
            let job = sqlx::query_as(concat!(reachable_jobs!(), " AND e.id = $4"));
            job.bind(caller.token()).bind(caller.account()).bind(caller.age()).bind(id).fetch_optional(db).boxed()
        });
        found.await?.ok_or_else(no_such_job)
    }

    pub fn is_background(&self) -> bool {
        self.executor_boot_id == ON_THE_SERVER
    }

    /// For a caller who is told what is seen.
    pub async fn look(&mut self, call: &Call, view: View) -> Result<Seen> {
        let seen =
            self.look_if_it_ran(call, view).await?.ok_or_else(|| Code::NotFound.with("that command never ran."))?;
        if seen.reply.end == End::Lost && !self.loss_reported {
            report_loss(call, self.id).await;
        }
        Ok(seen)
    }

    /// `None` is proof that the command did not run, and never will.
    pub(super) async fn look_if_it_ran(&mut self, call: &Call, view: View) -> Result<Option<Seen>> {
        if self.is_background() && self.process.is_none() {
            call.caller.app.outcomes.store(&call.caller.app.db).await?;
            *self = Self::find_any(call, self.id).await?;
        }
        let mut seen = match self.is_background() && self.on_record().is_some() {
            true => spool::look(call, self, view).await?,
            false => call.while_permitted(self.server_id, self.ask_executor(call, view)).await??,
        };
        let (end, process) = seen.as_ref().map(|seen| (seen.reply.end, seen.reply.process.as_ref())).unzip();
        let new_process = process.flatten().map(Process::as_str).filter(|_| self.process.is_none()).map(str::to_owned);
        let is_running = end.is_some_and(End::is_running);
        if !is_running || new_process.is_some() {
            // A lost job's process may run on, so it still stands in the way of a repeat.
            let is_over = !is_running && end != Some(End::Lost);
            let was_cancelled = call.caller.app.db.prompt(|db| {
                let over = sqlx::query_scalar(
                    "UPDATE jobs SET ended_at = coalesce(ended_at, CASE WHEN $4 THEN coalesce($3, now()) END), process = coalesce(process, $5)
                     WHERE account_id = $1 AND id = $2 RETURNING cancels > 0",
                );
                let over = over.bind(call.caller.account()).bind(self.id).bind(self.ended_at);
                over.bind(is_over).bind(new_process.clone()).fetch_optional(db).boxed()
            });
            let was_cancelled = was_cancelled.await?.unwrap_or(false) && !is_running;
            seen.iter_mut().for_each(|seen| seen.reply.cancelled |= was_cancelled);
        }
        self.process = self.process.take().or(new_process);
        Ok(seen)
    }

    pub(super) fn process(&self) -> Option<Process> {
        self.process.as_ref()?.parse().ok()
    }

    async fn ask_executor(&mut self, call: &Call, view: View) -> Result<Option<Seen>> {
        let (app, deadline) = (&call.caller.app, Instant::now() + view.wait);
        loop {
            let view = View { wait: deadline - Instant::now(), ..view.clone() };
            let look = Look { job: JobId { account: call.caller.account().0, execution: self.id.0 }, view };
            if let Some(executor) = app.executors.named(self.executor_boot_id)
                && let Ok(Some(reply)) = executor.look(look).await
            {
                return Ok(Some(Seen { reply, has_output: true }));
            }
            app.outcomes.store(&app.db).await?;
            *self = Self::find_any(call, self.id).await?;
            if self.ended_at.is_some() || Instant::now() >= deadline {
                return Ok(self.on_record());
            }
            sleep(ASK_AGAIN).await;
        }
    }

    /// `None` if the record says that it did not run.
    pub(super) fn on_record(&self) -> Option<Seen> {
        let end = match (self.exit_code, &self.error) {
            (Some(code), _) => End::Exited(code),
            (None, None) => End::TimedOut,
            (None, Some(error)) => (error.parse() == Ok(Code::OutcomeUnknown)).then_some(End::Lost)?,
        };
        let so_far = (self.ended_at.unwrap_or_else(Utc::now) - self.started_at).to_std().unwrap_or_default();
        let duration = self.duration_ms.map_or(so_far, |ms| Duration::from_millis(ms.unsigned_abs()));
        let reply =
            Reply { process: self.process(), cancelled: self.cancelled, ..Reply::without_output(end, duration) };
        Some(Seen { reply, has_output: false })
    }

    pub async fn cancel(&mut self, call: &Call) -> Result<(Seen, Cancellation)> {
        let seen = self.look(call, View::default()).await?;
        let Some(process) = self.process() else {
            return Ok((seen, Cancellation::Unconfirmed));
        };
        // One that has ended may have left processes behind.
        let ended_at = self.ended_at.unwrap_or(self.started_at + seen.reply.duration);
        let ended_ago = seen.reply.end.exit_code().map(|_| (Utc::now() - ended_at).to_std().unwrap_or_default());
        // Counted before the signal is sent, so that a call which waits for the job reports it as cancelled, not finished.
        let count = |cancels| note(call, self.id, Facts { cancels, ..Facts::default() });
        count(1).await?;
        let call = &call.as_job_tool("cancel_job");
        let permit = call.permit(self.server_id, &self.id.to_string()).await;
        let ran = async { call.act(permit?, process.cancel(ended_ago)).await };
        let cancellation = ran.await.and_then(|ran| Ok(Cancellation::of(ran.reply()?.end.exit_code())));
        if !matches!(cancellation, Ok(Cancellation::Terminated | Cancellation::Killed | Cancellation::Survived)) {
            count(-1).await?;
        }
        let cancellation = cancellation.map_err(|error| Error {
            message: error.message.replace("The command did not run.", "The job was not cancelled."),
            ..error
        })?;
        let seen = self.look(call, View { wait: CONFIRMATION_WAIT, ..View::default() }).await?;
        let is_doubtful = cancellation.is_confirmed() && seen.has_output && seen.state() == State::Running;
        Ok((seen, if is_doubtful { Cancellation::Unconfirmed } else { cancellation }))
    }
}
