//! What every request shares.

use url::Url;

use crate::db::Db;
use crate::executions::{Fingerprints, Outcomes};
use crate::executors::Executors;
use crate::gate::Revocations;
use crate::limits::Limiter;

pub struct App {
    pub db: Db,
    pub executors: Executors,
    pub limiter: Limiter,
    pub fingerprints: Fingerprints,
    pub outcomes: Outcomes,
    pub revocations: Revocations,
    pub public_url: Url,
    /// Calls that are under way, whether or not their callers are still connected.
    pub calls: tokio_util::task::TaskTracker,
}
