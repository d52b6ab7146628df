//! Proof that a caller may act on a server, and that the act is on record. An executor is told nothing without one.

use std::sync::Arc;

use futures::FutureExt;
use longarm_executor::HostKey;
use longarm_executor::protocol::{Assignment, Command, Executor, KeyId, Target};
use secrecy::ExposeSecret;

use super::{Call, no_such_server};
use crate::audit::{Part, proof};
use crate::error::{Code, Error, Result};
use crate::executions::fingerprint;
use crate::fields::{AccountId, ExecutionId, ServerId};
use crate::tokens::Caller;

const EVENT_WAIT: std::time::Duration = std::time::Duration::from_secs(3);

pub struct Permit {
    caller: Caller,
    execution: ExecutionId,
    server: Server,
    /// The one that the record names.
    pub executor: Arc<dyn Executor>,
}

#[derive(sqlx::FromRow)]
struct Server {
    id: ServerId,
    owner_id: AccountId,
    key_generation: i32,
    host: String,
    port: i32,
    login_user: String,
    host_key: Option<String>,
}

impl Permit {
    /// One statement authorizes and records, so no right can end between the two.
    pub async fn record(call: &Call, server: ServerId, command: &Command, executor: Arc<dyn Executor>) -> Result<Self> {
        let (caller, execution, text) = (&call.caller, ExecutionId::new(), command.text.expose_secret());
        let key = caller.app.keys.fingerprint.first();
        let fingerprint = fingerprint(&key, caller.account(), text);
        let server = caller.app.db.prompt(|db| {
            sqlx::query_as(
                "WITH permitted AS (
                     SELECT * FROM permitted_servers WHERE token_id = $1 AND account_id = $2 AND id = $3
                 ), recorded AS (
                     INSERT INTO executions (id, account_id, token_id, server_id, owner_id, server_name,
                         executor_boot_id, tool, command_chars, fingerprint, request_id)
                     SELECT $4, account_id, token_id, id, owner_id, name, $5, $6, $7, $8, $9 FROM permitted
                     ON CONFLICT DO NOTHING RETURNING id
                 ), queued AS (
                     INSERT INTO unsealed SELECT id, $10, $11 FROM recorded
                 )
                 SELECT id, owner_id, key_generation, host, port, login_user, host_key FROM permitted",
            )
            .bind(caller.token())
            .bind(caller.account())
            .bind(server)
            .bind(execution)
            .bind(executor.boot_id())
            .bind(call.tool)
            .bind(text.chars().count() as i32)
            .bind(fingerprint.clone())
            .bind(caller.visit.id)
            .bind(Part::Start)
            .bind(proof(&key, execution.0, Part::Start))
            .fetch_optional(db)
            .boxed()
        });
        // Whatever kept the record from being committed, the caller needs to know that nothing ran.
        let server = server.await.map_err(|error| match error.code {
            Code::Unavailable => error,
            other => Error::database_unavailable(other),
        })?;
        Ok(Self { caller: caller.clone(), execution, server: server.ok_or_else(no_such_server)?, executor })
    }

    /// The record moves first, or its outcome would be looked for in the wrong place.
    pub async fn move_to(&mut self, executor: Arc<dyn Executor>) -> Result<()> {
        let moved = self.caller.app.db.prompt(|db| {
            sqlx::query(
                "UPDATE executions SET executor_boot_id = $3 WHERE account_id = $1 AND id = $2 AND ended_at IS NULL",
            )
            .bind(self.caller.account())
            .bind(self.execution)
            .bind(executor.boot_id())
            .execute(db)
            .boxed()
        });
        if moved.await?.rows_affected() == 0 {
            return Err(Code::Unavailable.with("no executor took the command, so nothing ran. It is safe to retry."));
        }
        self.executor = executor;
        Ok(())
    }

    pub fn execution(&self) -> ExecutionId {
        self.execution
    }

    pub fn assignment(&self) -> Assignment {
        let server = &self.server;
        let target = Target {
            server: server.id.0,
            key: KeyId { owner: server.owner_id.0, generation: server.key_generation as u32 },
            host: server.host.clone(),
            port: server.port as u16,
            user: server.login_user.clone(),
        };
        Assignment { execution: self.execution.0, account: self.caller.account().0, target }
    }

    pub fn pin(&self) -> Result<Option<HostKey>> {
        self.server.host_key.as_deref().map(str::parse).transpose().map_err(Error::internal)
    }

    /// Pins the key unless another call was first, and returns whichever is pinned.
    pub async fn pin_first(&mut self, seen: &HostKey) -> Result<HostKey> {
        let (db, server) = (&self.caller.app.db, &self.server);
        let pinned = db.prompt(|db| {
            sqlx::query(
                "UPDATE servers SET host_key = $5
                 WHERE account_id = $1 AND id = $2 AND host = $3 AND port = $4 AND host_key IS NULL",
            )
            .bind(server.owner_id)
            .bind(server.id)
            .bind(&server.host)
            .bind(server.port)
            .bind(seen.to_string())
            .execute(db)
            .boxed()
        });
        if pinned.await?.rows_affected() > 0 {
            let mut by = self.caller.in_account().by;
            if server.owner_id != self.caller.account() {
                by = by.into_outsider();
            }
            let fingerprint = seen.fingerprint();
            let event = by.record(Some(server.owner_id), "host_key.learnt", Some(server.id.0), &fingerprint);
            tokio::time::timeout(EVENT_WAIT, event).await.map_err(Error::database_unavailable)??;
        }
        // Authorized again: the key may have shown this to be a serviced machine under another name.
        let permitted = db.prompt(|db| {
            sqlx::query_as("SELECT * FROM permitted_servers WHERE token_id = $1 AND account_id = $2 AND id = $3")
                .bind(self.caller.token())
                .bind(self.caller.account())
                .bind(server.id)
                .fetch_optional(db)
                .boxed()
        });
        self.server = permitted.await?.ok_or_else(no_such_server)?;
        self.pin()?.ok_or_else(|| {
            Code::Unavailable.with("the server was changed during the call, so nothing ran. It is safe to retry.")
        })
    }
}
