//! Background jobs, which live on their server: a supervisor there keeps the output and the exit status in
//! `~/.longarm/jobs/ID`, and every look is one short script.

mod glance;

use std::time::Duration;

use chrono::Utc;
use longarm_executor::protocol::{Command, Effect, End, Environment, Next, Reading, Reply, View};
use secrecy::ExposeSecret;

use self::glance::{Glance, Trace};
use super::{Job, Seen};
use crate::error::{Code, Error, Result};
use crate::executions::{Closing, ON_THE_SERVER};
use crate::fields::ExecutionId;
use crate::gate::{Call, Permit};
use crate::script::{self, Script, unreadable};

/// Long enough to see a command fail at once.
const FIRST_WAIT: Duration = Duration::from_millis(300);
/// A launch that has left no trace after this long is forbidden on the server, which proves that it never ran.
pub const LONGEST_LAUNCH: Duration = Duration::from_secs(15);
/// Later than this, a job that has left no trace may have run, and been cleared away.
const FORBIDDEN_WITHIN: Duration = Duration::from_secs(3600);

pub async fn launch(call: &Call, permit: Permit, command: &Command) -> Result<Seen> {
    let view = View { most_chars: command.max_output_chars, room: command.room, wait: FIRST_WAIT, ..View::default() };
    let (id, glance) = (permit.execution(), Glance::new(view, command.reading));
    let script = folder(id)
        .set("command", script::evaluating(command.text.expose_secret()))
        .set("supervisor", include_str!("supervise.sh"))
        .then(include_str!("launch.sh"));
    let launch = Command {
        stdin: command.stdin.clone(),
        new_login: command.new_login,
        environment: Environment::CleanBesideCustomers,
        effect: Effect::Idempotent,
        // Killing the script could not undo the start.
        kill_on_timeout: false,
        ..glance.script(script.set("forbid_after", "")).command()
    };
    let reply = call.act(permit, launch).await?.reply()?;
    let output = script::output(&reply);
    if let (End::Exited(script::REFUSED), Err(refusal)) = (reply.end, &output) {
        call.clearance.iter().for_each(|clearance| clearance.did_not_run(false));
        close_as_not_run(call, id, refusal.code);
        return Err(refusal.clone().of(id));
    }
    let Ok(Trace::Found(reply)) = output.and_then(|output| glance.read(&output)) else {
        let said = String::from_utf8_lossy(&reply.stderr.bytes()).trim().to_owned();
        let cause =
            format!("the job may have started, but the server did not confirm it, saying {said:.300?}. Ask get_job.");
        return Err(Code::OutcomeUnknown.with(cause).of(id));
    };
    close_record(call, id, Utc::now() - reply.duration, &reply);
    Ok(Seen { reply: *reply, has_output: true })
}

/// `None` is proof that it never ran.
pub async fn look(call: &Call, job: &Job, view: View) -> Result<Option<Seen>> {
    let glance = Glance::new(view, if job.plain_text { Reading::Plain } else { Reading::Text });
    let age = (Utc::now() - job.started_at).to_std().unwrap_or_default();
    let is_unconfirmed = job.process.is_none() && job.ended_at.is_none();
    let is_on_its_way = is_unconfirmed && !job.loss_reported && age < LONGEST_LAUNCH;
    let forbid_after = (is_unconfirmed && !is_on_its_way && age < FORBIDDEN_WITHIN).then_some(age.as_secs() + 30);
    let script = glance.script(folder(job.id).set_some("forbid_after", forbid_after)).only_reading();
    let script = if call.caller.is_longarm() { script.followed(Next::NotSoon) } else { script };
    let output = script.run(&call.as_job_tool("get_job"), job.server_id, &job.id.to_string()).await;
    let output = output.map_err(|Error { code, message, .. }| {
        let cause = message.trim_end_matches(" The command did not run.");
        code.with(format!("the job itself is unaffected, but its server could not be asked: {cause}"))
    })?;
    let seen = match glance.read(&output)? {
        Trace::Found(reply) => Seen { reply: *reply, has_output: true },
        Trace::Forbidden => {
            close_as_not_run(call, job.id, Code::Unavailable);
            return Ok(None);
        }
        Trace::Missing => {
            let mut seen = job.on_record().ok_or_else(unreadable)?;
            if seen.reply.end.is_running() && !is_on_its_way {
                seen.reply.end = End::Lost;
            }
            seen
        }
    };
    close_record(call, job.id, job.started_at, &seen.reply);
    Ok(Some(seen))
}

fn folder(id: ExecutionId) -> Script {
    Script::new().set("id", id).then(include_str!("folder.sh"))
}

fn close_as_not_run(call: &Call, id: ExecutionId, cause: Code) {
    call.caller.app.outcomes.queue(id, ON_THE_SERVER, Closing::now(Err(cause)));
}

fn close_record(call: &Call, id: ExecutionId, started_at: chrono::DateTime<Utc>, reply: &Reply) {
    let closing = match reply.end.exit_code() {
        Some(code) => Closing {
            ended_at: Utc::now().min(started_at + reply.duration),
            duration_ms: Some(reply.duration.as_millis() as i64),
            ..Closing::now(Ok(code))
        },
        None if reply.end == End::Lost => Closing::now(Err(Code::OutcomeUnknown)),
        None => return,
    };
    call.caller.app.outcomes.queue(id, ON_THE_SERVER, closing);
}
