//! A background job's record and its caller's answer are true, whatever becomes of its launch.

use std::time::{Duration, Instant};

use futures::future::join_all;
use longarm_tests::{COUNT_SHELLS, SshHost, Visit, assert_has, eventually, text_at};
use serde_json::json;
use sqlx::Executor;

fn background() -> serde_json::Value {
    json!({"background": true})
}

#[tokio::test]
async fn a_launch_on_a_login_that_is_reset_runs_once() {
    let visit = Visit::to(SshHost::builder().bashrc(COUNT_SHELLS)).await;
    let relay = visit.through_relay(Duration::from_millis(100)).await;

    visit.warm_up().await;
    relay.cut_after(0);
    let before_it_arrives = visit.run_with("echo >>a", background()).await.ok();

    visit.warm_up().await;
    relay.freeze_replies();
    let (after_it_started, ()) = tokio::join!(visit.run_with("echo >>b", background()), async {
        visit.host.gets("b").await;
        relay.cut();
    });

    for (started, file) in [(before_it_arrives, "a"), (after_it_started.ok(), "b")] {
        assert_has(&visit.token.mcp.follow(&started, json!({})).await, json!({"state": "finished", "exit_code": 0}));
        assert_eq!(visit.host.read(file), "\n");
    }
}

#[tokio::test]
async fn a_retry_of_a_launch_that_never_arrived_runs_it() {
    let visit = Visit::to(SshHost::builder().bashrc(COUNT_SHELLS)).await;
    let relay = visit.through_relay(Duration::from_millis(100)).await;
    visit.warm_up().await;
    visit.run("true").await.stdout();
    visit.warm_up().await;
    tokio::time::sleep(Duration::from_secs(1)).await;
    visit.host.remove_authorized_keys().await;
    relay.cut_after(0);
    visit.run_with("echo >>n", background()).await.error("outcome_unknown");
    let first = text_at(&visit.account.records().await[0], "id");
    visit.host.authorize(&visit.account.management_key).await;

    let retry = visit.run_with("echo >>n", background()).await.ok();

    assert_has(&retry, json!({"replayed": null}));
    assert_eq!(visit.token.mcp.follow(&retry, json!({})).await["exit_code"], 0);
    assert_eq!(visit.host.read("n"), "\n");
    assert_eq!(visit.account.closed_record(&first).await["state"], "not_run");
}

#[tokio::test]
async fn the_record_of_a_job_that_nobody_follows_closes_by_itself() {
    let visit = Visit::start().await;
    let began = Instant::now();
    let started = visit.run_with("sleep 1; exit 55", background()).await.ok();

    let record = visit.account.closed_record(&text_at(&started, "job_id")).await;

    assert_has(&record, json!({"state": "finished", "exit_code": 55}));
    assert!(began.elapsed() < Duration::from_secs(35) && record["duration_ms"].as_u64() < Some(5000), "{record}");
}

#[tokio::test]
async fn a_record_whose_commit_stalls_closes_as_not_run() {
    let visit = Visit::start().await;
    let mut sql = visit.longarm.sql().await;
    let stall = "CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(5); RETURN NULL; END';
                 CREATE CONSTRAINT TRIGGER stall AFTER INSERT ON executions INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION stall()";
    sql.execute(stall).await.unwrap();

    assert!(visit.run_with("touch m", background()).await.error("unavailable").contains("nothing ran"));

    let late = eventually("it is committed after all", async || visit.account.records().await.pop()).await;
    assert_eq!(visit.account.closed_record(&text_at(&late, "id")).await["state"], "not_run");
    assert_eq!(visit.host.connections(), 0);
}

#[tokio::test]
async fn a_server_that_cannot_fork_says_so() {
    let visit = Visit::to(SshHost::builder().user("deploy")).await;
    visit.host.append_line("/home/deploy/.ssh/authorized_keys", &visit.account.management_key).await;
    visit.host.write("/home/deploy/.bashrc", "ulimit -u 1").await;
    visit.account.change_server(&visit.server, json!({"user": "deploy"})).await;
    let calls = [
        ("run_server_command", json!({"command": "echo >m", "background": true}), "did not run"),
        ("run_server_command", json!({"command": "echo >m", "stdin": "input"}), "did not run"),
        ("run_server_command", json!({"command": "echo >m", "stdin": "long input".repeat(9000)}), "did not run"),
        ("run_server_command", json!({"command": format!("echo >m # {}", "é".repeat(2000))}), "did not run"),
        ("write_file", json!({"path": "m", "content": "text"}), "ulimit"),
        ("list_ssh_keys", json!({}), "ulimit"),
    ];

    let results = join_all(calls.iter().map(|(tool, arguments, _)| visit.call(tool, arguments.clone()))).await;

    for (result, (.., words)) in results.iter().zip(&calls) {
        let text = result.text().to_lowercase();
        assert!(result.is_error() && text.contains("cannot start a process") && text.contains(words), "{text}");
        assert_ne!(result.error_code().unwrap(), "outcome_unknown");
    }
    assert!(!visit.host.has("/home/deploy/m"));
}
