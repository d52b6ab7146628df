//! Proof that a caller may act on a server, and that the act is on record. An executor is told nothing without one.

use std::sync::Arc;

use futures::FutureExt;
use longarm_executor::protocol::{Assignment, Command, Executor, KeyId, Order, Reply};

use super::login::{Login, Obstacle};
use super::{Call, no_such_server, server_changed};
use crate::audit::{Part, proof};
use crate::error::{Code, Error, Result};
use crate::executions::{Closing, ON_THE_SERVER, fingerprint};
use crate::executors::Choice;
use crate::fields::{ExecutionId, ServerId};
use crate::tokens::Caller;

pub struct Permit {
    call: Call,
    /// As `Call::verdict` gave it.
    verdict: Option<bool>,
    execution: ExecutionId,
    login: Login,
    /// In place of the one that the server is known to trust.
    pub key: Option<KeyId>,
    /// The one that the record names, unless it is a background job's.
    pub executor: Arc<dyn Executor>,
    others: std::vec::IntoIter<Arc<dyn Executor>>,
    background: bool,
    /// As in its `Intent`.
    digests: Vec<Vec<u8>>,
    passed: Vec<ExecutionId>,
}

pub struct Intent<'a> {
    pub server: ServerId,
    /// What the record's fingerprint is made of.
    pub subject: &'a str,
    pub background: bool,
    pub label: Option<&'a str>,
    /// The request's digest under each fingerprint key. Empty if it may be repeated freely.
    pub digests: &'a [Vec<u8>],
    /// Earlier runs of the same request that are no reason not to run it.
    pub passed: &'a [ExecutionId],
}

pub enum Recorded {
    Permit(Box<Permit>),
    /// Nothing was recorded, because this run of the same request may still go on, or may owe the caller its result.
    Earlier(ExecutionId),
}

#[derive(sqlx::FromRow)]
struct Row {
    #[sqlx(flatten)]
    login: Login,
    earlier: Option<ExecutionId>,
    is_recorded: bool,
}

/// In SQL: a run that stands in the way of the execution `$4`, which the token `$1` of the account `$2` wants on the server
/// `$3` and at the executor `$5`. `$6` and `$7` are its `digests` and `passed`, and `$8` is the age of its call.
///
/// An executor knows which of its own commands have lost their callers. So of the commands that are still waited for, only
/// those at other executors are looked for here.
macro_rules! earlier_run {
    () => {
        concat!(
            "SELECT id FROM jobs WHERE digest = ANY ($6) AND server_id = $3 AND account_id = $2 AND id <> $4 AND id <> ALL ($7)
                 AND (ended_at IS NULL OR undelivered_at IS NOT NULL AND token_id = $1
                     AND (claimed OR ", crate::jobs::is_owed!("ended_at", "$8"), "))
             UNION ALL
             SELECT id FROM waits WHERE account_id = $2 AND server_id = $3 AND (executor_boot_id < $5 OR executor_boot_id > $5)
                 AND token_id = $1 AND digest = ANY ($6) AND id <> $4 AND id <> ALL ($7)
             LIMIT 1"
        )
    };
}

