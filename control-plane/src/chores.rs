//! What every replica does in the background.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::task::JoinSet;

use crate::app::App;
use crate::error::{Error, Result};
use crate::executions::upkeep;
use crate::gate::Revocations;
use crate::people::{second_factor, sign_ins};
use crate::servers::twins;
use crate::{access, approvals, jobs, oauth};

type Chore = fn(&Arc<App>) -> BoxFuture<'_, Result<()>>;

/// They end when the result is dropped.
pub fn start(app: &Arc<App>) -> JoinSet<()> {
    let (mut chores, seconds) = (JoinSet::new(), Duration::from_secs);
    let mut every = |pause, chore: Chore| {
        let app = app.clone();
        chores.spawn(async move {
            loop {
                // A failure has been logged where it arose, and the next round tries again.
                let _ = chore(&app).await;
                tokio::time::sleep(pause).await;
            }
        });
    };
    every(Duration::from_millis(250), |app| upkeep::settle(app).boxed());
    every(Revocations::CHECK_EVERY, |app| app.revocations.check(&app.db).boxed());
    every(Revocations::CHECK_EVERY, |app| app.tunnels.check(app).boxed());
    every(seconds(1), |app| bounded(app.sealer.seal(app)));
    every(seconds(1), |app| access::rotation::advance(app).boxed());
    every(seconds(2), |app| jobs::watch::look_at_due_jobs(app).boxed());
    every(seconds(2), |app| bounded(approvals::erase_expired(app)));
    every(seconds(5), |app| upkeep::sweep(app).boxed());
    every(seconds(5), |app| bounded(second_factor::follow_key_rotation(app)));
    every(seconds(10), |app| forget_the_quiet(app).boxed());
    every(seconds(300), |app| bounded(oauth::drop_expired(app)));
    every(seconds(300), |app| bounded(jobs::drop_expired(app)));
    every(seconds(300), |app| bounded(approvals::drop_old(app)));
    every(seconds(300), |app| bounded(twins::try_again(app)));
    every(seconds(3600), |app| bounded(app.sealer.tend(app)));
    every(seconds(3600), |app| bounded(sign_ins::drop_expired(app)));
    if app.limiter.redis.is_some() {
        every(Duration::from_millis(500), |app| reconnect_redis(app).boxed());
    }
    chores
}

/// For chores on the pool, whose statements have no deadline of their own.
fn bounded<'a>(chore: impl Future<Output = Result<()>> + Send + 'a) -> BoxFuture<'a, Result<()>> {
    tokio::time::timeout(Duration::from_secs(60), chore).map(|done| done.map_err(Error::database_unavailable)?).boxed()
}

async fn forget_the_quiet(app: &App) -> Result<()> {
    app.strangers.forget_the_quiet();
    app.refusals.forget_the_quiet();
    Ok(())
}

async fn reconnect_redis(app: &App) -> Result<()> {
    if let Some(redis) = &app.limiter.redis
        && let Err(cause) = redis.reconnect().await
    {
        tracing::debug!(%cause, "Redis is still away");
    }
    Ok(())
}
