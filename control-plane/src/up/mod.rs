//! `longarm up`: the API tier, an executor and Postgres, on one machine.

mod data_dir;
mod postgres;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use longarm_executor::LocalExecutor;
use longarm_executor::process::{self, LogSettings};
use longarm_executor::protocol::{Executor, KeyId};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use self::data_dir::DataDir;
use self::postgres::Postgres;
use crate::app::App;
use crate::db::Db;
use crate::executions::{Fingerprints, upkeep};
use crate::executors::Executors;
use crate::service::{Listeners, Service};
use crate::settings::Settings;

#[derive(clap::Args)]
pub struct Up {
    /// Where the secrets and the database are kept; it is made on first start
    #[arg(long, env = "LONGARM_DATA_DIR", value_name = "DIR")]
    data_dir: PathBuf,

    /// A file that holds the URL of your own Postgres, to use instead of a supervised one
    #[arg(long, env = "LONGARM_DATABASE_URL_FILE", value_name = "FILE")]
    database_url_file: Option<PathBuf>,

    #[command(flatten)]
    api: Settings,
    #[command(flatten)]
    postgres: postgres::Settings,
    #[command(flatten)]
    ssh: longarm_executor::Settings,
    #[command(flatten)]
    logs: LogSettings,
}

impl Up {
    pub async fn run(self) -> anyhow::Result<()> {
        self.logs.install();
        process::raise_descriptor_limit()?;
        let stop = process::stop_signal()?;
        let data_dir = DataDir::open(&self.data_dir)?;
        let listeners = Listeners::bind(&self.api).await?;
        if let Some(file) = &self.database_url_file {
            let url = std::fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
            let options = url.trim().parse().with_context(|| format!("{} holds no Postgres URL", file.display()))?;
            return self.serve(Db::new(options), &data_dir, listeners, stop).await;
        }
        let mut postgres = Postgres::start(&data_dir.path.join("postgres"), &self.postgres).await?;
        let db = Db::new(postgres.connect_options());
        let served = tokio::select! {
            served = self.serve(db, &data_dir, listeners, stop) => served,
            failure = postgres.keep_running() => Err(failure),
        };
        postgres.stop().await;
        served
    }

    async fn serve(
        &self,
        db: Db,
        data_dir: &DataDir,
        listeners: Listeners,
        stop: CancellationToken,
    ) -> anyhow::Result<()> {
        db.migrate().await?;
        let some_account: Option<(Uuid, i32, String)> =
            sqlx::query_as("SELECT id, key_generation, management_key FROM accounts LIMIT 1")
                .fetch_optional(&db.pool)
                .await?;
        let in_use = some_account.is_some();
        let executor = Arc::new(LocalExecutor::new(&data_dir.secret("master-secret", in_use)?, self.ssh.clone()));
        if let Some((owner, generation, stored)) = some_account {
            ensure!(
                executor.management_key(KeyId { owner, generation: generation as u32 }).await? == stored,
                "master-secret in {} is not the one that this database was made with; restore it from a backup",
                data_dir.path.display()
            );
        }
        let app = Arc::new(App {
            db,
            executors: Executors::linked_in(executor.clone()),
            limiter: Default::default(),
            fingerprints: Fingerprints::new(&data_dir.secret("fingerprint-key", in_use)?),
            outcomes: Default::default(),
            revocations: Default::default(),
            public_url: listeners.public_url(&self.api)?,
            calls: Default::default(),
        });
        upkeep::close_orphans(&app).await?;
        let operator_token = data_dir.secret("operator-token", false)?;
        let mut service = Service::start(app, &self.api, listeners, &operator_token, stop.clone()).await?;

        stop.cancelled().await;
        tracing::info!("stopping");
        service.drain(self.api.drain).await;
        // This answers the calls that still wait, as timed out.
        executor.let_go().await;
        service.drain(Duration::from_secs(2)).await;
        service.finish().await;
        Ok(())
    }
}
