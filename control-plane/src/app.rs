//! What every request shares.

use std::sync::Arc;

use longarm_executor::secret::Ring;
use tokio_util::task::TaskTracker;
use url::Url;

use crate::db::Db;
use crate::executions::Outcomes;
use crate::executors::Executors;
use crate::gate::Revocations;
use crate::limits::{Limiter, Load, Strangers};
use crate::settings::Settings;

pub struct App {
    pub public_url: Url,
    pub db: Db,
    pub executors: Executors,
    pub limiter: Limiter,
    pub keys: Keys,
    pub load: Arc<Load>,
    pub strangers: Strangers,
    pub outcomes: Outcomes,
    pub revocations: Revocations,
    /// Calls that are under way, whether or not their callers are still connected.
    pub calls: TaskTracker,
}

pub struct Keys {
    pub fingerprint: Ring,
    pub operator: Ring,
}

impl App {
    pub fn new(
        settings: &Settings,
        public_url: Url,
        db: Db,
        executors: Executors,
        limiter: Limiter,
        keys: Keys,
    ) -> Self {
        Self {
            public_url,
            db,
            executors,
            limiter,
            keys,
            load: Load::new(settings.max_requests, settings.max_requests_per_account),
            strangers: Strangers::default(),
            outcomes: Outcomes::default(),
            revocations: Revocations::default(),
            calls: TaskTracker::new(),
        }
    }
}
