//! The API tier at work: its two listeners and its background chores.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use axum::routing::get;
use futures::FutureExt;
use longarm_executor::secret::Secret;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use url::Url;

use crate::app::App;
use crate::error::Result;
use crate::executions::upkeep;
use crate::gate::Revocations;
use crate::settings::Settings;
use crate::{api, http, mcp};

/// Bound before anything else starts, so that a taken port is the first thing reported.
pub struct Listeners {
    public: TcpListener,
    ops: TcpListener,
}

pub struct Service {
    app: Arc<App>,
    public: tokio::task::JoinHandle<()>,
    _chores: JoinSet<()>,
}

impl Listeners {
    pub async fn bind(settings: &Settings) -> anyhow::Result<Self> {
        let bind = async |address, flag| {
            TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address} ({flag})"))
        };
        Ok(Self {
            public: bind(settings.listen, "--listen").await?,
            ops: bind(settings.ops_listen, "--ops-listen").await?,
        })
    }

    pub fn public_url(&self, settings: &Settings) -> anyhow::Result<Url> {
        let own = Url::parse(&format!("http://{}", self.public.local_addr()?))?;
        Ok(settings.public_url.clone().unwrap_or(own))
    }
}

impl Service {
    pub async fn start(
        app: Arc<App>,
        settings: &Settings,
        listeners: Listeners,
        operator_token: &Secret,
        stop: CancellationToken,
    ) -> anyhow::Result<Self> {
        let keep_months = settings.retention_months;
        upkeep::tend_partitions(&app, keep_months).await?;
        let mut chores = JoinSet::new();
        chores.spawn(every(Duration::from_millis(250), app.clone(), |app| upkeep::settle(app).boxed()));
        chores.spawn(every(Duration::from_secs(5), app.clone(), |app| upkeep::sweep(app).boxed()));
        chores.spawn(every(Revocations::CHECK_EVERY, app.clone(), |app| app.revocations.check(&app.db).boxed()));
        chores.spawn(every(Duration::from_secs(3600), app.clone(), move |app| {
            upkeep::tend_partitions(app, keep_months).boxed()
        }));

        let public = mcp::routes(app.clone(), &settings.allow_origin).merge(api::public_routes(app.clone()));
        let ops = api::operator::routes(app.clone(), operator_token).merge(health_routes(app.clone(), stop.clone()));
        println!("Listening on http://{}", listeners.public.local_addr()?);
        println!("Operator API on http://{}", listeners.ops.local_addr()?);
        chores.spawn(http::serve(listeners.ops, api::with_problems(ops), CancellationToken::new()));
        let public = tokio::spawn(http::serve(listeners.public, api::with_problems(public), stop));
        Ok(Self { app, public, _chores: chores })
    }

    /// After the stop signal: waits, for a time at most, until every call has been answered.
    pub async fn drain(&mut self, patience: Duration) {
        self.app.calls.close();
        let answered = async {
            if !self.public.is_finished() {
                let _ = (&mut self.public).await;
            }
            self.app.calls.wait().await;
        };
        let _ = tokio::time::timeout(patience, answered).await;
    }

    pub async fn finish(self) {
        let _ = upkeep::settle(&self.app).await;
        self.app.db.close().await;
    }
}

/// A chore's failure has been logged where it arose, and the next round tries again.
async fn every(pause: Duration, app: Arc<App>, chore: impl Fn(&App) -> futures::future::BoxFuture<'_, Result<()>>) {
    loop {
        tokio::time::sleep(pause).await;
        let _ = chore(&app).await;
    }
}

fn health_routes(app: Arc<App>, stop: CancellationToken) -> Router {
    let ready = async move || -> Result<&str> {
        if stop.is_cancelled() {
            return Err(crate::error::Code::Unavailable.with("stopping"));
        }
        app.db.prompt(|db| sqlx::query("SELECT 1").execute(db).boxed()).await?;
        Ok("ready\n")
    };
    Router::new().route("/healthz", get("ok\n")).route("/readyz", get(ready))
}
