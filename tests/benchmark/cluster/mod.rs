//! The workloads of a cluster. Each starts one of its own, with the default settings.

pub mod capacity;
mod findings;
pub mod flood;
mod footprint;
mod no_op;
pub mod overhead;
pub mod running;

use std::net::SocketAddr;

use anyhow::Result;
use futures::future::{LocalBoxFuture, join_all};
use longarm_tests::{Account, Cluster, Mcp, Server, SshHost, Token};

pub use self::findings::{Bound, Findings};
use crate::contender::Contender;

/// A server, and a client that may run commands on it.
#[derive(Clone)]
struct Line {
    mcp: Mcp,
    server: Server,
    replica_pid: u32,
}

impl Contender for Line {
    fn run<'a>(&'a self, _caller: usize, command: &'a str) -> LocalBoxFuture<'a, Result<String>> {
        Box::pin(async move { Ok(self.mcp.run(&self.server, command).await.stdout()) })
    }

    fn pid(&self) -> u32 {
        self.replica_pid
    }
}

struct Tenant {
    account: Account,
    token: Token,
}

impl Tenant {
    async fn of(account: Account) -> Self {
        Self { token: account.token(&["servers:read", "servers:exec"]).await, account }
    }

    /// With its rate limits out of reach, and its key on the host.
    async fn welcome_on(host: &SshHost, cluster: &Cluster) -> Self {
        let account = cluster.account("bench").await;
        host.authorize(&account.management_key).await;
        Self::of(account).await
    }

    /// Registers a server, to be called with no proxy. The line's number picks the replica.
    async fn line(&self, cluster: &Cluster, address: SocketAddr, number: usize) -> Line {
        let replica = &cluster.replicas[number % cluster.replicas.len()];
        let server = self.account.server_at(&format!("server-{number}"), address).await;
        Line { mcp: replica.mcp(&self.token), server, replica_pid: replica.process().pid() }
    }

    async fn lines(&self, cluster: &Cluster, address: SocketAddr, count: usize) -> Vec<Line> {
        join_all((0..count).map(|number| self.line(cluster, address, number))).await
    }
}
