//! A client sends `notifications/cancelled`, keeps its connection, and sends the call again.

use longarm_tests::{Mcp, Server, SshHost, Visit, assert_has, merged, until};
use serde_json::json;

use crate::AWAIT_GO;

/// Each message may go to another replica.
pub async fn assert_a_retry_joins_the_first_run([one, other]: [&Mcp; 2], server: &Server, host: &SshHost) {
    let (command, options) = (format!("echo out; echo >>n; {AWAIT_GO}; exit 3"), json!({"timeout_seconds": 120}));
    for ends_first in [false, true] {
        host.sh("rm -f go n").await;
        let first_call = one.with_id(7);
        let (first, retry) = tokio::join!(first_call.run_with(server, &command, options.clone()), async {
            host.gets("n").await;
            other.with_id(7).give_up().await;
            if ends_first {
                host.write("go", "").await;
                until("it has ended", async || other.jobs().await[0]["state"] == "finished").await;
            }
            let retry = other.with_id(8);
            tokio::join!(retry.run_with(server, &command, options.clone()), host.write("go", "")).0
        });

        let first = first.ok();
        assert_has(&first, json!({"exit_code": 3, "replayed": null}));
        assert_has(
            &retry.ok(),
            json!({"exit_code": 3, "stdout": "out\n", "replayed": true, "execution_id": first["execution_id"]}),
        );
        assert_eq!(host.read("n"), "\n");
        // Some clients cancel a call that they have the result of.
        assert_has(&one.with_id(9).run(server, &command).await.ok(), json!({"replayed": null}));
        other.with_id(9).give_up().await;
        assert_has(&other.run(server, &command).await.ok(), json!({"replayed": null}));
        assert_eq!(host.read("n"), "\n\n\n");
    }
}

#[tokio::test]
async fn a_retry_joins_the_first_run_and_a_repeat_after_a_result_runs() {
    let Visit { token, server, host, longarm: _running, .. } = &Visit::start().await;
    assert_a_retry_joins_the_first_run([&token.mcp; 2], server, host).await;
}

#[tokio::test]
async fn a_retry_may_overtake_its_cancellation_and_be_given_up_itself() {
    let visit = Visit::start().await;
    let (command, calls) =
        (format!("echo >>n; sleep 1; touch waited; {AWAIT_GO}"), [1, 2, 3].map(|id| visit.token.mcp.with_id(id)));
    let run = async |n: usize| calls[n].run(&visit.server, &command).await.ok();

    let (_, second, ()) = tokio::join!(
        run(0),
        async {
            visit.host.gets("waited").await;
            run(1).await
        },
        async {
            until("the retry has its record", async || visit.account.records().await.len() == 2).await;
            calls[0].give_up().await;
            calls[1].give_up().await;
            visit.host.write("go", "").await;
        }
    );

    assert_eq!([&second["replayed"], &run(2).await["replayed"]], [true, true]);
    assert_eq!(visit.host.read("n"), "\n");
}

#[tokio::test]
async fn a_call_that_is_given_up_before_its_record_leaves_the_work_to_its_retry() {
    let visit = Visit::start().await;
    visit.host.write("f", "a").await;
    visit.host.write(".bashrc", "[ -e go ] || { touch slow; until [ -e go ]; do sleep 0.05; done; }").await;
    let (first, edit) =
        (visit.token.mcp.with_id(1), json!({"server_id": "web", "path": "f", "old_text": "a", "new_text": "ab"}));

    let (given_up, ()) = tokio::join!(first.call("edit_file", edit.clone()), async {
        visit.host.gets("slow").await;
        first.give_up().await;
        tokio::time::sleep(std::time::Duration::from_millis(300)).await;
        visit.host.write("go", "").await;
    });

    given_up.error("unavailable");
    visit.token.mcp.with_id(2).call("edit_file", edit).await.ok();
    assert_eq!(visit.host.read("f"), "ab");
}

#[tokio::test]
async fn another_tokens_cancellation_marks_nothing() {
    let visit = Visit::start().await;
    let (command, mcp) = (format!("echo >>n; {AWAIT_GO}"), visit.token.mcp.with_id(1));

    tokio::join!(mcp.run(&visit.server, &command), async {
        visit.host.gets("n").await;
        visit.account.token(&["servers:exec"]).await.mcp.with_id(1).give_up().await;
        visit.token.mcp.with_id(2).give_up().await;
        visit.host.write("go", "").await;
    });

    assert_has(&visit.run(&command).await.ok(), json!({"replayed": null}));
}

#[tokio::test]
async fn a_retried_fleet_call_runs_once_on_each_server_while_the_first_goes_on() {
    let visit = Visit::start().await;
    for number in 0..24 {
        visit.account.server_with(&format!("web-{number}"), visit.host.addr(), json!({"tags": ["web"]})).await;
    }
    let fleet =
        json!({"command": format!("echo >>n; {AWAIT_GO}"), "tags": ["web"], "concurrency": 2, "timeout_seconds": 120});
    let [first, retry] = [1, 2].map(|id| visit.token.mcp.with_id(id));

    let (_, retried) = tokio::join!(first.call("run_fleet_command", fleet.clone()), async {
        visit.host.gets_lines("n", 2).await;
        first.give_up().await;
        tokio::join!(retry.call("run_fleet_command", fleet.clone()), visit.host.write("go", "")).0
    });

    assert_has(&retried.ok()["groups"][0], json!({"count": 24, "exit_code": 0}));
    assert_eq!(visit.host.read("n").len(), 24);
    visit.token.mcp.call("run_fleet_command", merged(fleet, json!({"concurrency": 8}))).await.ok();
    assert_eq!(visit.host.read("n").len(), 48);
}
