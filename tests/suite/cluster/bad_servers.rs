//! A server that misbehaves shares its executor with steady load.

use std::io::ErrorKind;
use std::net::{Ipv4Addr, TcpListener};
use std::time::Duration;

use futures::future::join_all;
use longarm_tests::{Cluster, Relay, RudeHost, until};
use serde_json::json;

use super::Scene;
use super::load::Load;

#[tokio::test]
async fn a_server_that_is_silent_floods_drips_or_opens_channels_harms_only_its_own_calls() {
    let cluster = Cluster::builder().executors(1).executor_flag("--handshake-timeout", "5s");
    let scene = Scene::on(cluster.executor_flag("--session-timeout", "5s")).await;
    let load = Load::start(&scene).await;
    let account = scene.cluster.account("unlucky").await;
    let mcp = account.token(&["servers:exec"]).await.mcp;
    let chatty = account.server("chatty", &scene.host).await;

    let [silent, falls_silent] = [(); 2].map(|()| Relay::to(scene.host.addr()));
    let fallen_silent = account.server_at("falls silent", falls_silent.addr()).await;
    mcp.run(&fallen_silent, "true").await.stdout();
    silent.freeze();
    falls_silent.freeze();
    let floods = RudeHost::repeating(b"not yet\r\n".repeat(100_000), Duration::ZERO).await;
    let drips = RudeHost::repeating(b"S".to_vec(), Duration::from_millis(200)).await;
    let bystander = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let opens_channels = RudeHost::opening_channels(bystander.local_addr().unwrap()).await;

    let never_start = [silent.addr(), floods.addr(), drips.addr(), opens_channels.addr()].map(async |addr| {
        let server = account.server_at("rude", addr).await;
        for result in join_all((0..4).map(|_| mcp.run(&server, "touch m"))).await {
            result.error("ssh_connection_failed");
        }
    });
    let never_end = ["timeout 3 yes", "timeout 3 yes >&2", "while printf .; do sleep 0.1; done"].map(async |command| {
        assert_eq!(mcp.run_with(&chatty, command, json!({"timeout_seconds": 2})).await.ok()["timed_out"], true);
    });
    let (_, _, lost) = tokio::join!(join_all(never_start), join_all(never_end), mcp.run(&fallen_silent, "touch m"));

    let code = lost.error_code().unwrap_or_default();
    assert!(["outcome_unknown", "ssh_connection_failed"].contains(&code.as_str()), "{lost:?}");
    until("its channels are refused", async || opens_channels.channels().1 > 0).await;
    assert_eq!(opens_channels.channels().0, 0);
    bystander.set_nonblocking(true).unwrap();
    assert_eq!(bystander.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    load.finish_unharmed(&scene).await;
    assert!(!scene.host.has("m"));
    assert!(scene.cluster.nodes().all(|node| node.process().peak_memory() < 200 << 20));
}
