use std::num::NonZeroUsize;
use std::time::Duration;

use axum::http::Method;
use longarm_executor::protocol::{Captured, End, View};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::job_cursor::JobCursor;
use super::{Effect, Spec, Tool, for_model};
use crate::error::{Code, Error, Result};
use crate::fields::ExecutionId;
use crate::gate::Call;
use crate::jobs::{Delivery, Job, Seen, State};
use crate::limits::Cost;
use crate::operation::Operation;
use crate::tokens::Scope;

const MOST_TEXT_CHARS: usize = 200;
/// Of the call's deadline, for one last look if a slow login has made the wait overrun.
const LAST_LOOK: Duration = Duration::from_secs(3);

/// Wait for a job until it ends, wait_for_text appears or the time is up, and read its output from cursor on. It also
/// pages through a result that was cut.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetJob {
    job_id: ExecutionId,
    /// From 0 to 300; 30 if omitted, or 40 over MCP.
    wait_seconds: Option<f64>,
    /// From the last result; the start if omitted.
    cursor: Option<String>,
    /// Literal text on one line, looked for after cursor.
    wait_for_text: Option<String>,
    /// Return only this much of the end of each stream.
    tail_chars: Option<NonZeroUsize>,
    /// As in run_server_command.
    max_output_chars: Option<NonZeroUsize>,
}

#[derive(Serialize, JsonSchema)]
pub struct Progress {
    state: State,
    exit_code: Option<i32>,
    /// How much was dropped before this, because the buffer overflowed.
    #[serde(skip_serializing_if = "Option::is_none")]
    stdout_skipped: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stderr_skipped: Option<u64>,
    cursor: String,
    /// There is output after cursor already.
    more: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    text_found: Option<bool>,
    duration_ms: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<&'static str>,
    stdout: String,
    /// Over MCP, the very end, if stdout stops short of it.
    #[serde(skip_serializing_if = "String::is_empty")]
    stdout_tail: String,
    stderr: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    stderr_tail: String,
}

impl Tool for GetJob {
    const SPEC: Spec = Spec {
        name: "get_job",
        title: "Follow a job",
        scope: Scope::ServersExec,
        cost: Cost::Call,
        effect: Effect::ReadsServer,
        // Not GET, since wait_for_text is a piece of output, and proxies log URLs.
        method: Method::POST,
        path: "/api/v1/jobs/{job_id}/wait",
    };
}

impl Operation for GetJob {
    type Context = Call;
    type Output = Progress;
    const DEADLINE: Option<Duration> = None;

    async fn perform(self, call: &Call) -> Result<Progress> {
        let text = self.wait_for_text.filter(|text| !text.is_empty());
        if text.as_ref().is_some_and(|text| text.contains(['\n', '\0']) || text.chars().nth(MOST_TEXT_CHARS).is_some())
        {
            return Err(Error::invalid(format!(
                "wait_for_text: must be one line of {MOST_TEXT_CHARS} characters at most"
            )));
        }
        let (from, looks_for_text) = (JobCursor::parse(&self.cursor.unwrap_or_default())?, text.is_some());
        let (most_chars, room) = for_model::output_limits(&call.caller, self.tail_chars.or(self.max_output_chars));
        let view = View {
            from: from.places,
            most_chars,
            from_end: self.tail_chars.is_some(),
            room,
            ends_seen_at: from.ends_seen_at,
            wait: crate::fields::wait(self.wait_seconds, if call.deadline.is_some() { 40.0 } else { 30.0 }, 0.0),
            wait_for: text.map(Into::into),
        };
        let mut job = Job::find(call, self.job_id).await?;
        let seen = call.hang_up.run_until_cancelled(wait_and_look(call, &mut job, view)).await;
        let seen = seen.ok_or_else(|| Code::Unavailable.with("the caller hung up."))??;

        if job.owes_result && seen.state() != State::Running {
            Delivery::of_earlier(job.id).note(call).await;
        }
        let (state, mut reply) = (seen.state(), seen.reply);
        let (more, cursor) =
            (reply.is_cut(), if seen.has_output { JobCursor::after_starts(&reply, room.is_some()) } else { from });
        let [stdout_tail, stderr_tail] = [&mut reply.stdout.tail, &mut reply.stderr.tail]
            .map(|tail| room.map(|_| std::mem::take(tail)).unwrap_or_default());
        let skipped = |stream: &Captured| Some(stream.skipped_chars).filter(|chars| *chars > 0);
        let note = match (state, seen.has_output) {
            (State::Lost, _) if job.is_background() => {
                Some("It ended without a status, as at a reboot. Check what it did before running it again.")
            }
            (State::Lost, _) => {
                Some("Longarm lost touch with it, and it may still be running. Check before running it again.")
            }
            (State::Running, false) => Some("Its output cannot be reached at the moment. Ask again."),
            (_, false) => Some("Its output is no longer held."),
            _ if stdout_tail.len() + stderr_tail.len() > 0 => Some(
                "The _tail fields hold the very end of the output. Call again with cursor only if you need what lies between.",
            ),
            _ if more => Some("Call again with cursor for the rest, or with tail_chars for just the end."),
            _ if matches!(reply.end, End::ChildHoldsOutput(_)) => {
                Some("The shell has exited; a process that it started runs on.")
            }
            _ => super::output::hint_if_not_found(reply.end.exit_code(), &reply.stderr.head),
        };
        Ok(Progress {
            state,
            exit_code: reply.end.exit_code(),
            stdout_skipped: skipped(&reply.stdout),
            stderr_skipped: skipped(&reply.stderr),
            stdout: reply.stdout.head,
            stderr: reply.stderr.head,
            stdout_tail,
            stderr_tail,
            cursor: cursor.to_string(),
            more,
            text_found: looks_for_text.then_some(reply.matched),
            duration_ms: reply.duration.as_millis() as u64,
            note,
        })
    }
}

async fn wait_and_look(call: &Call, job: &mut Job, view: View) -> Result<Seen> {
    let mut without_deadline = call.clone();
    without_deadline.deadline = None;
    tokio::select! {
        biased;
        seen = job.look(&without_deadline, view.clone()) => return seen,
        () = call.caller.app.draining.cancelled() => {}
        () = call.nears_deadline(LAST_LOOK) => {}
    }
    job.look(call, View { wait: Duration::ZERO, ..view }).await
}
