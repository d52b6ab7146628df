//! Summaries of an account's records, for the dashboard.

use std::collections::HashMap;

use chrono::{DateTime, Utc};

use crate::actor::InAccount;
use crate::error::Result;
use crate::fields::ServerId;

#[derive(sqlx::FromRow)]
pub struct Period {
    pub start: DateTime<Utc>,
    pub succeeded: i64,
    pub failed: i64,
}

/// The latest `count` hours or days (UTC), oldest first, empty ones included.
pub async fn by_period(cx: &InAccount, unit: &str, count: i32) -> Result<Vec<Period>> {
    let periods = sqlx::query_as(
        "SELECT start, coalesce(sum(succeeded), 0)::bigint AS succeeded, coalesce(sum(failed), 0)::bigint AS failed
         FROM generate_series(0, $3 - 1) back,
             LATERAL (SELECT date_trunc($2, now() - back * ('1 ' || $2)::interval, 'UTC') AS start) period
         LEFT JOIN hourly_usage ON account_id = $1 AND hour >= start AND hour < start + ('1 ' || $2)::interval
         GROUP BY start ORDER BY start",
    );
    Ok(periods.bind(cx.account).bind(unit).bind(count).fetch_all(cx.db()).await?)
}

/// When the account last tried each of these servers, and the error if that failed.
pub async fn last_contacts(
    cx: &InAccount,
    servers: &[ServerId],
) -> Result<HashMap<ServerId, (DateTime<Utc>, Option<String>)>> {
    cx.by.app.outcomes.store(&cx.by.app.db).await?;
    let contacts = sqlx::query_as::<_, (ServerId, DateTime<Utc>, Option<String>)>(
        "SELECT server, started_at, error FROM unnest($2::uuid[]) server,
         LATERAL (SELECT started_at, error FROM executions
                  WHERE server_id = server AND account_id = $1 AND ended_at IS NOT NULL ORDER BY id DESC LIMIT 1) last",
    );
    let contacts = contacts.bind(cx.account).bind(servers).fetch_all(cx.db()).await?;
    Ok(contacts.into_iter().map(|(server, at, error)| (server, (at, error))).collect())
}
