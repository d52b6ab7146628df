//! OAuth and temporary grants, on two replicas behind a proxy that sends each request to the next.

mod authorize;
mod consent;
mod discovery;
mod documents;
mod endings;
mod grants;
mod privacy;
mod real_clients;
mod registration;
mod tokens;

use longarm_tests::{
    Account, Assistant, Cluster, ClusterBuilder, Connection, Mcp, Person, Published, Publisher, Reply, Server, SshHost,
};
use serde_json::{Value, json};
use sqlx::Executor;

use crate::AWAIT_GO;

const EVERYTHING: &[(&str, &str)] = Assistant::EVERYTHING;

struct Scene {
    cluster: Cluster,
    account: Account,
    owner: Person,
    /// A registered client.
    client: Assistant,
}

fn two_replicas() -> ClusterBuilder {
    Cluster::builder().executors(1)
}

impl Scene {
    async fn start() -> Self {
        Self::on(two_replicas()).await
    }

    async fn on(cluster: ClusterBuilder) -> Self {
        let cluster = cluster.start().await;
        let account = cluster.account("acme").await;
        let owner = Person::owner(&cluster.public, &account, "owner@example.com").await;
        Self { client: Assistant::register(&cluster.public).await, cluster, account, owner }
    }

    /// The replicas resolve no names but the publisher's, and those to loopback.
    async fn reading_from(publisher: &Publisher, cluster: ClusterBuilder) -> Self {
        let scene = Self::on(cluster.replica_flag("--oauth-ca-file", &publisher.ca_file())).await;
        scene.cluster.write("hosts", &publisher.hosts);
        scene
    }

    async fn server(&self) -> (SshHost, Server) {
        let host = SshHost::start().await;
        let server = self.account.server("web", &host).await;
        (host, server)
    }

    async fn connect(&self) -> Connection {
        self.client.connect(&self.owner, EVERYTHING).await
    }

    /// The client, calling each replica alone.
    fn on_each_replica(&self) -> [Assistant; 2] {
        [0, 1].map(|replica| self.client.through(&self.cluster.replicas[replica].public))
    }

    /// Whether `/mcp` accepts a token. The replicas must agree.
    async fn accepts(&self, token: &str) -> bool {
        let mut statuses = Vec::new();
        for replica in &self.cluster.replicas {
            statuses.push(Mcp::new(replica.public.with_token(token)).open().await.http.status);
        }
        assert!(statuses == [200, 200] || statuses == [401, 401], "{statuses:?}");
        statuses[0] == 200
    }

    async fn assert_ended(&self, connection: &Connection) {
        assert!(!self.accepts(&connection.access).await);
        assert_eq!(self.client.refresh(&connection.refresh, &[]).await.oauth_error(), "invalid_grant");
    }

    /// Moves a stored time, since a test cannot wait for it.
    async fn age(&self, update: &'static str) {
        assert!(self.cluster.postgres.sql().await.execute(update).await.expect(update).rows_affected() > 0, "{update}");
    }

    async fn count(&self, query: &'static str) -> i64 {
        sqlx::query_scalar(query).fetch_one(&mut self.cluster.postgres.sql().await).await.expect(query)
    }

    /// The id of the first grant on "Connected assistants".
    async fn newest_grant(&self) -> String {
        self.owner.get("/account/assistants").await.after("token_id=", '"')
    }
}

fn with_loopback_allowed() -> ClusterBuilder {
    two_replicas().replica_flag("--oauth-allow-network", "127.0.0.0/8")
}

fn published(document: &Value) -> Published {
    let url = longarm_tests::text_at(document, "client_id");
    Published { url, status: 200, header: ("cache-control", "max-age=300".to_owned()), body: document.to_string() }
}

fn document(url: &str, redirect: &str) -> Value {
    json!({"client_id": url, "client_name": "Described", "redirect_uris": [redirect]})
}

/// An error for the person alone, which leads nowhere.
#[track_caller]
fn assert_dead_end(reply: &Reply, status: u16, cause: &str) {
    assert_eq!((reply.status, reply.header("location")), (status, None), "{}", reply.text);
    assert!(reply.text.to_lowercase().contains(cause) && !reply.text.contains("state="), "{}", reply.text);
}

async fn assert_ends_a_waiting_call(mcp: &Mcp, host: &SshHost, server: &Server, ending: impl Future<Output = ()>) {
    let command = format!("touch started; {AWAIT_GO}; touch done");
    let (result, ()) = tokio::join!(mcp.run(server, &command), async {
        host.gets("started").await;
        ending.await;
    });
    assert!(result.error("access_revoked").contains("The command was sent"));
    host.write("go", "").await;
    host.gets("done").await;
    host.sh("rm started go done").await;
}
