use std::time::Duration;

use axum::http::Method;
use longarm_executor::fit::{self, Ends};
use longarm_executor::protocol::{Command, End, Reply};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::{Code, Result};
use crate::fields::{ExecutionId, ServerId};
use crate::gate::Call;
use crate::jobs::{self, Begun, Manner, Start};
use crate::limits::Cost;
use crate::operation::Operation;
use crate::programs::discovery::LOCATE;
use crate::programs::fields::{tidy_path, words};
use crate::programs::links::{self, Link};
use crate::programs::registry::Program;
use crate::script::{self, Script, unfinished_character};
use crate::tokens::Scope;
use crate::tools::output::{REPLAYED, notes};
use crate::tools::{Effect, Spec, Tool, for_model};

const MOST_PATH_BYTES: usize = 4095;
const OUTLASTS_CALL: &str = "It is still under way. Make exactly this call again: within an hour, that waits for its result, and runs nothing new.";
const MIDDLE_LEFT_OUT: &str = "The middle of the output did not fit, and is not held. A call with max_output_bytes shows it, but runs the operation again.";

/// Run an approved operation, with no shell and no input. See cli_describe first.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CliExecute {
    server_id: ServerId,
    cli: String,
    /// Exactly an operation's command.
    command: String,
    /// Exactly one of its argument_sets.
    args: Option<Vec<String>>,
    /// Absolute, and within directory_policy.
    working_directory: Option<String>,
    /// For stdout and stderr together, up to the program's own limit. Over MCP without it, their starts and ends share 16 kB.
    max_output_bytes: Option<std::num::NonZeroUsize>,
}

#[derive(Serialize, JsonSchema)]
pub struct Executed {
    /// Null on time-out.
    exit_code: Option<i32>,
    timed_out: bool,
    truncated: bool,
    working_directory: String,
    execution_id: ExecutionId,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
    stdout: String,
    stderr: String,
}

impl Tool for CliExecute {
    const SPEC: Spec = Spec {
        name: "cli_execute",
        title: "Run an approved operation",
        scope: Scope::ServersCli,
        cost: Cost::Command,
        effect: Effect::Anything,
        method: Method::POST,
        path: "/api/v1/servers/{server_id}/clis/{cli}/exec",
    };
}

impl Operation for CliExecute {
    type Context = Call;
    type Output = Executed;
    const DEADLINE: Option<Duration> = None;

    async fn perform(self, call: &Call) -> Result<Executed> {
        let link = links::find(&call.caller, self.server_id, &self.cli).await?;
        let (command, args) = (words(&self.command), self.args.unwrap_or_default());
        require_allowed(&link.program, &command, &args)?;
        let folder = self.working_directory.filter(|folder| !folder.is_empty()).map(absolute).transpose()?;

        let argv: Vec<&str> = command.split_whitespace().chain(args.iter().map(String::as_str)).collect();
        let (named, most) = (format!("{} {command}", &*link.program.id), link.program.max_output_bytes.get() as usize);
        let most = self.max_output_bytes.map_or(most, |asked| asked.get().min(most));
        let subject = [&[&*link.program.id], &argv[..]].concat().join(" ");
        let request = format!("{:?} {argv:?} {folder:?}", &*link.program.executable);
        let script = script(&link, &argv, folder).printing_up_to(most + MOST_PATH_BYTES + 2);
        let limit = Duration::from_secs(link.program.timeout_seconds.get().into());
        let start = Start {
            // The owner has set its time limit, and killing it any sooner could do harm.
            manner: Manner::OutlastsCall,
            stands_for: Some((&subject, request.as_bytes())),
            ..Start::new(self.server_id, Command { kill_children: true, ..script.within(limit).command() })
        };
        let Begun { id, seen, replayed } =
            jobs::start(&call.naming(&named), start).await.map_err(|error| match error.code {
                // The usual advice is about tools that this token may lack.
                Code::AlreadyRunning => error
                    .code
                    .with("an earlier call is still running this operation, so nothing ran. Try again shortly."),
                _ => error,
            })?;

        let (reply, printed) = (&seen.reply, seen.reply.stdout.bytes());
        let (is_temporary, folder, stdout) = match printed.iter().position(|byte| *byte == 0) {
            Some(end) if end > 0 && b"+~".contains(&printed[0]) => {
                (printed[0] == b'~', String::from_utf8_lossy(&printed[1..end]).into_owned(), &printed[end + 1..])
            }
            _ if !seen.has_output => (false, String::new(), &printed[..]),
            _ => return Err(script::output(reply).err().unwrap_or_else(script::unreadable).of(id)),
        };
        let outlasts_call = reply.end == End::TimedOut && !reply.cancelled && reply.duration < limit;
        let stderr = reply.stderr.bytes();
        // Errors are not crowded out: each stream may have half, and what the other leaves of its half.
        let stderr_room = (most / 2).max(most.saturating_sub(stdout.len())).min(stderr.len());
        let is_capped = stdout.len() + stderr.len() > most || reply.is_cut();
        let kept = [bytes_within(stdout, most - stderr_room), bytes_within(&stderr, stderr_room)];
        let room = for_model::room(&call.caller, self.max_output_bytes.is_some());
        let shown = fit::streams(kept.map(|start| Ends { start, end: None }), room.unwrap_or(usize::MAX), true);
        let is_abridged = shown.iter().zip(kept).any(|((start, _), kept)| start.len() < kept.len());
        let note = notes([
            replayed.then_some(REPLAYED),
            (!seen.has_output && !outlasts_call).then_some("Its output is no longer held."),
            (is_temporary && link.policy.default_folder().is_some())
                .then_some("The project's folder is missing here, so it ran in a temporary one."),
            if outlasts_call { Some(OUTLASTS_CALL) } else { fate_of_processes(reply) },
            (is_abridged && !outlasts_call).then_some(MIDDLE_LEFT_OUT),
            (is_abridged && is_capped)
                .then_some("The end that is shown is where the program's output limit cut it off."),
        ]);
        let [stdout, stderr] = [0, 1].map(|n| {
            let (start, end) = (String::from_utf8_lossy(shown[n].0), String::from_utf8_lossy(shown[n].1));
            match kept[n].len() - shown[n].0.len() - shown[n].1.len() {
                0 => start.into_owned() + &end,
                more => format!("{start}...[truncated, {more} more bytes]...{end}"),
            }
        });
        Ok(Executed {
            exit_code: reply.end.exit_code(),
            stdout,
            stderr,
            timed_out: reply.end == End::TimedOut,
            truncated: is_capped || is_abridged,
            working_directory: folder,
            execution_id: id,
            note,
        })
    }
}

