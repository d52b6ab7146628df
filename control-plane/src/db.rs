//! Connections to Postgres, and the schema.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use futures::future::BoxFuture;
use longarm_executor::secret::Source;
use parking_lot::Mutex;
use sqlx::migrate::Migrator;
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{ConnectOptions, Connection, PgConnection, PgPool};
use tokio::sync::Semaphore;
use tracing::{Instrument, Span, info_span};

use crate::error::{Error, Result};

pub const OLDEST_VERSION: u32 = 14;
const PROMPT_CONNECTIONS: usize = 8;
const POOL_CONNECTIONS: u32 = 8;
const DEADLINE: Duration = Duration::from_secs(3);

static SCHEMA: Migrator = sqlx::migrate!("../migrations");

#[derive(Debug, clap::Args)]
#[group(id = "database")]
pub struct Settings {
    /// The URL of your Postgres (or LONGARM_DATABASE_URL); add ?sslmode=verify-full for TLS
    #[arg(long, env = "LONGARM_DATABASE_URL_FILE", value_name = "FILE")]
    database_url_file: Option<PathBuf>,
}

impl Settings {
    pub fn source(&self) -> Source<'_> {
        Source::new("database-url", &self.database_url_file)
    }

    pub async fn connect(&self) -> anyhow::Result<Db> {
        let options: PgConnectOptions = self.source().read(|url| url.parse().context("it is not a Postgres URL"))?;
        let reached =
            async { anyhow::Ok(tokio::time::timeout(3 * DEADLINE, options.connect()).await??.close().await?) };
        reached.await.context("--database-url-file: Postgres cannot be used")?;
        Ok(Db::new(options))
    }
}

/// Postgres takes no finer interval than a microsecond.
pub fn interval(time: Duration) -> Duration {
    Duration::from_micros(time.as_micros() as u64)
}

/// Makes amends for a statement that timed out. It may still commit, so they are made again and again, for two minutes or
/// until `amend` says that it found something to amend.
pub fn amend_later<F: Future<Output = bool> + Send>(amend: impl Fn() -> F + Send + 'static) {
    tokio::spawn(async move {
        for doublings in 0..10 {
            tokio::time::sleep(Duration::from_millis(125 << doublings)).await;
            if amend().await {
                break;
            }
        }
    });
}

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
        // Lists have optional filters, and only a plan made for the values given picks the right index.
        let pool = pool.after_connect(|connection, _| {
            Box::pin(async {
                sqlx::query("SET plan_cache_mode = force_custom_plan").execute(connection).await.map(drop)
            })
        });
        Self {
            pool: pool.connect_lazy_with(options),
            idle: Mutex::default(),
            turns: Semaphore::new(PROMPT_CONNECTIONS),
        }
    }

    pub async fn migrate(&self) -> anyhow::Result<()> {
        // A later release's migrations only add, so this one can be rolled back to.
        let mut schema = Migrator::with_migrations(SCHEMA.iter().cloned().collect());
        schema.set_ignore_missing(true).run(&self.pool).await.context("cannot update the database's schema")
    }

    pub async fn has_current_schema(&self) -> bool {
        let applied = sqlx::query_scalar("SELECT max(version) FROM _sqlx_migrations WHERE success");
        let applied: Option<i64> = applied.fetch_one(&self.pool).await.unwrap_or_default();
        applied >= SCHEMA.iter().map(|migration| migration.version).max()
    }

    pub async fn require_current_schema(self) -> anyhow::Result<Self> {
        let is_current = self.has_current_schema().await;
        anyhow::ensure!(is_current, "--database-url-file: the schema is not current; run `longarm migrate`");
        Ok(self)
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
        // Chores belong to no trace, and must not start one.
        let span = if Span::current().is_disabled() { Span::none() } else { info_span!("postgres") };
        Ok(tokio::time::timeout(DEADLINE, attempt).instrument(span).await.map_err(Error::database_unavailable)??)
    }

    async fn connect(&self) -> sqlx::Result<PgConnection> {
        let mut connection = self.pool.connect_options().connect().await?;
        // A record must be on disk before its command runs, whatever the server's default. Planning these few
        // statements anew would take longer than running them. Since plans are kept, none may rely on a table being small.
        let settings = "SELECT set_config('plan_cache_mode', 'force_generic_plan', false),
            set_config('enable_seqscan', 'off', false), set_config('jit', 'off', false),
            set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), false)";
        sqlx::query(settings).execute(&mut connection).await?;
        Ok(connection)
    }

    pub async fn close(&self) {
        self.idle.lock().clear();
        let _ = tokio::time::timeout(DEADLINE, self.pool.close()).await;
    }
}
