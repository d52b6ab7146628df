//! Execution records: the fact of each command, and never its text or output.

mod fingerprint;
mod outcomes;
pub mod upkeep;

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::fingerprint::fingerprint;
pub use self::outcomes::{Closing, Outcomes};
use crate::error::{Error, Result};
use crate::fields::{AccountId, Cursor, ExecutionId, Page, PageSize, RequestId, ServerId, TokenId};
use crate::operation::{InAccount, Operation};

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema, sqlx::Type)]
#[serde(rename_all = "snake_case")]
#[sqlx(type_name = "text", rename_all = "snake_case")]
pub enum State {
    Running,
    Finished,
    NotRun,
    Unknown,
}

#[derive(Serialize, JsonSchema, sqlx::FromRow)]
pub struct Execution {
    pub id: ExecutionId,
    pub account_id: AccountId,
    pub token_id: TokenId,
    pub request_id: RequestId,
    pub tool: String,
    pub server_id: ServerId,
    /// The server's name at the time.
    pub server_name: String,
    pub started_at: DateTime<Utc>,
    pub ended_at: Option<DateTime<Utc>>,
    pub state: State,
    pub exit_code: Option<i32>,
    /// The error code, if the command did not run or its outcome is unknown.
    pub error: Option<String>,
    /// Whether it outlasted its caller's wait.
    pub timed_out: bool,
    pub duration_ms: Option<i64>,
    pub command_chars: i32,
    /// A hash of the command, keyed per account.
    pub fingerprint: String,
}

macro_rules! executions_where {
    ($condition:literal) => {
        concat!(
            "SELECT id, account_id, token_id, request_id, tool, server_id, server_name, started_at, ended_at, exit_code, error,
                 timed_out, duration_ms, command_chars, encode(fingerprint, 'hex') AS fingerprint,
                 CASE WHEN ended_at IS NULL THEN 'running' WHEN error IS NULL THEN 'finished'
                     WHEN error = 'outcome_unknown' THEN 'unknown' ELSE 'not_run' END AS state
             FROM executions WHERE ",
            $condition
        )
    };
}

/// List an account's execution records, newest first.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListExecutions {
    server_id: Option<ServerId>,
    token_id: Option<TokenId>,
    #[serde(default)]
    cursor: Cursor,
    #[serde(default)]
    limit: PageSize,
}

impl Operation for ListExecutions {
    type Context = InAccount;
    type Output = Page<Execution>;

    async fn perform(self, cx: &InAccount) -> Result<Page<Execution>> {
        cx.app.outcomes.store(&cx.app.db).await?;
        let records = sqlx::query_as(executions_where!(
            "account_id = $1 AND ($2::uuid IS NULL OR server_id = $2) AND ($3::uuid IS NULL OR token_id = $3)
                 AND ($4::uuid IS NULL OR id < $4)
             ORDER BY id DESC LIMIT $5"
        ))
        .bind(cx.account)
        .bind(self.server_id)
        .bind(self.token_id)
        .bind(self.cursor.key::<ExecutionId>()?)
        .bind(self.limit.rows_to_fetch())
        .fetch_all(&cx.app.db.pool)
        .await?;
        Ok(self.limit.page(records, |record: &Execution| record.id))
    }
}

/// Show one execution record.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetExecution {
    execution_id: ExecutionId,
}

impl Operation for GetExecution {
    type Context = InAccount;
    type Output = Execution;

    async fn perform(self, cx: &InAccount) -> Result<Execution> {
        cx.app.outcomes.store(&cx.app.db).await?;
        sqlx::query_as(executions_where!("account_id = $1 AND id = $2"))
            .bind(cx.account)
            .bind(self.execution_id)
            .fetch_optional(&cx.app.db.pool)
            .await?
            .ok_or_else(|| Error::not_found("execution"))
    }
}
