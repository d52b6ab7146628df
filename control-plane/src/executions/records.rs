//! Reading execution records.

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::fingerprint;
use crate::actor::{Actor, InAccount, Right};
use crate::error::{Code, Error, Result};
use crate::fields::{AccountId, Cursor, ExecutionId, Moment, Page, PageSize, RequestId, ServerId, TokenId, text_field};
use crate::limits::Limit;
use crate::operation::Operation;

const LOOK_UPS_PER_MINUTE: usize = 10;

text_field!(Sha256, hexadecimal, "pattern": "^[0-9a-fA-F]{64}$");

#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema, sqlx::Type)]
#[serde(rename_all = "snake_case")]
#[sqlx(type_name = "text", rename_all = "snake_case")]
pub enum State {
    Running,
    Finished,
    NotRun,
    Unknown,
}

#[derive(Clone, Copy, Deserialize, JsonSchema, sqlx::Type)]
#[serde(rename_all = "snake_case")]
#[sqlx(type_name = "text", rename_all = "snake_case")]
enum Outcome {
    Running,
    Succeeded,
    Failed,
    NotRun,
    Unknown,
}

#[derive(Serialize, JsonSchema, sqlx::FromRow)]
pub struct Execution {
    pub id: ExecutionId,
    pub started_at: DateTime<Utc>,
    pub account_id: AccountId,
    pub account_name: Option<String>,
    /// Null in another account's record, as are `token_name`, `request_id` and `fingerprint`.
    pub token_id: Option<TokenId>,
    pub token_name: Option<String>,
    pub request_id: Option<RequestId>,
    pub tool: String,
    /// For `cli_execute`, as is `operation`.
    pub program: Option<String>,
    pub operation: Option<String>,
    /// `read` if a tool that changes something only read here; the change has a record of its own.
    pub step: Option<String>,
    pub server_id: ServerId,
    /// The server's name at the time.
    pub server_name: String,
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
    pub fingerprint: Option<String>,
    /// The caller's name for the command. Only the account's own members and tokens see it.
    pub label: Option<String>,
}

/// List an account's execution records, newest first.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListExecutions {
    server_id: Option<ServerId>,
    token_id: Option<TokenId>,
    /// `succeeded` is exit code 0, and `failed` any other.
    outcome: Option<Outcome>,
    fingerprint: Option<Sha256>,
    /// From this date or time on.
    since: Option<Moment>,
    /// Before this date or time.
    until: Option<Moment>,
    /// List instead what other accounts ran on the servers that this one shared.
    by_guests: Option<bool>,
    #[serde(default)]
    cursor: Cursor,
    #[serde(default)]
    limit: PageSize,
}

// Open and closed records are looked up apart, because each kind has its own indexes. Plans are made for the values
// given, which drops the conditions of absent filters.
macro_rules! matching {
    () => {
        "(NOT $2 AND account_id = $1 OR $2 AND nullif(owner_id, account_id) = $1 AND owner_id <> account_id)
         AND ($3::uuid IS NULL OR id = $3) AND ($4::uuid IS NULL OR server_id = $4)
         AND ($5::uuid[] IS NULL OR server_id = ANY ($5)) AND ($6::uuid IS NULL OR token_id = $6)
         AND ($7::bytea IS NULL OR fingerprint = $7)
         AND ($8::timestamptz IS NULL OR id >= first_id_at($8)) AND ($9::timestamptz IS NULL OR id < first_id_at($9))
         AND ($10::uuid IS NULL OR id < $10)"
    };
}

