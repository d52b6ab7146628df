//! Accounts: the tenants.

use chrono::{DateTime, Utc};
use longarm_executor::protocol::KeyId;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::{Code, Error, Result};
use crate::fields::{AccountId, Cursor, ExternalId, Name, Page, PageSize, SearchText};
use crate::limits::PerMinute;
use crate::operation::{InAccount, Operation, Operator};

#[derive(Serialize, JsonSchema, sqlx::FromRow)]
pub struct Account {
    pub id: AccountId,
    pub name: String,
    pub external_id: Option<String>,
    /// The line for `authorized_keys` on each of the account's servers.
    pub management_key: String,
    pub commands_per_minute: i32,
    pub calls_per_minute: i32,
    pub suspended: bool,
    pub created_at: DateTime<Utc>,
}

/// Create an account.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CreateAccount {
    name: Name,
    /// Your own id for it. Repeating a request with the same one returns the same account.
    external_id: Option<ExternalId>,
    /// 30 if omitted.
    commands_per_minute: Option<PerMinute>,
    /// Tool calls of any kind; 120 if omitted.
    calls_per_minute: Option<PerMinute>,
}

impl Operation for CreateAccount {
    type Context = Operator;
    type Output = Account;

    async fn perform(self, cx: &Operator) -> Result<Account> {
        let id = AccountId::new();
        let key = cx.app.executors.management_key(KeyId { owner: id.0, generation: 1 }).await?;
        let account: Account = sqlx::query_as(
            "INSERT INTO accounts (id, name, external_id, management_key, commands_per_minute, calls_per_minute)
             VALUES ($1, $2, $3, $4, $5, $6)
             ON CONFLICT (external_id) DO UPDATE SET external_id = excluded.external_id
             RETURNING *",
        )
        .bind(id)
        .bind(&self.name)
        .bind(self.external_id)
        .bind(key)
        .bind(self.commands_per_minute.unwrap_or(PerMinute::COMMANDS))
        .bind(self.calls_per_minute.unwrap_or(PerMinute::CALLS))
        .fetch_one(&cx.app.db.pool)
        .await?;
        if account.name != *self.name {
            return Err(Code::Conflict.with(format!("account {} has this external_id and another name", account.id)));
        }
        Ok(account)
    }
}

/// List accounts, oldest first.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListAccounts {
    /// Only those with this name, in any letter case.
    name: Option<SearchText>,
    external_id: Option<ExternalId>,
    #[serde(default)]
    cursor: Cursor,
    #[serde(default)]
    limit: PageSize,
}

impl Operation for ListAccounts {
    type Context = Operator;
    type Output = Page<Account>;

    async fn perform(self, cx: &Operator) -> Result<Page<Account>> {
        let accounts = sqlx::query_as(
            "SELECT * FROM accounts
             WHERE ($1::text IS NULL OR lower(name) = $1) AND ($2::text IS NULL OR external_id = $2)
                 AND ($3::uuid IS NULL OR id > $3)
             ORDER BY id LIMIT $4",
        )
        .bind(self.name)
        .bind(self.external_id)
        .bind(self.cursor.key::<AccountId>()?)
        .bind(self.limit.rows_to_fetch())
        .fetch_all(&cx.app.db.pool)
        .await?;
        Ok(self.limit.page(accounts, |account: &Account| account.id))
    }
}

/// Show an account, with its management key.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetAccount {}

impl Operation for GetAccount {
    type Context = InAccount;
    type Output = Account;

    async fn perform(self, cx: &InAccount) -> Result<Account> {
        let account = sqlx::query_as("SELECT * FROM accounts WHERE id = $1").bind(cx.account);
        account.fetch_optional(&cx.app.db.pool).await?.ok_or_else(|| Error::not_found("account"))
    }
}

/// Change an account's name or limits, or suspend it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct UpdateAccount {
    name: Option<Name>,
    external_id: Option<ExternalId>,
    commands_per_minute: Option<PerMinute>,
    /// Tool calls of any kind.
    calls_per_minute: Option<PerMinute>,
    /// While true, none of its tokens works, and the servers that it shares are view-only.
    suspended: Option<bool>,
}

impl Operation for UpdateAccount {
    type Context = InAccount;
    type Output = Account;

    async fn perform(self, cx: &InAccount) -> Result<Account> {
        let account: Option<Account> = sqlx::query_as(
            "UPDATE accounts SET name = coalesce($2, name), external_id = coalesce($3, external_id),
                 commands_per_minute = coalesce($4, commands_per_minute),
                 calls_per_minute = coalesce($5, calls_per_minute), suspended = coalesce($6, suspended)
             WHERE id = $1 RETURNING *",
        )
        .bind(cx.account)
        .bind(self.name)
        .bind(self.external_id)
        .bind(self.commands_per_minute)
        .bind(self.calls_per_minute)
        .bind(self.suspended)
        .fetch_optional(&cx.app.db.pool)
        .await?;
        if self.suspended == Some(true) {
            cx.app.executors.forget_logins(cx.account.0).await;
        }
        account.ok_or_else(|| Error::not_found("account"))
    }
}

/// Delete an account with its servers, shares and tokens. Its execution records stay until retention drops them.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DeleteAccount {}

impl Operation for DeleteAccount {
    type Context = InAccount;
    type Output = ();

    async fn perform(self, cx: &InAccount) -> Result<()> {
        sqlx::query("DELETE FROM accounts WHERE id = $1").bind(cx.account).execute(&cx.app.db.pool).await?;
        cx.app.executors.forget_logins(cx.account.0).await;
        Ok(())
    }
}
