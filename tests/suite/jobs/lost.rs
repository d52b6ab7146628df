//! Longarm loses touch with a command, and the command is sent again.

use longarm_tests::{Visit, assert_has, text_at, until};
use serde_json::json;

use crate::AWAIT_GO;

fn command() -> String {
    format!("echo $$ >>n; {AWAIT_GO}")
}

async fn let_it_end(visit: &Visit) {
    visit.host.write("go", "").await;
    until("its shell has ended", async || visit.host.sh("kill -0 $(cat n) 2>/dev/null || echo gone").await == "gone\n")
        .await;
}

/// Starts the command, and kills Longarm while the call waits.
async fn crash_during_call(visit: &mut Visit) {
    let (mut sql, mcp) = (visit.longarm.sql().await, visit.token.mcp.clone());
    let call = mcp.try_call("run_server_command", json!({"server_id": "web", "command": command()}));
    let (answer, ()) = tokio::join!(call, async {
        let known = "SELECT FROM waits WHERE process IS NOT NULL";
        until("its process is known", async || {
            sqlx::query(known).fetch_optional(&mut sql).await.expect("a query").is_some()
        })
        .await;
        visit.longarm.crash().await;
    });
    assert!(answer.is_err());
    visit.longarm.start_again().await;
}

#[tokio::test]
async fn a_job_that_outlives_a_restart_is_not_started_again_and_can_be_cancelled() {
    let mut visit = Visit::start().await;
    let job = visit.run_with(&command(), json!({"timeout_seconds": 1})).await.ok();
    visit.longarm.stop().await;
    visit.longarm.start_again().await;
    assert_eq!(visit.token.mcp.follow(&job, json!({})).await["state"], "lost");

    for mcp in [&visit.token.mcp, &visit.account.token(&["servers:exec"]).await.mcp] {
        assert!(mcp.run(&visit.server, &command()).await.error("already_running").contains(&text_at(&job, "job_id")));
    }

    assert_eq!(visit.token.mcp.cancel(&job).await["confirmed"], true);
    assert_eq!(visit.host.read("n").lines().count(), 1);
    visit.host.write("go", "").await;
    assert_has(&visit.run(&command()).await.ok(), json!({"exit_code": 0, "replayed": null}));
}

#[tokio::test]
async fn a_call_resent_after_a_crash_finds_its_process() {
    let mut visit = Visit::start().await;
    crash_during_call(&mut visit).await;

    visit.run(&command()).await.error("already_running");

    let_it_end(&visit).await;
    visit.run(&command()).await.stdout();
    assert_eq!(visit.host.read("n").lines().count(), 2);
}

#[tokio::test]
async fn a_run_that_ended_unseen_is_told_of_to_its_own_token_before_it_runs_again() {
    let mut visit = Visit::start().await;
    crash_during_call(&mut visit).await;
    let_it_end(&visit).await;
    let other = visit.account.token(&["servers:exec"]).await.mcp;

    for (runs, mcp) in [(1, &other), (2, &visit.token.mcp)] {
        assert!(mcp.run(&visit.server, &command()).await.error("outcome_unknown").contains("Nothing new ran"));
        assert_eq!(visit.host.read("n").lines().count(), runs);
        mcp.run(&visit.server, &command()).await.stdout();
    }
}

#[tokio::test]
async fn a_command_that_outlives_its_link_is_not_started_again_while_its_server_cannot_be_asked() {
    let visit = Visit::start().await;
    let (relay, command) = (visit.through_relay(Default::default()).await, command());
    let (first, ()) = tokio::join!(visit.run(&command), async {
        visit.host.gets("n").await;
        relay.cut();
    });
    first.error("outcome_unknown");

    visit.host.remove_authorized_keys().await;
    assert!(visit.run(&command).await.error("ssh_connection_failed").contains("nothing ran"));
    visit.host.authorize(&visit.account.management_key).await;
    visit.run(&command).await.error("already_running");

    let_it_end(&visit).await;
    visit.run(&command).await.stdout();
}
