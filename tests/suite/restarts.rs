//! Longarm stops, by plan or not, while commands run.

use longarm_tests::{SshHost, SshHostBuilder, Visit, text_at, until};
use serde_json::json;

/// Writes to both streams until the file `go` appears, then more than a pipe holds. Any failed write ends it.
pub fn chatty(name: &str) -> String {
    format!(
        "set -e; touch {name}.started; until [ -e go ]; do echo out; echo err >&2; sleep 0.05; done
         head -c 300000 /dev/zero; head -c 300000 /dev/zero >&2; touch {name}.done"
    )
}

async fn assert_a_planned_restart_kills_nothing(host: SshHostBuilder) {
    let mut visit = Visit::builder().flag("--drain", "1s").host(host).start().await;
    let job = visit.run_with(&chatty("job"), json!({"timeout_seconds": 1})).await.ok();
    assert_eq!(job["timed_out"], true);
    visit.run(&format!("({}) &", chatty("child"))).await.stdout();

    let waiting = chatty("waiting");
    let (waiting, status) = tokio::join!(visit.token.mcp.run(&visit.server, &waiting), async {
        visit.host.gets("waiting.started").await;
        visit.longarm.stop().await
    });

    assert!(status.success(), "{status}");
    assert_eq!(waiting.ok()["timed_out"], true);
    until("sshd has let go", async || visit.host.sh("pgrep -f 'ssh[d].*: root' || true").await.is_empty()).await;
    visit.host.write("go", "").await;
    for name in ["job", "child", "waiting"] {
        visit.host.gets(&format!("{name}.done")).await;
    }
    until("the readers have ended too", async || visit.host.processes().len() == 1).await;

    visit.longarm.start_again().await;
    assert_eq!(visit.account.closed_record(&text_at(&job, "execution_id")).await["state"], "unknown");
    visit.run("true").await.stdout();
}

#[tokio::test]
async fn a_planned_restart_kills_no_command() {
    assert_a_planned_restart_kills_nothing(SshHost::builder()).await;
}

#[tokio::test]
async fn a_planned_restart_kills_no_command_under_busybox_with_one_session_a_login() {
    assert_a_planned_restart_kills_nothing(SshHost::builder().busybox().sshd_setting("MaxSessions 1")).await;
}

#[tokio::test]
async fn a_planned_stop_lets_a_waiting_call_finish_and_records_its_end() {
    let mut visit = Visit::builder().flag("--drain", "50s").start().await;

    let (result, status) =
        tokio::join!(visit.token.mcp.run(&visit.server, "touch started; sleep 2; echo done; exit 3"), async {
            visit.host.gets("started").await;
            visit.longarm.stop().await
        });

    let result = result.ok();
    assert_eq!((&result["stdout"], &result["exit_code"], status.code()), (&json!("done\n"), &json!(3), Some(0)));
    assert_eq!(visit.longarm.postgres_pid(), None);
    visit.longarm.start_again().await;
    assert_eq!(visit.account.record(&text_at(&result, "execution_id")).await["exit_code"], 3);
}

#[tokio::test]
async fn a_crash_closes_the_record_as_unknown_and_repeats_nothing() {
    let mut visit = Visit::start().await;
    let arguments = json!({"server_id": visit.server.id, "command": "echo x >>n; sleep 600"});

    let (call, ()) = tokio::join!(visit.token.mcp.try_call("run_server_command", arguments), async {
        visit.host.gets("n").await;
        visit.longarm.crash().await;
    });
    visit.longarm.start_again().await;

    assert!(call.is_err(), "{call:?}");
    let record = visit.account.last_closed_record().await;
    assert_eq!(
        [&record["state"], &record["error"], &record["exit_code"]],
        [&json!("unknown"), &json!("outcome_unknown"), &json!(null)]
    );
    assert_eq!(visit.run("cat n").await.stdout(), "x\n");
}
