//! Replicas behind a proxy, a pool of executors, Postgres and Redis.

mod bad_servers;
mod configuration;
mod crashes;
mod draining;
mod jobs;
mod limits;
mod load;
mod observability;
mod outages;
mod overload;
pub mod privacy;
mod resends;
mod rights;
mod rotation;
mod routing;
mod soak;
mod throttle;
mod trust;
mod upgrade;

use futures::future::join_all;
use longarm_tests::{Account, Cluster, ClusterBuilder, Http, Node, Server, SshHost, Token, eventually};
use serde_json::json;

const EXECUTIONS: &str = "longarm_executor_executions_total";
const OTHER_KEY: &str = "another-key-that-is-quite-long-enough";

/// A cluster, and a customer whose one machine is registered once for each executor.
struct Scene {
    cluster: Cluster,
    host: SshHost,
    account: Account,
    /// Has `servers:read` and `servers:exec`.
    token: Token,
    /// Each goes to the executor at the same index.
    servers: Vec<Server>,
}

impl Scene {
    async fn start() -> Self {
        Self::on(Cluster::builder()).await
    }

    async fn on(cluster: ClusterBuilder) -> Self {
        let (cluster, host) = tokio::join!(cluster.start(), SshHost::start());
        let account = cluster.account("acme").await;
        host.authorize(&account.management_key).await;
        let token = account.token(&["servers:read", "servers:exec"]).await;
        let mut scene = Self { cluster, host, account, token, servers: Vec::new() };
        scene.find_servers().await;
        scene
    }

    /// An executor that restarts is a new one, and is given other servers.
    async fn find_servers(&mut self) {
        let mut servers = vec![None; self.cluster.executors.len()];
        let pinned = json!({"host_key": self.host.host_keys()[0]});
        self.servers = eventually("every executor has been given a server", async || {
            let server = self.account.server_with("web", self.host.addr(), pinned.clone()).await;
            let executor = self.executor_of(&server).await;
            servers[executor] = Some(server);
            servers.iter().cloned().collect()
        })
        .await;
    }

    /// Runs a command through the proxy, and returns the index of the executor that took it.
    async fn executor_of(&self, server: &Server) -> usize {
        let before = self.executions().await;
        self.token.mcp.run(server, "true").await.stdout();
        let counted = async || self.executions().await.iter().zip(&before).position(|(now, before)| now > before);
        eventually("an executor counts the command", counted).await
    }

    async fn executions(&self) -> Vec<usize> {
        join_all(self.cluster.executors.iter().map(|executor| executor.metric(EXECUTIONS))).await
    }

    /// Runs a command on each server through each replica.
    async fn assert_every_path_works(&self) {
        for replica in &self.cluster.replicas {
            for server in &self.servers {
                assert_eq!(replica.mcp(&self.token).run(server, "echo hello").await.stdout(), "hello\n");
            }
        }
    }
}

/// One replica and one executor, for what does not depend on there being more.
fn smallest() -> ClusterBuilder {
    Cluster::builder().replicas(1).executors(1)
}

/// A token of a new account that may make this many calls a minute.
async fn token_limited_to(cluster: &Cluster, calls: usize) -> Token {
    let account = cluster.account_with_default_limits("limited").await;
    account.change(json!({"calls_per_minute": calls})).await;
    account.token(&["servers:read"]).await
}

/// Makes the calls at once, and returns how many were within the limit.
async fn allowed(client: &Http, calls: usize) -> usize {
    let replies = join_all((0..calls).map(|_| client.get("/api/v1/servers"))).await;
    let refused = replies.iter().filter(|reply| reply.status != 200);
    calls - refused.inspect(|reply| assert_eq!(reply.problem(), (429, "rate_limited".to_owned()))).count()
}

/// Starts a replica or an executor that must refuse its configuration, and returns what it said.
async fn refusal(node: &mut Node) -> String {
    assert_eq!(node.run().await.code(), Some(1), "{}", node.logs());
    assert_eq!(node.process().stdout(), "", "it must not have listened");
    node.process().stderr()
}