impl Permit {
    /// One statement authorizes and records, so no right can end between the two.
    pub async fn record(call: &Call, intent: Intent<'_>) -> Result<Recorded> {
        let Intent { server, subject: text, background, label, digests, passed } = intent;
        let (caller, execution) = (&call.caller, ExecutionId::new());
        let verdict = call.verdict(server).await?;
        let Choice { first: executor, others } = caller.app.executors.choose(server.0)?;
        let key = caller.app.keys.fingerprint.first();
        let fingerprint = fingerprint(&key, caller.account(), text);
        let row = caller.app.db.prompt(|db| {
            sqlx::query_as(concat!(
                "WITH permitted AS (
                     SELECT * FROM permitted_servers WHERE token_id = $1 AND account_id = $2 AND id = $3
                 ), earlier AS (",
                earlier_run!(),
                "), recorded AS (
                     INSERT INTO executions (id, account_id, token_id, server_id, owner_id, server_name,
                         executor_boot_id, tool, command_chars, fingerprint, request_id, label)
                     SELECT $4, account_id, token_id, id, owner_id, name, $5, $9, $10, $11, $12, $13 FROM permitted
                     WHERE coalesce($14, NOT requires_approval) AND NOT EXISTS (TABLE earlier)
                     ON CONFLICT DO NOTHING RETURNING id
                 ), queued AS (
                     INSERT INTO unsealed SELECT id, $15, $16 FROM recorded
                 ), waiting AS (
                     INSERT INTO waits SELECT $2, $3, $5, id, $1, $17, $18 FROM recorded WHERE $18::bytea IS NOT NULL
                 )
                 SELECT logins.*, requires_approval, (TABLE earlier) AS earlier, EXISTS (TABLE recorded) AS is_recorded
                 FROM permitted JOIN logins USING (id)",
            ))
            .bind(caller.token())
            .bind(caller.account())
            .bind(server)
            .bind(execution)
            .bind(if background { ON_THE_SERVER } else { executor.boot_id() })
            .bind(digests.to_vec())
            .bind(passed.to_vec())
            .bind(caller.age())
            .bind(call.tool.clone())
            .bind(text.chars().count() as i32)
            .bind(fingerprint.clone())
            .bind(caller.visit.id)
            .bind(label.map(str::to_owned))
            .bind(verdict)
            .bind(Part::Start)
            .bind(proof(&key, execution.0, Part::Start))
            .bind(caller.mcp_id)
            .bind(digests.first().filter(|_| !background).cloned())
            .fetch_optional(db)
            .boxed()
        });
        // Whatever kept the record from being committed, the caller needs to know that nothing ran.
        let not_recorded = |error: Error| {
            if background {
                close_if_it_appears(call, execution);
            }
            if error.code == Code::Unavailable { error } else { Error::database_unavailable(error.code) }
        };
        let Row { login, earlier, is_recorded } = row.await.map_err(not_recorded)?.ok_or_else(no_such_server)?;
        let permit = Self {
            call: call.clone(),
            verdict,
            execution,
            login,
            key: None,
            executor,
            others: others.into_iter(),
            background,
            digests: digests.to_vec(),
            passed: passed.to_vec(),
        };
        match earlier {
            Some(earlier) => Ok(Recorded::Earlier(earlier)),
            None if is_recorded => Ok(Recorded::Permit(permit.into())),
            None => {
                Box::pin(permit.require_clearance()).await?;
                Err(not_recorded(Error::database_unavailable("a record's commit was not confirmed")))
            }
        }
    }

    async fn require_clearance(&self) -> Result<()> {
        match &self.call.clearance {
            Some(clearance) if !self.verdict.unwrap_or(!self.login.requires_approval) => {
                Err(clearance.refusal(&self.call, self.login.id).await)
            }
            _ => Ok(()),
        }
    }

    /// Turns to the next executor, if there is one.
    pub async fn move_on(&mut self) -> Result<bool> {
        let Some(executor) = self.others.next() else { return Ok(false) };
        self.move_to(executor).await.map(|()| true)
    }

    /// The record moves first, or its outcome would be looked for in the wrong place. The new executor knows nothing of the
    /// old one's commands, so an earlier run of this request is looked for again, and is `already_running`, with that run's id.
    async fn move_to(&mut self, executor: Arc<dyn Executor>) -> Result<()> {
        let (caller, from, to) = (&self.call.caller, self.executor.boot_id(), executor.boot_id());
        let moved = caller.app.db.prompt(|db| {
            sqlx::query_scalar::<_, Option<ExecutionId>>(concat!(
                "WITH waiting AS (
                     UPDATE waits SET executor_boot_id = $5 WHERE (account_id, server_id, id, executor_boot_id) = ($2, $3, $4, $9)
                 )
                 UPDATE executions SET executor_boot_id = $5 WHERE account_id = $2 AND id = $4 AND ended_at IS NULL
                 RETURNING (", earlier_run!(), ")"
            ))
            .bind(caller.token())
            .bind(caller.account())
            .bind(self.login.id)
            .bind(self.execution)
            .bind(to)
            .bind(self.digests.clone())
            .bind(self.passed.clone())
            .bind(caller.age())
            .bind(from)
            .fetch_optional(db)
            .boxed()
        });
        let no_executor =
            || Code::Unavailable.with("no executor took the command, so nothing ran. It is safe to retry.");
        let earlier = if self.background { None } else { moved.await?.ok_or_else(no_executor)? };
        self.executor = executor;
        earlier
            .map_or(Ok(()), |earlier| Err(Code::AlreadyRunning.with("an earlier call may be running it.").of(earlier)))
    }

    pub fn close(&self, closing: Closing) {
        let boot_id = if self.background { ON_THE_SERVER } else { self.executor.boot_id() };
        self.call.caller.app.outcomes.queue(self.execution, boot_id, closing);
    }

    pub fn is_for_background(&self) -> bool {
        self.background
    }

    pub fn server_id(&self) -> ServerId {
        self.login.id
    }

    pub fn execution(&self) -> ExecutionId {
        self.execution
    }

    /// Orders the command of the current executor, after learning the host key if none is pinned.
    pub async fn send(&mut self, command: Arc<Command>) -> Result<Reply, Obstacle> {
        let cx = self.call.caller.in_account();
        for _ in 0..2 {
            let mut way = self.login.way(&cx).await?;
            if let Some(executor) = way.executor {
                self.others = Default::default();
                if executor.boot_id() != self.executor.boot_id() {
                    Box::pin(self.move_to(executor)).await?;
                }
            }
            way.target.key = self.key.unwrap_or(way.target.key);
            let assignment = Assignment { execution: self.execution.0, account: cx.account.0, target: way.target };
            if let Some(pin) = self.login.pin()? {
                return Ok(self.executor.run(Order { assignment, pin, command, deadline: self.call.deadline }).await?);
            }
            Box::pin(self.pin_first(assignment)).await?;
        }
        Err(server_changed().into())
    }

    async fn pin_first(&mut self, assignment: Assignment) -> Result<(), Obstacle> {
        let host_key = self.executor.learn_host_key(assignment).await?;
        self.login.pin_first(&self.call.caller.in_account(), &host_key).await?;
        // Authorized again: the key may have shown this to be a marked machine under another name.
        self.login = permitted_login(&self.call.caller, self.login.id).await?;
        Ok(self.require_clearance().await?)
    }

    /// For a command that may outlast its call.
    pub fn without_deadline(mut self) -> Self {
        self.call.deadline = None;
        self
    }
}

/// For a background job's record, whose commit may only be late. No executor is named in it, so none would close it.
fn close_if_it_appears(call: &Call, execution: ExecutionId) {
    let app = call.caller.app.clone();
    crate::db::amend_later(move || {
        app.outcomes.queue(execution, ON_THE_SERVER, Closing::now(Err(Code::Unavailable)));
        std::future::ready(false)
    });
}

pub async fn permitted_login(caller: &Caller, server: ServerId) -> Result<Login> {
    let login = caller.app.db.prompt(|db| {
        sqlx::query_as("SELECT l.*, requires_approval FROM permitted_servers p JOIN logins l USING (id) WHERE token_id = $1 AND p.account_id = $2 AND id = $3")
            .bind(caller.token())
            .bind(caller.account())
            .bind(server)
            .fetch_optional(db)
            .boxed()
    });
    login.await?.ok_or_else(no_such_server)
}
