//! The executors that this process can use, and which of them serves a server.

use std::sync::Arc;

use longarm_executor::protocol::{Executor, Failure, FailureKind};
use uuid::Uuid;

pub struct Executors(Vec<Arc<dyn Executor>>);

impl Executors {
    pub fn linked_in(executor: Arc<dyn Executor>) -> Self {
        Self(vec![executor])
    }

    pub fn all(&self) -> Vec<Arc<dyn Executor>> {
        self.0.clone()
    }

    pub fn choose(&self, _server_or_account: Uuid) -> Result<Arc<dyn Executor>, Failure> {
        self.0.first().cloned().ok_or_else(|| Failure::new(FailureKind::Unavailable, "no executor is ready."))
    }

    /// Stops logins ahead of time. If an executor misses this, they stop by themselves once the server is idle.
    pub async fn forget_logins(&self, server_or_owner: Uuid) {
        futures::future::join_all(self.all().iter().map(|executor| executor.forget_logins(server_or_owner))).await;
    }
}
