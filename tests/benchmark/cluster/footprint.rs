//! The room that accounts, logins and records take.

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use longarm_tests::{Cluster, until};
use serde_json::json;
use sqlx::{PgConnection, query_scalar, raw_sql};

use super::no_op::NoOpHost;
use super::{Line, Tenant};
use crate::contender::Contender;
use crate::usage::memory_mb;

const DEFAULT_COMMANDS_A_MINUTE: usize = 30;
const DEFAULT_CALLS_A_MINUTE: usize = 120;
const LOGINS_AT_ONCE: usize = 16;

/// Bytes in Redis after an account's first command, and once it has used up its default limits.
/// No other account may have made a call.
pub async fn account_in_redis(cluster: &Cluster, host: &NoOpHost) -> Result<[f64; 2]> {
    let tenant = Tenant::of(cluster.account_with_default_limits("active").await).await;
    let line = tenant.line(cluster, host.addr, 0).await;
    line.run(0, "true").await?;
    let after_one = bytes_in_redis(cluster).await?;
    for _ in 1..DEFAULT_COMMANDS_A_MINUTE {
        line.run(0, "true").await?;
    }
    for _ in DEFAULT_COMMANDS_A_MINUTE..DEFAULT_CALLS_A_MINUTE {
        line.mcp.call("list_servers", json!({})).await.ok();
    }
    Ok([after_one, bytes_in_redis(cluster).await?])
}

async fn bytes_in_redis(cluster: &Cluster) -> Result<f64> {
    let sum = "local bytes = 0
               for _, key in ipairs(redis.call('KEYS', '*')) do
                   bytes = bytes + redis.call('MEMORY', 'USAGE', key, 'SAMPLES', 0)
               end
               return bytes";
    let bytes: f64 = cluster.redis.cli(&["EVAL", sum, "0"]).await.trim().parse()?;
    ensure!(bytes > 0.0, "the calls left nothing in Redis");
    Ok(bytes)
}

/// Makes each line's first call, and returns the kB that executors grew by for each login that they keep.
/// The first quarter is not counted, since it also pays for what is set up only once.
pub async fn kept_login(cluster: &Cluster, host: &NoOpHost, lines: &[Line]) -> Result<f64> {
    let after_calling = async |lines: &[Line]| -> Result<(f64, usize)> {
        for some in lines.chunks(LOGINS_AT_ONCE) {
            try_join_all(some.iter().map(|line| line.run(0, "true"))).await?;
        }
        let memory = cluster.executors.iter().map(|executor| memory_mb(executor.process().pid()));
        Ok((memory.sum::<Result<_>>()?, host.open_logins()))
    };
    let (first, rest) = lines.split_at(lines.len() / 4);
    let (mb_before, logins_before) = after_calling(first).await?;
    let (mb, logins) = after_calling(rest).await?;
    ensure!(logins >= lines.len(), "only {logins} logins were kept for {} servers", lines.len());
    Ok((mb - mb_before) * 1e3 / (logins - logins_before) as f64)
}

pub struct Records(PgConnection);

impl Records {
    pub async fn of(cluster: &Cluster) -> Self {
        Self(cluster.postgres.sql().await)
    }

    /// Waits for every outcome, and fails unless the records are exactly so many, each of a clean exit.
    pub async fn verify(&mut self, calls: usize) -> Result<()> {
        let open = "SELECT count(*) FROM executions WHERE ended_at IS NULL";
        until("every record is closed", async || !matches!(self.number(open).await, Ok(1..))).await;
        let all = self.number("SELECT count(*) FROM executions").await?;
        let clean = self.number("SELECT count(*) FROM executions WHERE exit_code = 0 AND error IS NULL").await?;
        ensure!([all, clean] == [calls; 2], "{calls} calls left {all} records, {clean} of them with exit code 0");
        Ok(())
    }

    /// With their indexes.
    pub async fn bytes(&mut self) -> Result<usize> {
        self.number("SELECT sum(pg_total_relation_size(relid))::bigint FROM pg_partition_tree('executions')").await
    }

    /// All that was ever written to the write-ahead log.
    pub async fn logged_bytes(&mut self) -> Result<usize> {
        self.number("SELECT (pg_current_wal_insert_lsn() - '0/0')::bigint").await
    }

    /// Drops the room of the rows that outcomes replaced.
    pub async fn compact(&mut self) -> Result<()> {
        raw_sql("VACUUM FULL executions").execute(&mut self.0).await?;
        Ok(())
    }

    async fn number(&mut self, query: &'static str) -> Result<usize> {
        Ok(query_scalar::<_, i64>(query).fetch_one(&mut self.0).await.context(query)?.try_into()?)
    }
}