impl ListExecutions {
    async fn rows(
        &self,
        cx: &InAccount,
        id: Option<ExecutionId>,
        fingerprint: Option<Vec<u8>>,
    ) -> Result<Vec<Execution>> {
        let by_guests = self.by_guests.unwrap_or(false);
        if by_guests && !cx.by.actor.is_provider() {
            cx.by.actor.require(Right::Owner)?;
        }
        if by_guests && (self.token_id.is_some() || fingerprint.is_some()) {
            return Err(Error::invalid("other accounts' records cannot be filtered by token or fingerprint"));
        }
        let server_list = if let Actor::Token { servers, .. } = &cx.by.actor { servers.as_deref() } else { None };
        cx.by.app.outcomes.store(&cx.by.app.db).await?;
        let records = sqlx::query_as(concat!(
            "WITH open AS MATERIALIZED (
                 SELECT * FROM executions WHERE ended_at IS NULL AND coalesce($11, 'running') = 'running' AND ",
            matching!(),
            "), closed AS (
                 SELECT * FROM executions
                 WHERE ended_at IS NOT NULL AND ($11 IS NULL OR $11 = 'succeeded' AND exit_code = 0
                     OR $11 NOT IN ('succeeded', 'running') AND exit_code IS DISTINCT FROM 0 AND outcome_of(exit_code, error) = $11)
                     AND ",
            matching!(),
            "    ORDER BY id DESC LIMIT $12
             )
             SELECT e.id, e.started_at, e.account_id, a.name AS account_name, t.id AS token_id, t.name AS token_name,
                 CASE WHEN NOT $2 THEN request_id END AS request_id, split_part(tool, ' ', 1) AS tool,
                 substring(tool FROM '^cli_execute (\\S+)') AS program, substring(tool FROM '^\\S+ (\\S+)$') AS step,
                 substring(tool FROM '^\\S+ \\S+ (.*)') AS operation, server_id, server_name, ended_at, exit_code,
                 error, timed_out, duration_ms, command_chars,
                 CASE WHEN NOT $2 THEN encode(fingerprint, 'hex') END AS fingerprint, CASE WHEN $13 THEN label END AS label,
                 CASE WHEN ended_at IS NULL THEN 'running' WHEN error IS NULL THEN 'finished'
                     ELSE outcome_of(exit_code, error) END AS state
             FROM (TABLE open UNION ALL TABLE closed ORDER BY id DESC LIMIT $12) e
             LEFT JOIN accounts a ON a.id = e.account_id
             LEFT JOIN tokens t ON t.id = e.token_id AND t.account_id = $1
             ORDER BY e.id DESC"
        ))
        .bind(cx.account)
        .bind(by_guests)
        .bind(id)
        .bind(self.server_id)
        .bind(server_list)
        .bind(self.token_id)
        .bind(fingerprint)
        .bind(self.since)
        .bind(self.until)
        .bind(self.cursor.key::<ExecutionId>()?)
        .bind(self.outcome)
        .bind(self.limit.rows_to_fetch())
        .bind(!by_guests && !cx.by.actor.is_provider());
        Ok(records.fetch_all(cx.db()).await?)
    }
}

impl Operation for ListExecutions {
    type Context = InAccount;
    type Output = Page<Execution>;

    async fn perform(self, cx: &InAccount) -> Result<Page<Execution>> {
        let fingerprint =
            self.fingerprint.as_ref().and_then(|text| data_encoding::HEXLOWER.decode(text.as_bytes()).ok());
        Ok(self.limit.page(self.rows(cx, None, fingerprint).await?, |record| record.id))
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
        let found = ListExecutions::default().rows(cx, Some(self.execution_id), None).await?;
        found.into_iter().next().ok_or_else(|| Error::not_found("execution"))
    }
}

/// Find the latest runs of exactly this command. The text is not stored; the look-up is recorded.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LookUpCommand {
    command: String,
}

impl Operation for LookUpCommand {
    type Context = InAccount;
    type Output = Vec<Execution>;

    async fn perform(self, cx: &InAccount) -> Result<Vec<Execution>> {
        let Actor::Staff { email } = &cx.by.actor else {
            return Err(Code::Forbidden.with("only support staff can do that"));
        };
        // Each look-up confirms or rules out one guess at what a customer ran.
        cx.by.app.limiter.take_by_name(email, Limit::LookUps, LOOK_UPS_PER_MINUTE).await?;
        cx.by
            .record(
                Some(cx.account),
                "command.looked_up",
                None,
                &format!("{} characters", self.command.chars().count()),
            )
            .await?;
        // A browser sends every line break as CR LF, whichever was pasted, and a last one is easily pasted unseen.
        let plain = self.command.replace("\r\n", "\n");
        let mut spellings = vec![plain.trim_end_matches('\n').to_owned(), plain, self.command];
        spellings.dedup();
        let mut runs = Vec::new();
        for key in cx.by.app.keys.fingerprint.all().iter() {
            for command in &spellings {
                runs.extend(
                    ListExecutions::default().rows(cx, None, Some(fingerprint(key, cx.account, command))).await?,
                );
            }
        }
        runs.sort_by_key(|run| std::cmp::Reverse(run.id));
        runs.truncate(50);
        Ok(runs)
    }
}

fn hexadecimal(text: &str) -> Result<String, String> {
    let is_whole = text.len() == 64 && text.bytes().all(|digit| digit.is_ascii_hexdigit());
    is_whole.then(|| text.to_lowercase()).ok_or_else(|| "give all 64 hexadecimal digits".to_owned())
}
