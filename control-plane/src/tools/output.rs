//! A command's reply, as callers see it.

use longarm_executor::protocol::{Captured, End};
use schemars::JsonSchema;
use serde::Serialize;

use super::job_cursor::JobCursor;
use crate::fields::ExecutionId;
use crate::jobs::{Begun, Seen};

const STILL_RUNNING: &str = "The wait ran out, and the command is still running. Do not run it again: follow it with \
    get_job, or end it with cancel_job. If Longarm crashes it may die, so use background or systemd for long work.";
const CHILD_RUNNING: &str = "The command has exited, but a process that it started is still running and holds its \
    output, which get_job shows. Do not run it again. Redirect a background process's output to avoid this wait.";
const IN_BACKGROUND: &str = "It is running in the background. Do not run it again: follow it with get_job.";
const KILLED: &str = "The wait ran out, and all the command's processes were ended.";
const KILL_UNCONFIRMED: &str = "The wait ran out. Ending the command's processes was tried, but is not confirmed, so it may still be \
    running. Do not run it again: check with get_job or cancel_job.";
const NOT_FOUND: &str =
    "A program was not found. If ~/.profile, nvm or the like puts it on PATH, login_shell finds it.";
pub const REPLAYED: &str = "This is the outcome of an earlier call; nothing new ran.";
const WITHOUT_OUTPUT: &str = "This is the outcome of an earlier call, whose output is no longer held. Nothing new ran.";

/// Output stands last, so that a client which cuts the result leaves the status, the ids and the note.
#[derive(Serialize, JsonSchema)]
#[schemars(description = "")]
pub struct CommandResult {
    /// Negative for a signal; null on time-out.
    exit_code: Option<i32>,
    /// The wait ran out, and the process keeps running.
    timed_out: bool,
    duration_ms: u64,
    execution_id: ExecutionId,
    /// Only while something still runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    job_id: Option<ExecutionId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cursor: Option<String>,
    /// This is the outcome of an earlier call; nothing new ran.
    #[serde(skip_serializing_if = "Option::is_none")]
    replayed: Option<bool>,
    /// kill_on_timeout or cancel_job ended it.
    #[serde(skip_serializing_if = "Option::is_none")]
    cancelled: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stdout_truncated: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stderr_truncated: Option<bool>,
    stdout: String,
    /// The end of stdout, if it was cut.
    #[serde(skip_serializing_if = "Option::is_none")]
    stdout_tail: Option<String>,
    stderr: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    stderr_tail: Option<String>,
}

impl CommandResult {
    /// `is_paged` if the rest of cut output is held for `get_job`.
    pub fn new(
        Begun { id: execution_id, seen: Seen { reply, has_output }, replayed }: Begun,
        background: bool,
        is_paged: bool,
    ) -> Self {
        let timed_out = reply.end == End::TimedOut && !background;
        let is_job = background || reply.end.is_running() && !reply.cancelled;
        let note = match reply.end {
            End::TimedOut if reply.cancelled => Some(KILLED),
            End::TimedOut => Some(if background { IN_BACKGROUND } else { STILL_RUNNING }),
            End::ChildHoldsOutput(_) => Some(CHILD_RUNNING),
            _ if reply.cancelled => Some("It was cancelled."),
            _ if !has_output => Some(WITHOUT_OUTPUT),
            _ => None,
        };
        let rest = (is_paged && reply.is_cut()).then(|| {
            format!(
                "Only the start and the end of the output are shown. For the rest, within 10 minutes, call get_job with \
                 job_id {execution_id} and cursor {}.",
                JobCursor::after_starts(&reply, true)
            )
        });
        let not_found = hint_if_not_found(reply.end.exit_code(), &reply.stderr.head);
        let note = notes([(replayed && has_output).then_some(REPLAYED), note, rest.as_deref(), not_found]);
        let cursor = is_job.then(|| JobCursor::at_end(&reply).to_string());
        let ((stdout, stdout_tail), (mut stderr, stderr_tail)) = (shown(reply.stdout), shown(reply.stderr));
        if reply.end == End::Unreported {
            if !stderr.is_empty() && !stderr.ends_with('\n') {
                stderr.push('\n');
            }
            stderr.push_str("[terminated by signal]");
        }
        Self {
            exit_code: reply.end.exit_code(),
            timed_out,
            stdout,
            stderr,
            stdout_truncated: (!timed_out).then_some(stdout_tail.is_some()),
            stderr_truncated: (!timed_out).then_some(stderr_tail.is_some()),
            stdout_tail,
            stderr_tail,
            duration_ms: reply.duration.as_millis() as u64,
            execution_id,
            job_id: is_job.then_some(execution_id),
            cursor,
            replayed: replayed.then_some(true),
            cancelled: reply.cancelled.then_some(true),
            note,
        }
    }

    /// For a command with `login_shell`, which needs no hint at it.
    pub fn after_a_login(self) -> Self {
        Self {
            note: self.note.map(|note| note.replace(NOT_FOUND, "").trim().to_owned()).filter(|note| !note.is_empty()),
            ..self
        }
    }

    /// For a command with `kill_on_timeout`.
    pub fn after_a_kill(self) -> Self {
        Self { note: self.note.map(|note| note.replace(STILL_RUNNING, KILL_UNCONFIRMED)), ..self }
    }
}

/// In a pipeline or a list, only the shell's complaint tells.
pub fn hint_if_not_found(exit_code: Option<i32>, stderr: &str) -> Option<&'static str> {
    let is_complaint =
        |line: &str| line.ends_with(": command not found") || line.starts_with("sh: ") && line.ends_with(": not found");
    (exit_code == Some(127) || stderr.lines().any(is_complaint)).then_some(NOT_FOUND)
}

/// Those that apply, as one.
pub fn notes<'a>(notes: impl IntoIterator<Item = Option<&'a str>>) -> Option<String> {
    Some(notes.into_iter().flatten().collect::<Vec<_>>().join(" ")).filter(|note| !note.is_empty())
}

/// The text, and its tail if it was cut.
pub fn shown(Captured { head, omitted_chars, tail, .. }: Captured) -> (String, Option<String>) {
    match omitted_chars {
        0 => (head, None),
        more => (head + &format!("...[truncated, {more} more chars]"), Some(tail)),
    }
}
