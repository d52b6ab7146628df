//! The one way to a server: count against limits, authorize, record, act, record the outcome.

mod permit;
mod revocations;

use std::sync::Arc;

use chrono::Utc;
use longarm_executor::HostKey;
use longarm_executor::protocol::{
    Assignment, Command, End, Executor, Failure, FailureKind, KeyId, Order, Reply, Target,
};

use self::permit::Permit;
pub use self::revocations::Revocations;
use crate::app::App;
use crate::error::{Code, Error, Result};
use crate::executions::Closing;
use crate::executors::Choice;
use crate::fields::{ExecutionId, ServerId};
use crate::limits::Cost;
use crate::servers::registry::Server;
use crate::tokens::{Caller, Scope};

/// A tool call that has been counted, by a token that has the tool's scope.
pub struct Call {
    pub caller: Caller,
    tool: &'static str,
}

/// A command that has its record, and what came of it.
pub struct Ran {
    pub execution: ExecutionId,
    pub reply: Result<Reply, Failure>,
}

pub fn no_such_server() -> Error {
    Code::NotFound.with("there is no such server, or this token cannot act on it. list_servers shows those it can.")
}

/// The host key that a server offers now, for its owner to judge. Nothing logs in, so nothing is recorded.
pub async fn offered_host_key(app: &App, server: &Server) -> Result<HostKey> {
    let key = KeyId { owner: server.account_id.0, generation: 0 };
    let target = Target {
        server: server.id.0,
        key,
        host: server.host.clone(),
        port: server.port as u16,
        user: server.user.clone(),
    };
    let assignment = Assignment { execution: ExecutionId::new().0, account: server.account_id.0, target };
    Ok(app.executors.choose(server.id.0)?.first.learn_host_key(assignment).await?)
}

impl Call {
    pub async fn admit(caller: Caller, tool: &'static str, scope: Scope, cost: Cost) -> Result<Self> {
        caller.app.limiter.take(caller.account(), caller.allowance(), cost).await?;
        if !caller.has(scope) {
            return Err(Code::MissingScope.with(format!("this token does not have '{scope}'")));
        }
        Ok(Self { caller, tool })
    }

    /// Must be polled to its end, or an outcome may be left to the sweeper.
    pub async fn run(&self, server: ServerId, command: Command) -> Result<Ran> {
        let app = &self.caller.app;
        let Choice { first, others } = app.executors.choose(server.0)?;
        let mut permit = Permit::record(self, server, &command, first).await?;
        let execution = permit.execution();
        let reply = tokio::select! {
            biased;
            reply = act(&mut permit, others, command.into()) => reply,
            () = app.revocations.revoked(self.caller.token(), server) => {
                return Err(Error { execution: Some(execution), ..self.withdraw(&permit.executor, execution).await });
            }
        };
        let executor = permit.executor;
        let result = match &reply {
            Ok(Ok(Reply { end: End::TimedOut, .. })) => None,
            Ok(Ok(reply)) => reply.end.exit_code().map(|code| (Ok(code), Some(reply.duration.as_millis() as i64))),
            // The executor may know better than this replica, which only saw a link break.
            Ok(Err(failure)) if Code::from(failure.kind) == Code::OutcomeUnknown => None,
            Ok(Err(failure)) => Some((Err(failure.kind.into()), None)),
            Err(error) => Some((Err(error.code), None)),
        };
        if let Some((result, duration_ms)) = result {
            let closing = Closing { ended_at: Utc::now(), duration_ms, timed_out: false, result };
            app.outcomes.queue(execution, executor.boot_id(), closing);
        }
        Ok(Ran { execution, reply: reply? })
    }

    async fn withdraw(&self, executor: &Arc<dyn Executor>, execution: ExecutionId) -> Error {
        let fate = match executor.withdraw(execution.0).await {
            Ok(true) => {
                let result = Err(Code::AccessRevoked);
                let closing = Closing { ended_at: Utc::now(), duration_ms: None, timed_out: false, result };
                self.caller.app.outcomes.queue(execution, executor.boot_id(), closing);
                "The command was not sent, and did not run."
            }
            Ok(false) => "The command was sent, and was not stopped.",
            Err(_) => "The command may have been sent, and was not stopped.",
        };
        Code::AccessRevoked.with(format!("this token's right to the server ended during the call. {fate}"))
    }
}

/// The outer error is the control plane's own refusal; the inner one is the executor's.
async fn act(
    permit: &mut Permit,
    others: Vec<Arc<dyn Executor>>,
    command: Arc<Command>,
) -> Result<Result<Reply, Failure>> {
    let mut others = others.into_iter();
    loop {
        let reply = attempt(permit, command.clone()).await?;
        // The one failure which proves that the command is unsent, and that another executor could do better.
        let took_no_part = reply.as_ref().is_err_and(|failure| failure.kind == FailureKind::Unavailable);
        match others.next().filter(|_| took_no_part) {
            Some(other) => permit.move_to(other).await?,
            None => return Ok(reply),
        }
        metrics::counter!("longarm_failovers_total").increment(1);
    }
}

async fn attempt(permit: &mut Permit, command: Arc<Command>) -> Result<Result<Reply, Failure>> {
    let pin = match permit.pin()? {
        Some(pin) => pin,
        None => match permit.executor.learn_host_key(permit.assignment()).await {
            Ok(seen) => permit.pin_first(&seen).await?,
            Err(failure) => return Ok(Err(failure)),
        },
    };
    Ok(permit.executor.run(Order { assignment: permit.assignment(), pin, command }).await)
}

impl Ran {
    pub fn reply(self) -> Result<Reply> {
        self.reply.map_err(|failure| Error { execution: Some(self.execution), ..failure.into() })
    }
}
