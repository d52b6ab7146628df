//! How a command's end is reported.

use std::time::{Duration, Instant};

use longarm_tests::Step::{Close, Eof, HangUp, Output, Signal, Status};
use longarm_tests::{ScriptedHost, SshHost, Step, ToolResult, Visit, text_at};
use serde_json::json;

use crate::AWAIT_GO;

async fn run_ending_with(visit: &Visit, steps: &'static [Step]) -> ToolResult {
    let host = ScriptedHost::ending_with(steps).await;
    let server = visit.account.server_at(&format!("scripted-{}", host.addr().port()), host.addr()).await;
    visit.token.mcp.run(&server, "echo out; echo err >&2; exit 3").await
}

#[tokio::test]
async fn a_status_or_a_signal_is_a_result_not_an_error() {
    let mut visit = Visit::start().await;
    for host in [SshHost::builder(), SshHost::builder().dropbear(), SshHost::builder().without_bash()] {
        visit.move_to(host).await;
        for (command, exit_code) in [
            ("true", 0),
            ("false", 1),
            ("exit 137", 137),
            ("exit 255", 255),
            ("no-such-program", 127),
            ("-x", 127),
            ("if then", 2),
            ("kill -9 $$", -9),
            ("kill -TERM $$", -15),
            ("sh -c 'kill -9 $$'; exit $?", 137),
        ] {
            let result = visit.run(command).await.ok();
            assert_eq!((&result["exit_code"], &result["timed_out"]), (&json!(exit_code), &json!(false)), "{command}");
            let record = visit.account.closed_record(&text_at(&result, "execution_id")).await;
            assert_eq!(record["exit_code"], exit_code, "{command}");
        }
    }
}

#[tokio::test]
async fn an_end_with_neither_status_nor_known_signal_is_minus_one_with_a_closing_line() {
    let visit = Visit::start().await;
    for steps in [&[Output, Eof, Close][..], &[Output, Close], &[Output, Signal("SIG@openssh.com"), Eof, Close]] {
        let result = run_ending_with(&visit, steps).await.ok();
        assert_eq!((&result["exit_code"], &result["stdout"]), (&json!(-1), &json!("out\n")), "{steps:?}");
        assert_eq!(result["stderr"], "err\n[terminated by signal]", "{steps:?}");
    }
}

#[tokio::test]
async fn status_and_output_may_arrive_in_either_order() {
    let visit = Visit::start().await;
    for steps in [
        &[Status, Output, Eof, Close][..],
        &[Output, Eof, Status, Close],
        &[Output, Status, Eof, Close],
        &[Output, Status, Close],
    ] {
        let result = run_ending_with(&visit, steps).await.ok();
        let seen = [&result["exit_code"], &result["stdout"], &result["stderr"], &result["job_id"]];
        assert_eq!(seen, [&json!(3), &json!("out\n"), &json!("err\n"), &json!(null)], "{steps:?}");
    }
}

#[tokio::test]
async fn a_server_that_hangs_up_or_says_nothing_gives_no_false_result() {
    let visit = Visit::start().await;
    for steps in [&[HangUp][..], &[Output, HangUp], &[Output, Eof, HangUp], &[Close]] {
        run_ending_with(&visit, steps).await.error("outcome_unknown");
    }
}

#[tokio::test]
async fn a_child_that_holds_the_output_becomes_a_job_and_lives() {
    let visit = Visit::start().await;
    let started = Instant::now();

    let result =
        visit.run(&format!("({AWAIT_GO}; echo late; echo late >&2; touch lived) & echo started; exit 4")).await.ok();

    assert_eq!(
        [&result["exit_code"], &result["stdout"], &result["timed_out"]],
        [&json!(4), &json!("started\n"), &json!(false)]
    );
    assert!(started.elapsed() < Duration::from_secs(20), "it waited for the child");
    assert!(result["job_id"].is_string() && !result["cursor"].is_null() && result["note"].is_string(), "{result}");
    assert_eq!(visit.account.closed_record(&text_at(&result, "execution_id")).await["exit_code"], 4);
    visit.host.write("go", "").await;
    visit.host.gets("lived").await;
}

#[tokio::test]
async fn a_child_that_lets_go_of_the_output_is_no_job_and_lives() {
    let mut visit = Visit::start().await;
    for host in [SshHost::builder(), SshHost::builder().dropbear()] {
        visit.move_to(host).await;

        let result = visit.run(&format!("({AWAIT_GO}; touch lived) >/dev/null 2>&1 & echo started")).await.ok();

        assert_eq!((&result["stdout"], result.get("job_id")), (&json!("started\n"), None));
        visit.host.write("go", "").await;
        visit.host.gets("lived").await;
    }
}

#[tokio::test]
async fn a_command_that_closes_its_output_is_still_waited_for() {
    let visit = Visit::start().await;

    let result = visit.run("echo a; exec >&- 2>&-; sleep 3; exit 6").await.ok();

    assert_eq!((&result["exit_code"], &result["stdout"]), (&json!(6), &json!("a\n")));
}
