//! Readiness and planned stops.

use longarm_tests::{Cluster, Node, text_at, until};
use serde_json::json;
use tokio::net::TcpStream;

use super::load::{Load, SUCCESS, endings};
use super::{EXECUTIONS, Scene, smallest};
use crate::AWAIT_GO;
use crate::restarts::chatty;

#[tokio::test]
async fn a_rolling_restart_fails_no_call_and_kills_no_command() {
    let mut scene = Scene::on(Cluster::builder().executor_flag("--drain", "3s")).await;
    let load = Load::start(&scene).await;
    for server in &scene.servers {
        let job = scene.token.mcp.run_with(server, &chatty(&server.id), json!({"timeout_seconds": 1})).await.ok();
        assert_eq!(job["timed_out"], true);
    }

    for n in 0..2 {
        scene.cluster.replicas[n].restart().await;
        scene.cluster.whole().await;
    }
    // With no pause for the replicas to find the new one, as an orchestrator would do it.
    for executor in &mut scene.cluster.executors {
        executor.restart().await;
    }

    scene.host.write("go", "").await;
    for server in &scene.servers {
        scene.host.gets(&format!("{}.done", server.id)).await;
    }
    assert_eq!(endings(&load.finish(&scene).await), [""; 0]);
    let records = scene.account.records().await;
    assert_eq!(records.iter().filter(|record| record["state"] == "unknown").count(), 2, "only those handed over");
}

async fn begin_to_drain(node: &mut Node) {
    node.ask_to_stop();
    until("readiness fails", async || !node.is_ready().await).await;
    assert_eq!(node.ops.get("/healthz").await.status, 200);
}

#[tokio::test]
async fn a_draining_replica_serves_until_the_proxy_has_noticed_and_then_finishes_its_calls() {
    let mut scene = Scene::on(Cluster::builder().executors(1).replica_flag("--drain-delay", "5s")).await;
    let load = Load::start(&scene).await;
    let waiting = load.hold(&scene, 0, 0).await;
    let replica = &mut scene.cluster.replicas[0];

    begin_to_drain(replica).await;
    let late = replica.rest(&scene.token).get("/api/v1/servers").await;
    assert_eq!((late.status, late.header("connection")), (200, Some("close")));
    scene.cluster.proxy.uses(1).await;
    until("its listener is closed", async || TcpStream::connect(replica.addr).await.is_err()).await;
    scene.host.write("go", "").await;

    assert_eq!(waiting.await.unwrap(), SUCCESS);
    assert!(replica.exited().await.success());
    load.finish_unharmed(&scene).await;
}

#[tokio::test]
async fn a_draining_executor_takes_no_new_work_and_finishes_what_it_has() {
    let mut scene = Scene::start().await;
    let (mcp, server) = (&scene.token.mcp, &scene.servers[0]);
    let job = mcp.run_with(server, &format!("{AWAIT_GO}; exit 4"), json!({"timeout_seconds": 1})).await.ok();
    let command = format!("touch started; {AWAIT_GO}; echo done");

    let (waiting, ()) = tokio::join!(scene.token.mcp.run(server, &command), async {
        scene.host.gets("started").await;
        begin_to_drain(&mut scene.cluster.executors[0]).await;
        for replica in &scene.cluster.replicas {
            replica.sees_executors("draining", 1).await;
        }
        let before = scene.cluster.executors[1].metric(EXECUTIONS).await;
        mcp.run(server, "true").await.stdout();
        scene.cluster.executors[1].reports(EXECUTIONS, before + 1).await;

        assert!(scene.cluster.executors[1].stop().await.success());
        let refused = scene.cluster.replicas[0].mcp(&scene.token).run(server, "touch m").await;
        assert!(refused.error("unavailable").contains("safe to retry"));
        scene.host.write("go", "").await;
    });

    assert_eq!(waiting.stdout(), "done\n");
    assert!(scene.cluster.executors[0].exited().await.success());
    assert_eq!(scene.account.closed_record(&text_at(&job, "execution_id")).await["exit_code"], 4);
    assert!(!scene.host.has("m"));
}

#[tokio::test]
async fn a_new_replica_is_ready_only_once_an_executor_is() {
    let mut cluster = smallest().start().await;
    cluster.executors[0].stop().await;
    let mut replica = cluster.replicas[0].copy();

    replica.start_listening().await;
    replica.sees_executors("unreachable", 1).await;
    assert_eq!((replica.ops.get("/healthz").await.status, replica.ops.get("/readyz").await.status), (200, 503));

    cluster.executors[0].start().await;
    until("the replica is ready", async || replica.is_ready().await).await;
}
