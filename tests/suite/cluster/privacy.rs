//! No part of the cluster keeps a command, its input or output, or a secret.

use std::fs;
use std::path::Path;
use std::process::Command;

use longarm_tests::{Cluster, Collector, SshHost};
use serde_json::json;

use super::Scene;

const MARKER: &str = "zebra7marker";

pub fn holds(dir: &Path, text: &str) -> bool {
    Command::new("grep").args(["-rqF", text]).arg(dir).status().expect("running grep").success()
}

#[tokio::test]
async fn a_marker_reaches_no_log_trace_or_metric_and_neither_postgres_nor_redis() {
    let collector = Collector::start();
    let cluster = Cluster::builder().flag("--log-level", "trace").flag("--otlp-endpoint", &collector.url());
    let cluster = cluster.replica_flag("--drain-delay", "0s").replica_flag("--redis-timeout", "20s");
    let Scene { cluster, account, token, servers, .. } = &mut Scene::on(cluster).await;
    // Its log of writes keeps what a dump would miss.
    cluster.redis.cli(&["CONFIG", "SET", "appendonly", "yes"]).await;
    let chatty = SshHost::builder().key_options(&format!("command=\"echo {MARKER}\"")).start().await;
    let chatty = (account.server("chatty", &chatty).await, chatty);

    let command = format!("echo {MARKER}; cat >&2");
    for server in servers.iter() {
        assert_eq!(token.mcp.run_with(server, &command, json!({"stdin": MARKER})).await.ok()["stderr"], MARKER);
        let exec = format!("/api/v1/servers/{}/exec?{MARKER}", server.id);
        token.rest.post(&exec, json!({"command": command})).await;
    }
    let job = token.mcp.run_with(&servers[0], &format!("{command}; sleep 2"), json!({"timeout_seconds": 1})).await;
    assert_eq!(job.ok()["timed_out"], true);
    token.mcp.run(&servers[0], &format!("{MARKER}\0")).await.error("invalid_command");
    assert!(token.mcp.run(&chatty.0, "true").await.error("ssh_connection_failed").contains(MARKER));
    token.mcp.request("tools/call", json!({"name": MARKER})).await.error();
    token.mcp.request(MARKER, json!({})).await.error();
    assert_eq!(token.rest.get(&format!("/{MARKER}?{MARKER}")).await.status, 404);
    assert_eq!(cluster.public.with_token(MARKER).get("/api/v1/servers").await.status, 401);

    let mut metrics = String::new();
    for node in cluster.executors.iter_mut().chain(&mut cluster.replicas) {
        metrics += &node.metrics().await;
        assert!(node.stop().await.success());
    }
    cluster.redis.cli(&["SAVE"]).await;
    cluster.postgres.stop().await;

    let texts = [cluster.logs(), collector.dump(), metrics, cluster.postgres.logs()];
    for (text, known) in texts.iter().zip(["DEBUG", "ssh.command", "run_server_command", "shut down"]) {
        assert!(text.contains(known), "the search must be able to find {known}");
    }
    let (postgres, redis) = (&cluster.postgres, &cluster.redis);
    assert!(holds(&postgres.data_dir, "run_server_command") && holds(&redis.data_dir, &account.id[..8]));
    let keys = ["master-secret", "ticket-keys", "fingerprint-keys", "operator-token"]
        .map(|file| fs::read_to_string(cluster.file(file)).unwrap());
    let others = [MARKER, &token.secret, postgres.password(), redis.password()];
    for secret in keys.iter().map(|key| key.trim()).chain(others) {
        assert_eq!(texts.iter().flat_map(|text| text.lines()).find(|line| line.contains(secret)), None);
        assert!(!holds(&postgres.data_dir, secret) && !holds(&redis.data_dir, secret), "{secret} is stored");
    }
}
