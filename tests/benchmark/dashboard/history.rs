//! Loads the large account's history, which `history.sql` describes.

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use longarm_tests::{Account, Visit, text_at};
use sqlx::{AssertSqlSafe, PgConnection, query, query_scalar, raw_sql};

/// The command that ran most often.
pub const COMMON_COMMAND: &str = "uptime";

pub struct History(PgConnection);

impl History {
    pub async fn load(visit: &Visit, guest: &Account, records: i64) -> Result<Self> {
        // Only Longarm can work out a fingerprint.
        visit.run(COMMON_COMMAND).await.ok();
        let fingerprint = text_at(&visit.account.last_closed_record().await, "fingerprint");

        let mut db = visit.longarm.sql().await;
        raw_sql(include_str!("history.sql")).execute(&mut db).await?;
        raw_sql("ALTER ROLE longarm SET timezone = 'UTC'; SET timezone = 'UTC'").execute(&mut db).await?;
        let scene = query(
            "INSERT INTO bench.scene
             VALUES ($1::uuid, $2::uuid, $3, decode($4, 'hex'), bench.ms(now() - interval '180 days'), bench.ms(now()))",
        );
        scene.bind(&visit.account.id).bind(&guest.id).bind(records).bind(fingerprint).execute(&mut db).await?;
        raw_sql("CALL bench.furnish()").execute(&mut db).await?;

        let months: Vec<String> = query_scalar("SELECT month::text FROM bench.months").fetch_all(&mut db).await?;
        let fills = stream::iter(months).map(async |month| {
            query("CALL bench.fill($1::timestamptz)").bind(month).execute(&mut visit.longarm.sql().await).await
        });
        fills.buffer_unordered(std::thread::available_parallelism()?.get()).try_collect::<Vec<_>>().await?;
        // Writing back the load must not compete with the pages.
        raw_sql("CHECKPOINT").execute(&mut db).await?;

        let mut history = Self(db);
        let loaded = history.value("SELECT count(*) FROM executions").await?;
        ensure!(loaded == records.to_string(), "{loaded} records were loaded, not {records}");
        Ok(history)
    }

    /// An SQL expression or one-value query, as text.
    pub async fn value(&mut self, sql: &str) -> Result<String> {
        Ok(query_scalar(AssertSqlSafe(format!("SELECT ({sql})::text"))).fetch_one(&mut self.0).await?)
    }

    pub async fn day(&mut self, days_ago: u32) -> Result<String> {
        self.value(&format!("current_date - {days_ago}")).await
    }

    /// A column of the account's first record from 90 days ago.
    pub async fn of_old_record(&mut self, column: &str) -> Result<String> {
        self.value(&format!(
            "SELECT {column} FROM executions WHERE id > first_id_at(current_date - 90) AND account_id = owner_id
             ORDER BY executions.id LIMIT 1"
        ))
        .await
    }

    /// The cursor that a list gives after the row with this key.
    pub async fn cursor(&mut self, json: &str) -> Result<String> {
        self.value(&format!("translate(encode('{json}', 'base64'), E'+/=\\n', '-_')")).await
    }
}
