use std::time::Duration;

use axum::http::Method;
use longarm_executor::protocol::Command;
use schemars::JsonSchema;
use serde::Deserialize;

use super::command::{MOST_COMMAND_CHARS, checked};
use super::output::CommandResult;
use super::{Effect, Spec, Tool, for_model};
use crate::error::{Error, Result};
use crate::fields::{ExternalId, Label, ServerId};
use crate::gate::Call;
use crate::jobs::{self, Manner, Start};
use crate::limits::Cost;
use crate::operation::Operation;
use crate::tokens::Scope;

/// Run a shell command on a server as its login user, usually root. Each call is a fresh bash (or sh) in the home
/// directory, with no terminal: directory and variables do not carry over. A non-zero exit is a result, not an error.
/// On a time-out the command keeps running: follow it with get_job, and never repeat it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RunServerCommand {
    server_id: ServerId,
    /// Any number of lines. It must not ask questions.
    #[schemars(length(min = 1, max = MOST_COMMAND_CHARS))]
    command: String,
    /// How long to wait, from 1 to 300; 60 if omitted, or 45 over MCP. Many clients give up at 60.
    timeout_seconds: Option<f64>,
    /// Text for its standard input, up to 1 MiB: for scripts, SQL and secrets.
    stdin: Option<String>,
    /// Log in afresh, e.g. after changing sshd, groups or /etc/environment.
    new_login: Option<bool>,
    /// With the PATH and variables of an interactive login (~/.profile, nvm).
    login_shell: Option<bool>,
    /// The cap on each of stdout and stderr, up to 64000. Over MCP without it, their starts and ends share 16 kB.
    max_output_chars: Option<std::num::NonZeroUsize>,
    /// Drop colour codes, and keep only the last state of progress lines.
    plain_text: Option<bool>,
    /// Return a job_id at once. The job lives on the server: use it for anything long.
    background: Option<bool>,
    /// End the command when the wait runs out.
    kill_on_timeout: Option<bool>,
    /// Calls with the same key run once in 24 hours.
    idempotency_key: Option<ExternalId>,
    label: Option<Label>,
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
        let (background, kill_on_timeout) = (self.background.unwrap_or(false), self.kill_on_timeout.unwrap_or(false));
        if background && kill_on_timeout {
            return Err(Error::invalid(
                "a background job has no wait for kill_on_timeout to end. Start the command with `timeout`. Nothing ran.",
            ));
        }
        let (max_output_chars, room) = for_model::output_limits(&call.caller, self.max_output_chars);
        let command = Command {
            new_login: self.new_login.unwrap_or(false),
            max_output_chars,
            room,
            kill_on_timeout,
            ..checked(self.command, self.stdin, self.timeout_seconds, self.plain_text)?
        };
        let login_shell = self.login_shell.unwrap_or(false);
        let start = Start {
            login_shell,
            manner: if background { Manner::Background } else { Manner::Waited },
            idempotency_key: self.idempotency_key.as_deref(),
            label: self.label.as_ref().map(|label| &*label.0),
            ..Start::new(self.server_id, command)
        };
        let result = CommandResult::new(jobs::start(call, start).await?, background, room.is_some());
        let result = if login_shell { result.after_a_login() } else { result };
        Ok(if kill_on_timeout { result.after_a_kill() } else { result })
    }
}
