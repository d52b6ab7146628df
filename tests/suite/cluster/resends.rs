//! Calls that are sent again while parts of the cluster come and go.

use std::time::Duration;

use futures::future::join_all;
use longarm_tests::{Cluster, Mcp, ToolResult, until};
use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, TestRng};
use serde_json::json;
use tokio::time::sleep;

use super::Scene;
use crate::AWAIT_GO;
use crate::for_model::size::assert_a_noisy_failure_is_seen_and_can_be_paged;
use crate::jobs::client_gives_up::assert_a_retry_joins_the_first_run;

#[tokio::test]
async fn a_cancellation_a_retry_and_a_page_may_each_go_to_another_replica() {
    let Scene { cluster, host, token, servers, .. } = &Scene::start().await;
    let [one, other] = [0, 1].map(|n| cluster.replicas[n].mcp(token));
    assert_a_retry_joins_the_first_run([&one, &other], &servers[0], host).await;
    assert_a_noisy_failure_is_seen_and_can_be_paged(&token.mcp, &servers[1]).await;
}

#[tokio::test]
async fn a_job_that_a_draining_executor_let_go_is_not_started_again() {
    let mut scene =
        Scene::on(Cluster::builder().executor_flag("--drain", "1s").executor_flag("--drain-delay", "0s")).await;
    let (command, server) = (format!("echo >>n; {AWAIT_GO}"), scene.servers[0].clone());
    scene.token.mcp.run_with(&server, &command, json!({"timeout_seconds": 1})).await.ok();

    scene.cluster.executors[0].stop().await;

    scene.token.mcp.run(&server, &command).await.error("already_running");
    assert_eq!(scene.host.read("n"), "\n");
}

#[tokio::test]
async fn a_call_whose_replica_and_executor_died_together_is_not_run_again() {
    let mut scene = Scene::start().await;
    let [dying, other] = [0, 1].map(|n| scene.cluster.replicas[n].mcp(&scene.token));
    let call = json!({"server_id": scene.servers[0].id, "command": format!("echo >>n; {AWAIT_GO}")});
    let mut sql = scene.cluster.postgres.sql().await;

    let _ = tokio::join!(dying.try_call("run_server_command", call.clone()), async {
        let known = "SELECT FROM waits WHERE process IS NOT NULL";
        scene.host.gets("n").await;
        until("its process is known", async || sqlx::query(known).fetch_optional(&mut sql).await.unwrap().is_some())
            .await;
        scene.cluster.replicas[0].freeze();
        tokio::join!(scene.cluster.executors[0].crash(), scene.cluster.replicas[0].crash());
    });

    other.call("run_server_command", call).await.error("already_running");
    assert_eq!(scene.host.read("n"), "\n");
}

/// Sends one command until it has an answer, and gives up on the first calls in one way or another.
async fn insist(replicas: &[Mcp], client: u64, arguments: serde_json::Value, random: &mut TestRng) -> ToolResult {
    for attempt in 0.. {
        let id = 1000 * client + attempt;
        let [mcp, elsewhere] = [(); 2].map(|()| replicas[random.random_range(0..replicas.len())].with_id(id));
        let (arguments, impatient) = (arguments.clone(), attempt < 2 && random.random_bool(0.6));
        let mut call = tokio::spawn(async move { mcp.try_call("run_server_command", arguments).await });
        let answer = tokio::select! {
            answer = &mut call => answer.expect("the call's task").ok(),
            () = sleep(Duration::from_millis(1500)), if impatient => None,
        };
        match answer {
            Some(answer) if answer.error_code().as_deref() != Some("unavailable") => return answer,
            // A cancellation that no replica takes leaves the client nothing but to hang up.
            None if !call.is_finished()
                && random.random_bool(0.5)
                && tokio::spawn(async move { elsewhere.give_up().await }).await.is_ok() => {}
            _ => call.abort(),
        }
        sleep(Duration::from_millis(random.random_range(0..500))).await;
    }
    unreachable!("attempts have no end")
}

#[tokio::test]
async fn no_interleaving_of_resends_and_crashes_runs_a_command_twice_or_gives_a_false_answer() {
    let mut scene = Scene::on(Cluster::builder().replica_flag("--executor-grace", "5s")).await;
    let replicas: Vec<_> = scene.cluster.replicas.iter().map(|replica| replica.mcp(&scene.token)).collect();
    let seeded = |seed: u64| TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4));
    let servers = scene.servers.clone();
    let clients = (0..6).map(async |client: u64| {
        let (mut random, mut answers) = (seeded(client), Vec::new());
        for round in 0..5 {
            let (name, server) = (format!("{client}-{round}"), &servers[random.random_range(0..2)]);
            let command = format!("echo {name} >>runs; sleep 3");
            let arguments = json!({"server_id": server.id, "command": command, "background": random.random_bool(0.2)});
            answers.push((name, insist(&replicas, 10 * client + round, arguments, &mut random).await));
        }
        answers
    });
    let faults = async {
        let mut random = seeded(99);
        for round in 0..4 {
            sleep(Duration::from_millis(random.random_range(1500..3500))).await;
            let nodes = if round % 2 == 0 { &mut scene.cluster.replicas } else { &mut scene.cluster.executors };
            let node = &mut nodes[random.random_range(0..2)];
            node.crash().await;
            node.start().await;
        }
    };

    let (answers, ()) = tokio::join!(join_all(clients), faults);

    let (runs, mut replays) = (scene.host.read("runs"), 0);
    for (name, answer) in answers.into_iter().flatten() {
        let expected = match answer.error_code().as_deref() {
            None | Some("already_running") => 1..=1,
            Some("outcome_unknown") => 0..=1,
            Some(_) => 0..=0,
        };
        assert!(expected.contains(&runs.lines().filter(|run| *run == name).count()), "{name} in {runs:?}: {answer:?}");
        replays += usize::from(answer.text().contains("\"replayed\":true"));
    }
    assert!(replays > 0);
}