fn require_allowed(program: &Program, command: &str, args: &[String]) -> Result<()> {
    let cause = match program.operations.iter().find(|allowed| &*allowed.command == command) {
        Some(allowed) if args.is_empty() || allowed.argument_sets.iter().any(|set| set == args) => return Ok(()),
        Some(allowed) => {
            format!("args must be left out, or be exactly one of {:.600}", format!("{:?}", allowed.argument_sets))
        }
        None => {
            let commands: Vec<&str> = program.operations.iter().map(|allowed| &*allowed.command).collect();
            format!(
                "command must be exactly one of {:.600}, with any further arguments in args",
                format!("{commands:?}")
            )
        }
    };
    Err(Code::OperationNotAllowed.with(format!("{cause}. Nothing ran. Only an owner can approve more.")))
}

fn absolute(folder: String) -> Result<String> {
    tidy_path(&folder).filter(|path| path.len() <= MOST_PATH_BYTES && !path.contains('\0')).ok_or_else(|| {
        Code::DirectoryNotAllowed.with("working_directory must be an absolute path of 4095 bytes at most. Nothing ran.")
    })
}

fn script(Link { program, policy }: &Link, argv: &[&str], folder: Option<String>) -> Script {
    let is_ssh = program.executable.rsplit('/').next() == Some("ssh");
    let script = Script::new()
        .arguments(argv.iter().copied())
        .set("name", &*program.executable)
        .set_some("ssh", is_ssh.then_some("y"));
    let script = script
        .then(LOCATE)
        .then(r#"locate "$name" || refuse server_refused "$name is not on this server. Nothing ran.""#);
    let script = match (folder, policy.default_folder()) {
        (Some(asked), _) => {
            let folders = if policy.all_folders { "/".to_owned() } else { policy.folders.join("\n") };
            script
                .set("asked", asked)
                .set("folders", folders)
                .set("newline", "\n")
                .set("temporary", "")
                .then(include_str!("enter.sh"))
        }
        (None, Some(usual)) => {
            script.set("usual", usual).then(r#"cd -P "$usual" 2>/dev/null && temporary= || temporary=y"#)
        }
        (None, None) => script.set("temporary", "y"),
    };
    script.then(include_str!("run.sh"))
}

fn fate_of_processes(reply: &Reply) -> Option<&'static str> {
    match (reply.end, reply.cancelled) {
        (End::TimedOut, true) => Some("The time limit passed, and all its processes were killed."),
        (End::TimedOut, false) => Some("The time limit passed, and some of its processes may still be running."),
        (End::ChildHoldsOutput(_), _) => {
            Some("It left processes behind that hold its output, and they could not be killed.")
        }
        (_, true) => Some("Processes of it that still ran were killed."),
        _ => None,
    }
}

fn bytes_within(bytes: &[u8], most: usize) -> &[u8] {
    if bytes.len() > most { &bytes[..most - unfinished_character(&bytes[..most])] } else { bytes }
}
