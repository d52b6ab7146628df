//! A wait that runs out ends the call, never the process.

use longarm_tests::{SshHost, Visit, text_at};
use serde_json::json;

use crate::AWAIT_GO;

/// It has to outlast the default wait, the login's 30 s and every idle limit.
#[tokio::test]
async fn a_silent_command_is_waited_for_60_s_over_rest_and_longer_on_request() {
    let visit = Visit::builder().flag("--keep-warm", "5s").start().await;

    let (default, longer) = tokio::join!(
        visit.token.rest.post("/api/v1/servers/web/exec", json!({"command": "sleep 600"})),
        visit.run_with("sleep 63; echo done", json!({"timeout_seconds": 100_000}))
    );

    let default = default.expect(200);
    assert_eq!(default["timed_out"], true);
    assert!((60_000..70_000).contains(&default["duration_ms"].as_u64().unwrap()), "{default}");
    assert_eq!(longer.stdout(), "done\n");
}

#[tokio::test]
async fn a_wait_below_one_second_becomes_one_second() {
    let visit = Visit::start().await;
    for seconds in [0, -5] {
        let result = visit.run_with(&format!("sleep 600 # {seconds}"), json!({"timeout_seconds": seconds})).await.ok();
        assert_eq!(result["timed_out"], true);
        assert!((1000..10_000).contains(&result["duration_ms"].as_u64().unwrap()), "{result}");
    }
}

#[tokio::test]
async fn a_timed_out_command_shows_its_output_runs_on_and_gets_its_real_end_on_record() {
    let mut visit = Visit::start().await;
    for host in [SshHost::builder(), SshHost::builder().dropbear()] {
        visit.move_to(host).await;
        // Far more than a pipe and an SSH window hold, so it ends only if someone keeps reading.
        let command = format!("echo a; echo e >&2; {AWAIT_GO}; head -c 9000000 /dev/zero && touch m; exit 5");

        let result = visit.run_with(&command, json!({"timeout_seconds": 2})).await.ok();

        assert_eq!((&result["timed_out"], result.get("exit_code")), (&json!(true), Some(&json!(null))));
        assert_eq!((&result["stdout"], &result["stderr"]), (&json!("a\n"), &json!("e\n")));
        assert_eq!((result.get("stdout_truncated"), result.get("stderr_truncated")), (None, None));
        assert!(result["job_id"].is_string() && !result["cursor"].is_null(), "{result}");
        let note = text_at(&result, "note").to_lowercase();
        assert!(note.contains("not") && (note.contains("repeat") || note.contains("again")), "{note}");
        let execution = text_at(&result, "execution_id");
        assert_eq!(visit.account.record(&execution).await["state"], "running");

        visit.host.write("go", "").await;

        let record = visit.account.closed_record(&execution).await;
        assert_eq!(
            [&record["state"], &record["exit_code"], &record["timed_out"]],
            [&json!("finished"), &json!(5), &json!(true)]
        );
        assert!(record["duration_ms"].as_u64() > result["duration_ms"].as_u64(), "{record}");
        assert!(visit.host.has("m"));
    }
}

#[tokio::test]
async fn endless_output_cannot_outlast_the_wait() {
    let visit = Visit::start().await;

    let result = visit.run_with("yes", json!({"timeout_seconds": 2, "max_output_chars": 32})).await.ok();

    assert_eq!(result["timed_out"], true);
    assert!(text_at(&result, "stdout").starts_with(&format!("{}...[truncated, ", "y\n".repeat(16))), "{result}");
}

#[tokio::test]
async fn a_command_whose_caller_hangs_up_runs_on_and_gets_its_real_end_on_record() {
    let visit = Visit::start().await;
    let command = format!("touch started; {AWAIT_GO}; head -c 9000000 /dev/zero && exit 5");

    tokio::select! {
        result = visit.run(&command) => panic!("returned early: {result:?}"),
        () = visit.host.gets("started") => {}
    }
    visit.run("touch go").await.stdout();

    let oldest = text_at(visit.account.records().await.last().unwrap(), "id");
    assert_eq!(visit.account.closed_record(&oldest).await["exit_code"], 5);
}
