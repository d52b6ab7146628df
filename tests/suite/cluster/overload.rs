//! Caps that keep one tenant from starving another.

use futures::future::join_all;
use longarm_tests::{Cluster, ClusterBuilder, Mcp, Server, until};

use super::load::{SUCCESS, attempt};
use super::{Scene, smallest};
use crate::AWAIT_GO;

/// The cluster must have room for two waiting commands of one account, and for three in all.
async fn assert_caps_hold(cluster: ClusterBuilder) {
    let Scene { cluster, host, .. } = &Scene::on(cluster).await;
    let tenant = async |name| {
        let account = cluster.account(name).await;
        (account.token(&["servers:exec"]).await.mcp, account.server("web", host).await)
    };
    let (greedy, modest, late) = (tenant("greedy").await, tenant("modest").await, tenant("late").await);
    let exec = |(mcp, server): &(Mcp, Server), command: &str| {
        let (mcp, server, command) = (mcp.clone(), server.clone(), command.to_owned());
        tokio::spawn(async move { mcp.run(&server, &command).await })
    };
    let assert_refused = async |(mcp, server): &(Mcp, Server)| {
        assert_eq!(attempt(mcp, server, "touch m").await, "unavailable");
    };
    let wait = format!("echo >>started; {AWAIT_GO}");

    let mut waiting = vec![exec(&greedy, &wait), exec(&greedy, &wait)];
    host.gets_lines("started", 2).await;
    assert_refused(&greedy).await;
    waiting.push(exec(&modest, &wait));
    host.gets_lines("started", 3).await;
    // These return while the others still wait, so they were not queued.
    join_all((0..20).map(|_| assert_refused(&late))).await;
    assert!(cluster.replicas[0].is_ready().await, "being full is no reason to leave the proxy's round");

    host.write("go", "").await;
    for call in waiting {
        call.await.expect("a waiting call").stdout();
    }
    until("there is room again", async || attempt(&late.0, &late.1, "true").await == SUCCESS).await;
    assert!(!host.has("m"));
}

#[tokio::test]
async fn an_executor_caps_running_commands_for_each_account_and_in_all() {
    let cluster = Cluster::builder().executors(1);
    assert_caps_hold(cluster.executor_flag("--max-running-per-account", "2").executor_flag("--max-running", "3")).await;
}

#[tokio::test]
async fn a_replica_caps_requests_for_each_account_and_in_all() {
    assert_caps_hold(smallest().replica_flag("--max-requests-per-account", "2").replica_flag("--max-requests", "3"))
        .await;
}
