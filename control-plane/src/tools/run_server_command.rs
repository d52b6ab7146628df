use std::time::Duration;

use axum::http::Method;
use longarm_executor::protocol::Command;
use schemars::JsonSchema;
use serde::Deserialize;

use super::output::CommandResult;
use super::{Effect, Spec, Tool};
use crate::error::{Code, Error, Result};
use crate::fields::ServerId;
use crate::gate::Call;
use crate::limits::Cost;
use crate::operation::Operation;
use crate::tokens::Scope;

const MOST_COMMAND_CHARS: usize = 8192;
const MOST_STDIN_BYTES: usize = 1 << 20;
const MOST_OUTPUT_CHARS: usize = 64_000;

/// Run a shell command on a server as its login user, usually root. Each call is a fresh bash (or sh) in the home
/// directory, with no terminal: directory and variables do not carry over. A non-zero exit is a result, not an error.
/// On a time-out the command keeps running: never repeat it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RunServerCommand {
    /// From list_servers.
    server_id: ServerId,
    /// Any number of lines. It must not ask questions.
    #[schemars(length(min = 1, max = MOST_COMMAND_CHARS))]
    command: String,
    /// How long to wait, from 1 to 300; 60 if omitted.
    timeout_seconds: Option<f64>,
    /// Text for its standard input, up to 1 MiB: for scripts, SQL and secrets.
    stdin: Option<String>,
    /// Log in afresh, e.g. after changing sshd, groups or /etc/environment.
    new_login: Option<bool>,
    /// A lower cap than 64000 on each of stdout and stderr.
    max_output_chars: Option<std::num::NonZeroUsize>,
    /// Drop colour codes, and keep only the last state of progress lines.
    plain_text: Option<bool>,
}

impl Tool for RunServerCommand {
    const SPEC: Spec = Spec {
        name: "run_server_command",
        title: "Run a command on a server",
        scope: Scope::ServersExec,
        cost: Cost::Command,
        effect: Effect::Anything,
        method: Method::POST,
        path: "/api/v1/servers/{server_id}/exec",
    };
}

impl Operation for RunServerCommand {
    type Context = Call;
    type Output = CommandResult;
    const DEADLINE: Option<Duration> = None;

    async fn perform(self, call: &Call) -> Result<CommandResult> {
        check_command(&self.command)?;
        if self.stdin.as_ref().is_some_and(|stdin| stdin.len() > MOST_STDIN_BYTES) {
            return Err(Error::invalid("stdin: must be 1 MiB at most, as UTF-8. Nothing ran."));
        }
        let command = Command {
            text: self.command.into(),
            stdin: self.stdin.map(Into::into),
            wait: wait(self.timeout_seconds),
            new_login: self.new_login.unwrap_or(false),
            max_output_chars: self.max_output_chars.map_or(MOST_OUTPUT_CHARS, |cap| cap.get().min(MOST_OUTPUT_CHARS)),
            plain_text: self.plain_text.unwrap_or(false),
        };
        let ran = call.run(self.server_id, command).await?;
        Ok(CommandResult::new(ran.execution, ran.reply()?))
    }
}

fn wait(seconds: Option<f64>) -> Duration {
    Duration::from_secs_f64(seconds.unwrap_or(60.0).clamp(1.0, 300.0))
}

fn check_command(command: &str) -> Result<()> {
    let fault = if command.trim().is_empty() {
        "the command is empty. Give one to run."
    } else if command.chars().nth(MOST_COMMAND_CHARS).is_some() {
        "the command has more than 8192 characters. Pass a long script in stdin, with the command: eval \"$(cat)\""
    } else if command.contains('\0') {
        "the command holds a NUL character. Write it as printf '\\0'."
    } else {
        return Ok(());
    };
    Err(Code::InvalidCommand.with(fault))
}

#[test]
fn a_wait_moves_to_the_nearer_bound() {
    assert_eq!([None, Some(-5.0), Some(299.0), Some(1e30)].map(|seconds| wait(seconds).as_secs()), [60, 1, 299, 300]);
}
