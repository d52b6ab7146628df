//! The one way to a server: count against limits, authorize, record, act, record the outcome.

mod login;
mod permit;
mod revocations;

use std::borrow::Cow;
use std::sync::Arc;

use longarm_executor::protocol::{Command, Effect, Failure, FailureKind, Reply};
use secrecy::ExposeSecret;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use self::login::Obstacle;
pub use self::login::{Login, offered_host_key};
pub use self::permit::{Intent, Permit, Recorded, permitted_login};
pub use self::revocations::Revocations;
use crate::approvals::Clearance;
use crate::error::{Code, Error, Result};
use crate::executions::Closing;
use crate::fields::{ExecutionId, ServerId};
use crate::limits::Cost;
use crate::tokens::{Caller, Scope};

const RIGHT_ENDED: &str = "this token's right to the server ended during the call.";

/// A tool call that has been counted, by a token that has the tool's scope.
#[derive(Clone)]
pub struct Call {
    pub caller: Caller,
    /// What its records are filed under.
    tool: Cow<'static, str>,
    /// `None` if servers' approval rules do not apply to it.
    pub clearance: Option<Arc<Clearance>>,
    /// Cancelled when nobody is left to take the result.
    pub hang_up: CancellationToken,
    /// When all its work on servers must be over, if its caller is a model that named no wait.
    pub deadline: Option<Instant>,
}

/// A command that has its record, and what came of it.
pub struct Ran {
    pub execution: ExecutionId,
    pub reply: Result<Reply, Failure>,
}

pub fn server_changed() -> Error {
    Code::Unavailable.with("the server was changed during the call, so nothing ran. It is safe to retry.")
}

pub fn no_such_server() -> Error {
    Code::NotFound.with("there is no such server, or this token cannot act on it. list_servers shows those it can.")
}

impl Call {
    pub async fn admit(caller: Caller, tool: &'static str, scope: Scope, cost: Cost) -> Result<Self> {
        caller.app.limiter.take(caller.account(), caller.allowance(), cost).await?;
        if !caller.has(scope) {
            return Err(Code::MissingScope.with(format!("this token does not have '{scope}'")));
        }
        Ok(Self::uncounted(caller, tool))
    }

    /// For a member who cancels jobs: a runaway assistant may have used up the account's limits.
    pub fn uncounted(caller: Caller, tool: &'static str) -> Self {
        Self { caller, tool: tool.into(), clearance: None, hang_up: CancellationToken::new(), deadline: None }
    }

    /// The same call, for a step that is a job tool's work, and so needs no approval.
    pub fn as_job_tool(&self, tool: &'static str) -> Self {
        Self { tool: tool.into(), clearance: None, ..self.clone() }
    }

    /// The same call, with records that say more than the tool's name. In that column, their seals cover it.
    pub fn naming(&self, more: &str) -> Self {
        Self { tool: format!("{} {more}", self.tool).into(), ..self.clone() }
    }

    /// The end of a wait that starts now.
    pub fn end_of(&self, wait: std::time::Duration) -> Instant {
        let end = Instant::now() + wait;
        self.deadline.map_or(end, |deadline| deadline.min(end))
    }

    /// Completes this long before the deadline, if there is one.
    pub async fn nears_deadline(&self, margin: std::time::Duration) {
        match self.deadline {
            Some(deadline) => tokio::time::sleep_until(deadline - margin).await,
            None => std::future::pending().await,
        }
    }

    /// Whether it may act on the server as far as approval goes. `None` leaves that to the server's rule.
    async fn verdict(&self, server: ServerId) -> Result<Option<bool>> {
        match &self.clearance {
            Some(clearance) => clearance.verdict(self, server).await,
            None => Ok(Some(true)),
        }
    }

    pub async fn run(&self, server: ServerId, command: Command) -> Result<Ran> {
        let permit = self.permit(server, command.text.expose_secret()).await?;
        self.act(permit, command).await
    }

