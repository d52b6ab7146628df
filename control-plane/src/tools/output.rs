//! A command's reply, as callers see it.

use longarm_executor::protocol::{Captured, End, Reply};
use schemars::JsonSchema;
use serde::Serialize;

use crate::fields::ExecutionId;

const STILL_RUNNING: &str = "The wait ran out, and the command is still running. Do not run it again: check on it with \
    another command. For long work, start it with systemd-run, or with nohup and a log file.";
const CHILD_RUNNING: &str = "The command has exited, but a process that it started is still running and holds its \
    output. Do not run it again. Redirect a background process's output to a file to avoid this wait.";

#[derive(Serialize, JsonSchema)]
pub struct CommandResult {
    /// Negative for a signal; null on time-out.
    exit_code: Option<i32>,
    /// The wait ran out, and the process keeps running.
    timed_out: bool,
    stdout: String,
    stderr: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    stdout_truncated: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stderr_truncated: Option<bool>,
    /// The end of stdout, if it was cut.
    #[serde(skip_serializing_if = "Option::is_none")]
    stdout_tail: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stderr_tail: Option<String>,
    duration_ms: u64,
    execution_id: ExecutionId,
    /// Only while something still runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    job_id: Option<ExecutionId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cursor: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<&'static str>,
}

impl CommandResult {
    pub fn new(execution_id: ExecutionId, reply: Reply) -> Self {
        let timed_out = reply.end == End::TimedOut;
        let note = match reply.end {
            End::TimedOut => Some(STILL_RUNNING),
            End::ChildHoldsOutput(_) => Some(CHILD_RUNNING),
            End::Exited(_) | End::Unreported => None,
        };
        let cursor = note.map(|_| format!("{}:{}", reply.stdout.total_chars, reply.stderr.total_chars));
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
            job_id: note.map(|_| execution_id),
            cursor,
            note,
        }
    }
}

/// The text, and its tail if it was cut.
fn shown(Captured { head, omitted_chars, tail, .. }: Captured) -> (String, Option<String>) {
    match omitted_chars {
        0 => (head, None),
        more => (head + &format!("...[truncated, {more} more chars]"), Some(tail)),
    }
}
