//! Connections to Postgres, and the schema.

use std::time::Duration;

use anyhow::Context;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{ConnectOptions, PgConnection, PgPool};
use tokio::sync::Semaphore;

use crate::error::{Error, Result};

const PROMPT_CONNECTIONS: usize = 8;
const POOL_CONNECTIONS: u32 = 8;
const DEADLINE: Duration = Duration::from_secs(3);

pub struct Db {
    /// For everything that no command waits on.
    pub pool: PgPool,
    /// The command path's own connections. Reports cannot crowd it out, and it is spared the ping that sqlx's pool
    /// sends after every use.
    idle: Mutex<Vec<PgConnection>>,
    turns: Semaphore,
}

impl Db {
    pub fn new(options: PgConnectOptions) -> Self {
        let options = options.application_name("longarm").disable_statement_logging();
        let pool = PgPoolOptions::new().max_connections(POOL_CONNECTIONS).acquire_timeout(DEADLINE);
        Self {
            pool: pool.connect_lazy_with(options),
            idle: Mutex::default(),
            turns: Semaphore::new(PROMPT_CONNECTIONS),
        }
    }

    pub async fn migrate(&self) -> anyhow::Result<()> {
        sqlx::migrate!("../migrations").run(&self.pool).await.context("cannot update the database's schema")
    }

    /// Runs a statement within a deadline. It must be safe to repeat: if a kept connection proves dead, it is.
    pub async fn prompt<T>(
        &self,
        statement: impl for<'c> Fn(&'c mut PgConnection) -> BoxFuture<'c, sqlx::Result<T>>,
    ) -> Result<T> {
        let attempt = async {
            let _turn = self.turns.acquire().await;
            loop {
                let kept = self.idle.lock().pop();
                let was_kept = kept.is_some();
                let mut connection = match kept {
                    Some(connection) => connection,
                    None => self.connect().await?,
                };
                match statement(&mut connection).await {
                    Ok(value) => {
                        self.idle.lock().push(connection);
                        return Ok(value);
                    }
                    Err(_) if was_kept => self.idle.lock().clear(),
                    Err(error) => return Err(error),
                }
            }
        };
        Ok(tokio::time::timeout(DEADLINE, attempt).await.map_err(Error::database_unavailable)??)
    }

    async fn connect(&self) -> sqlx::Result<PgConnection> {
        let mut connection = self.pool.connect_options().connect().await?;
        // A record must be on disk before its command runs, whatever the server's default. Planning these few
        // statements anew would take longer than running them.
        let settings = "SELECT set_config('plan_cache_mode', 'force_generic_plan', false),
            set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), false)";
        sqlx::query(settings).execute(&mut connection).await?;
        Ok(connection)
    }

    pub async fn close(&self) {
        self.idle.lock().clear();
        let _ = tokio::time::timeout(DEADLINE, self.pool.close()).await;
    }
}