    /// `subject` is what the record's fingerprint is made of.
    pub async fn permit(&self, server: ServerId, subject: &str) -> Result<Permit> {
        match Permit::record(
            self,
            Intent { server, subject, background: false, label: None, digests: &[], passed: &[] },
        )
        .await?
        {
            Recorded::Permit(permit) => Ok(*permit),
            Recorded::Earlier(_) => Err(Error::internal("an earlier run was found though none was looked for")),
        }
    }

    /// If this is dropped, the command runs on, and its executor reports the outcome later.
    pub async fn act(&self, mut permit: Permit, command: Command) -> Result<Ran> {
        let (execution, server) = (permit.execution(), permit.server_id());
        let only_reads = command.effect == Effect::ReadsOnly;
        self.clearance.iter().for_each(|clearance| clearance.is_about_to_send(only_reads));
        let Ok(reply) = self.while_permitted(server, try_executors(&mut permit, command.into())).await else {
            return Err(Box::pin(withdraw(&permit)).await.of(execution));
        };
        match (&self.clearance, &reply) {
            (None, _) | (_, Ok(Err(Failure { kind: FailureKind::OutcomeUnknown, .. }))) => {}
            (Some(clearance), Ok(Ok(_))) => clearance.has_begun(server),
            (Some(clearance), _) => clearance.did_not_run(only_reads),
        }
        match &reply {
            // The script only starts a background job, and the job's own end closes the record.
            Ok(Ok(_)) if permit.is_for_background() => {}
            Ok(Ok(Reply { end, duration, .. })) => {
                if let Some(code) = end.exit_code() {
                    permit.close(Closing { duration_ms: Some(duration.as_millis() as i64), ..Closing::now(Ok(code)) });
                }
            }
            // The executor may know better than this replica, which only saw a link break.
            Ok(Err(failure)) if failure.kind == FailureKind::OutcomeUnknown => {}
            Ok(Err(failure)) => permit.close(Closing::now(Err(failure.kind.into()))),
            Err(error) => permit.close(Closing::now(Err(error.code))),
        }
        Ok(Ran { execution, reply: reply? })
    }

    /// Ends the wait if the caller's right to the server ends.
    pub async fn while_permitted<T>(&self, server: ServerId, work: impl Future<Output = T>) -> Result<T> {
        tokio::select! {
            biased;
            done = work => Ok(done),
            () = self.caller.app.revocations.revoked(self.caller.token(), server) => Err(Code::AccessRevoked.with(RIGHT_ENDED)),
        }
    }
}

async fn withdraw(permit: &Permit) -> Error {
    let fate = match permit.executor.withdraw(permit.execution().0).await {
        Ok(true) => {
            permit.close(Closing::now(Err(Code::AccessRevoked)));
            "The command was not sent, and did not run."
        }
        Ok(false) => "The command was sent, and was not stopped.",
        Err(_) => "The command may have been sent, and was not stopped.",
    };
    Code::AccessRevoked.with(format!("{RIGHT_ENDED} {fate}"))
}

/// The outer error is the control plane's own refusal; the inner one is the executor's.
async fn try_executors(permit: &mut Permit, command: Arc<Command>) -> Result<Result<Reply, Failure>> {
    loop {
        let reply = match permit.send(command.clone()).await {
            Err(Obstacle::Here(error)) => return Err(error),
            Err(Obstacle::There(failure)) => Err(failure),
            Ok(reply) => Ok(reply),
        };
        // The one failure which proves that the command is unsent, and that another executor could do better.
        let took_no_part = reply.as_ref().is_err_and(|failure| failure.kind == FailureKind::Unavailable);
        if !(took_no_part && Box::pin(permit.move_on()).await?) {
            return Ok(reply);
        }
        metrics::counter!("longarm_failovers_total").increment(1);
    }
}

impl Ran {
    pub fn reply(self) -> Result<Reply> {
        self.reply.map_err(|failure| Error::from(failure).of(self.execution))
    }
}
