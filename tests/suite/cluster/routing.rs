//! The main job, and how a call finds its executor.

use std::fs;

use longarm_tests::{Cluster, REVISIONS, text_at, until};
use serde_json::json;

use super::{EXECUTIONS, Scene, smallest};

#[tokio::test]
async fn the_main_job_works_through_the_proxy() {
    let Scene { cluster, host, account, token, .. } = &Scene::start().await;
    let server = account.server_at("unpinned", host.addr()).await;

    for revision in REVISIONS {
        let mcp = token.mcp.speaking(revision);
        mcp.open().await.result();
        assert!(mcp.tools().await.iter().any(|tool| tool["name"] == "run_server_command"));
        assert!(mcp.call("list_servers", json!({})).await.text().contains(&server.id));
        let result = mcp.run_with(&server, "pwd; cat >&2; exit 3", json!({"stdin": "é\n"})).await.ok();
        assert_eq!(json!([result["stdout"], result["stderr"], result["exit_code"]]), json!(["/root\n", "é\n", 3]));
        let record = account.closed_record(&text_at(&result, "execution_id")).await;
        assert_eq!(json!([record["state"], record["exit_code"]]), json!(["finished", 3]));
    }

    let exec = format!("/api/v1/servers/{}/exec", server.id);
    let long = json!({"command": "cat; echo end", "stdin": "a".repeat(1 << 20)});
    let long = token.rest.post(&exec, long).await.expect(200);
    assert_eq!(long["stdout"], format!("{}...[truncated, 984580 more chars]", "a".repeat(64_000)));
    assert!(text_at(&long, "stdout_tail").ends_with("aend\n"));

    let slow = token.mcp.run_with(&server, "echo early; sleep 4; exit 5", json!({"timeout_seconds": 3})).await.ok();
    assert_eq!(json!([slow["timed_out"], slow["stdout"]]), json!([true, "early\n"]));
    assert_eq!(account.closed_record(&text_at(&slow, "execution_id")).await["exit_code"], 5);

    assert_eq!(token.mcp.call("get_server", json!({"server_id": server.id})).await.ok()["reachable"], true);
    let stranger = cluster.account("stranger").await.token(&["servers:exec"]).await;
    stranger.mcp.run(&server, "true").await.error("not_found");
    for replica in &cluster.replicas {
        assert!(replica.metric("longarm_tool_calls_total").await > 0, "both replicas had a part in it");
    }
}

#[tokio::test]
async fn a_server_keeps_its_executor_on_every_replica_and_moves_only_when_that_leaves() {
    let mut scene = Scene::on(Cluster::builder().executors(3)).await;
    for (executor, server) in scene.servers.iter().enumerate() {
        // The proxy takes the replicas in turn.
        for _ in 0..4 {
            assert_eq!(scene.executor_of(server).await, executor);
        }
    }

    let before = scene.executions().await;
    scene.cluster.executors[0].stop().await;
    scene.assert_every_path_works().await;
    let mut taken = Vec::new();
    for (executor, before) in scene.cluster.executors.iter().zip(before).skip(1) {
        taken.push(executor.metric(EXECUTIONS).await - before);
    }
    taken.sort();
    assert_eq!(taken, [2, 4], "both replicas chose the same stand-in, and no other server moved");

    scene.cluster.executors[0].start().await;
    scene.cluster.whole().await;
    scene.find_servers().await;
    assert_eq!(scene.executor_of(&scene.servers[0]).await, 0);
}

#[tokio::test]
async fn replicas_follow_the_addresses_of_a_dns_name() {
    let scene = Scene::on(Cluster::builder().executors_named("localhost")).await;
    let cluster = &scene.cluster;
    let both = fs::read_to_string(cluster.file("hosts")).unwrap();

    cluster.write("hosts", both.lines().next().unwrap());
    for replica in &cluster.replicas {
        replica.sees_executors("ready", 1).await;
    }
    assert_eq!(scene.executor_of(&scene.servers[1]).await, 0);

    cluster.write("hosts", &both);
    cluster.whole().await;
    assert_eq!(scene.executor_of(&scene.servers[1]).await, 1);
}

#[tokio::test]
async fn an_executor_that_is_late_with_one_answer_still_gets_the_calls_that_no_other_can_take() {
    let Scene { cluster, account, token, servers, .. } = &mut Scene::on(smallest()).await;
    let records = account.records().await.len();
    cluster.executors[0].freeze();
    cluster.replicas[0].sees_executors("unreachable", 1).await;

    tokio::join!(async { token.mcp.run(&servers[0], "true").await.stdout() }, async {
        until("the call is on record", async || account.records().await.len() > records).await;
        cluster.executors[0].thaw();
    });
}
