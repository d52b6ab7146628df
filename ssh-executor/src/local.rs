//! The executor that does the work, in this process.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::Instrument;
use uuid::Uuid;

use crate::execution::Execution;
use crate::holdings::Holdings;
use crate::keys::Keys;
use crate::ledger::{Entry, Ledger};
use crate::protocol::{
    Assignment, Executor, Failure, FailureKind, Frame, JobId, KeyId, Look, News, Order, Outcome, Reply, Settle,
};
use crate::ssh::{Dialer, Pool};
use crate::{HostKey, Settings};

const LOOK_AGAIN: Duration = Duration::from_millis(50);
const TIDY_EVERY: Duration = Duration::from_secs(1);

pub struct LocalExecutor {
    boot_id: Uuid,
    pool: Arc<Pool>,
    ledger: Arc<Ledger>,
    holdings: Arc<Holdings>,
    executions: TaskTracker,
    let_go: CancellationToken,
    draining: AtomicBool,
}

impl LocalExecutor {
    pub fn new(keys: Keys, settings: Settings) -> Self {
        let holdings = Arc::<Holdings>::default();
        let tidied = Arc::downgrade(&holdings);
        tokio::spawn(async move {
            while tidied.upgrade().map(|holdings| holdings.tidy()).is_some() {
                tokio::time::sleep(TIDY_EVERY).await;
            }
        });
        Self {
            holdings,
            boot_id: Uuid::new_v4(),
            ledger: Ledger::new(&settings),
            pool: Pool::new(Dialer::new(keys, &settings), settings),
            executions: TaskTracker::new(),
            let_go: CancellationToken::new(),
            draining: AtomicBool::new(false),
        }
    }

    /// From now on replicas prefer any other executor.
    pub fn announce_stop(&self) {
        self.draining.store(true, Ordering::Relaxed);
    }

    pub fn is_draining(&self) -> bool {
        self.draining.load(Ordering::Relaxed)
    }

    /// Takes no more commands, and waits until the shell of each has ended.
    pub async fn drain(&self) {
        self.executions.close();
        while self.ledger.unfinished() > 0 {
            tokio::time::sleep(LOOK_AGAIN).await;
        }
    }

    pub async fn all_stored(&self) {
        while self.ledger.unstored() > 0 {
            tokio::time::sleep(LOOK_AGAIN).await;
        }
    }

    /// Takes no more commands, ends every wait, and leaves what still runs to readers on the servers.
    pub async fn let_go(&self) {
        self.executions.close();
        self.let_go.cancel();
        self.executions.wait().await;
        self.pool.forget(None);
    }

    fn admit(&self, assignment: &Assignment) -> Result<Entry, Failure> {
        if self.executions.is_closed() {
            return Err(Failure::new(FailureKind::Unavailable, "Longarm is restarting."));
        }
        self.ledger.admit(assignment)
    }
}

#[async_trait]
impl Executor for LocalExecutor {
    fn boot_id(&self) -> Uuid {
        self.boot_id
    }

    async fn management_key(&self, key: KeyId) -> Result<String, Failure> {
        self.pool.dialer.keys.authorized_keys_line(key)
    }

    async fn learn_host_key(&self, assignment: Assignment) -> Result<HostKey, Failure> {
        let (entry, pool) = (self.admit(&assignment)?, self.pool.clone());
        let learning = async move {
            let host_key = pool.dialer.learn_host_key(assignment.target).await;
            entry.release();
            host_key
        };
        let learnt = tokio::spawn(learning.in_current_span()).await;
        learnt.unwrap_or_else(|_| Err(Failure::new(FailureKind::Unavailable, "the executor failed.")))
    }

    async fn run(&self, order: Order) -> Result<Reply, Failure> {
        self.holdings.pause_if_perhaps_resent(&order).await;
        let mut entry = self.admit(&order.assignment)?;
        let waiting = self.holdings.enter(&order);
        let waiting = waiting.inspect_err(|failure| entry.close(Outcome::failed(entry.execution, failure.kind)))?;
        let (pool, holding, let_go) = (self.pool.clone(), waiting.holding.clone(), self.let_go.clone());
        let (caller, reply) = oneshot::channel();
        self.executions.spawn(Execution { entry, pool, holding, let_go }.run(order, caller).in_current_span());
        let reply = reply.await.unwrap_or_else(|_| Err(Failure::unknown("the executor failed")));
        waiting.answered(&reply);
        reply
    }

    async fn look(&self, look: Look) -> Result<Option<Reply>, Failure> {
        Ok(self.holdings.look(look).await)
    }

    async fn mark_undelivered(&self, job: JobId) -> Result<bool, Failure> {
        // An order that is not known may still be on its way.
        Ok(self.holdings.mark_undelivered(job) || !self.ledger.knows(job.execution))
    }

    async fn mark_delivered(&self, job: JobId) -> Result<(), Failure> {
        self.holdings.mark_delivered(job);
        Ok(())
    }

    async fn withdraw(&self, execution: Uuid) -> Result<bool, Failure> {
        Ok(self.ledger.withdraw(execution))
    }

    async fn settle(&self, request: Settle) -> Result<News, Failure> {
        let (mut outcomes, undelivered) = (self.ledger.settle(&request), self.holdings.undelivered());
        outcomes.iter_mut().for_each(|outcome| outcome.undelivered = undelivered.contains(&outcome.execution));
        Ok(News { outcomes, processes: self.holdings.take_new_processes() })
    }

    async fn forget_logins(&self, server_or_owner: Uuid) -> Result<(), Failure> {
        self.pool.forget(Some(server_or_owner));
        Ok(())
    }

    async fn tunnel(
        &self,
        agent: Uuid,
        frames: BoxStream<'static, Frame>,
    ) -> Result<BoxStream<'static, Bytes>, Failure> {
        crate::ssh::attach(self.pool.clone(), agent, frames).await
    }
}
