//! `run_fleet_command`. One machine stands for many servers, each of which is a record of its own.

use longarm_tests::{ReservedPort, Server, SshHost, ToolResult, Visit, assert_has, merged, text_at, until};
use serde_json::{Value, json};

use crate::AWAIT_GO;

/// Leaves in `$n` a number that no other run of it gets, from 1 on.
const TAKE_NUMBER: &str = "n=1; until mkdir run-$n 2>/dev/null; do n=$((n + 1)); done";

async fn fleet_of(count: usize) -> (Visit, Vec<Server>) {
    let (visit, mut servers) = (Visit::start().await, Vec::new());
    for number in 0..count {
        let fields = json!({"tags": ["web", "prod"]});
        servers.push(visit.account.server_with(&format!("web-{number:03}"), visit.host.addr(), fields).await);
    }
    (visit, servers)
}

async fn run(visit: &Visit, command: &str, options: Value) -> ToolResult {
    visit.token.mcp.call("run_fleet_command", merged(json!({"command": command, "tags": ["Web"]}), options)).await
}

async fn runs(host: &SshHost) -> usize {
    host.sh("ls").await.matches("run-").count()
}

#[tokio::test]
async fn results_are_grouped_and_the_servers_without_one_are_listed_apart() {
    let (visit, servers) = fleet_of(6).await;
    let (closed, other_host) = (ReservedPort::any(), SshHost::start().await);
    let down = visit.account.server_with("down", closed.addr(), json!({"tags": ["web"]})).await;
    let serviced =
        visit.account.server_with("serviced", other_host.addr(), json!({"tags": ["web"], "serviced": true})).await;
    let command = format!("{TAKE_NUMBER}; case $n in 1) {AWAIT_GO};; 2) echo bad >&2; exit 3;; esac; cat");

    let result = run(&visit, &command, json!({"timeout_seconds": 8, "stdin": "fine"})).await.ok();

    assert_has(&result["groups"][0], json!({"exit_code": 3, "stderr": "bad\n", "count": 1}));
    assert_has(&result["groups"][1], json!({"exit_code": 0, "stdout": "fine", "count": 4}));
    assert_has(&result["unreachable"][0], json!({"server_ids": [down.id], "names": ["down"]}));
    assert_has(&result["skipped"][0], json!({"server_ids": [serviced.id], "reason": "the server is view-only"}));
    assert!(servers.iter().all(|server| result.to_string().matches(&server.id).count() == 1), "{result}");
    assert_eq!((visit.account.records().await.len(), other_host.connections()), (7, 0));
    assert_eq!(visit.token.mcp.jobs().await.len(), 1);
    visit.host.write("go", "").await;
    assert_has(
        &visit.token.mcp.follow(&result["still_running"][0], json!({})).await,
        json!({"exit_code": 0, "stdout": "fine"}),
    );
}

#[tokio::test]
async fn a_rolling_change_keeps_to_its_bound_and_stops_after_failures() {
    let (visit, servers) = fleet_of(8).await;
    let count_peers = "mkdir busy-$$; ls -d busy-* | wc -l; sleep 0.3; rmdir busy-$$";
    let result = run(&visit, count_peers, json!({"concurrency": 2})).await.ok();
    let most = result["groups"].as_array().unwrap().iter().map(|group| text_at(group, "stdout")).max();
    assert_eq!(most.unwrap(), "2\n");

    let result =
        run(&visit, &format!("{TAKE_NUMBER}; [ $n -lt 3 ]"), json!({"concurrency": 1, "stop_after_failures": 2}))
            .await
            .ok();

    let ids = |range: std::ops::Range<usize>| json!(servers[range].iter().map(|server| &server.id).collect::<Vec<_>>());
    assert_has(&result["groups"][0], json!({"exit_code": 1, "server_ids": ids(2..4)}));
    assert_has(&result["groups"][1], json!({"exit_code": 0, "server_ids": ids(0..2)}));
    assert_has(&result["skipped"][0], json!({"server_ids": ids(4..8), "reason": "stop_after_failures was reached"}));
    assert_eq!(runs(&visit.host).await, 4);

    for _ in 0..2 {
        let slow = run(&visit, &format!("{TAKE_NUMBER}; sleep 600"), json!({"concurrency": 1, "timeout_seconds": 1}))
            .await
            .ok();
        assert_eq!((&slow["skipped"][0]["count"], runs(&visit.host).await), (&json!(7), 5));
    }
}

#[tokio::test]
async fn many_healthy_servers_cost_a_few_lines_and_many_answers_are_capped() {
    let (visit, _) = fleet_of(110).await;

    let healthy = run(&visit, "echo ok", json!({})).await;
    assert!(healthy.text().len() < 500, "{}", healthy.text());
    assert_eq!(healthy.ok()["groups"][0]["count"], 110);
    let listed = run(&visit, "echo ok", json!({"all_server_ids": true})).await.ok();
    assert_eq!(listed["groups"][0]["server_ids"].as_array().unwrap().len(), 110);

    let noisy = run(&visit, "echo $$; seq 100000", json!({"max_output_chars": 64_000})).await.ok();
    let outputs: Vec<_> = noisy["groups"].as_array().unwrap().iter().map(|group| text_at(group, "stdout")).collect();
    assert!(outputs.len() == 110 && outputs.iter().all(|output| output.ends_with("\n100000\n")));
    assert!((60_000..70_000).contains(&outputs.concat().len()), "{}", outputs.concat().len());
}

#[tokio::test]
async fn its_servers_are_reserved_before_any_starts_and_it_counts_as_one_command() {
    let (visit, servers) = fleet_of(4).await;
    visit.account.change(json!({"fleet_servers_per_minute": 6, "commands_per_minute": 7})).await;
    let by_id = |ids: &[&str]| json!({"tags": null, "server_ids": ids});

    run(&visit, TAKE_NUMBER, json!({})).await.ok();
    assert!(run(&visit, TAKE_NUMBER, json!({})).await.error("rate_limited").contains("6 servers in fleet calls"));
    run(&visit, TAKE_NUMBER, by_id(&[&servers[0].id, &uuid::Uuid::new_v4().to_string()])).await.error("not_found");
    run(&visit, TAKE_NUMBER, by_id(&[])).await.error("invalid_input");
    run(&visit, TAKE_NUMBER, json!({"tags": ["web", "other"]})).await.error("not_found");
    run(&visit, TAKE_NUMBER, by_id(&[&servers[0].id, &servers[1].id, &servers[1].id])).await.ok();
    assert_eq!(runs(&visit.host).await, 6);

    visit.run("true").await.stdout();
    visit.run("true").await.error("rate_limited");
}

#[tokio::test]
async fn a_token_with_a_server_list_reaches_only_those_and_revoking_it_stops_further_servers() {
    let (visit, servers) = fleet_of(5).await;
    let ids: Vec<_> = servers[..4].iter().map(|server| &server.id).collect();
    let token = visit.account.token_with(json!({"scopes": ["servers:exec"], "server_ids": ids})).await;
    let call = async |command: &str| {
        token.mcp.call("run_fleet_command", json!({"command": command, "tags": ["web"], "concurrency": 2})).await
    };
    assert!(!call("true").await.ok().to_string().contains(&servers[4].id));

    let command = format!("{TAKE_NUMBER}; {AWAIT_GO}");
    let (result, ()) = tokio::join!(call(&command), async {
        visit.host.gets("run-2").await;
        visit.account.revoke(&token).await;
    });

    assert!(result.error("access_revoked").contains("sent to 2 servers"));
    assert_eq!((runs(&visit.host).await, visit.account.records().await.len()), (2, 6));
}

#[tokio::test]
async fn a_resent_call_runs_only_where_the_first_had_not() {
    let (visit, _) = fleet_of(4).await;
    let (command, rolling) = (format!("{TAKE_NUMBER}; [ $n != 2 ] || {AWAIT_GO}"), json!({"concurrency": 1}));
    tokio::select! {
        result = run(&visit, &command, rolling.clone()) => panic!("returned early: {result:?}"),
        () = visit.host.gets("run-2") => {}
    }
    until("it is noticed", async || visit.longarm.ops.get("/metrics").await.text.contains("run_fleet_command")).await;
    visit.host.write("go", "").await;

    let resent = run(&visit, &command, rolling.clone()).await.ok();

    assert_has(&resent["groups"][0], json!({"count": 4, "truncated": null}));
    assert!(text_at(&resent, "note").contains("For 2 of the servers"), "{resent}");
    assert_eq!(runs(&visit.host).await, 4);
    run(&visit, &command, rolling).await.ok();
    assert_eq!(runs(&visit.host).await, 8);
}
