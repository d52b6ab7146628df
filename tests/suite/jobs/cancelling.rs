use longarm_tests::{Visit, assert_has, text_at, until};
use serde_json::json;

use super::{both_kinds, kinds_of_host, sleepers};

#[tokio::test]
async fn cancelling_ends_all_of_a_jobs_processes_and_none_of_its_neighbours() {
    let mut visit = Visit::start().await;
    for host in kinds_of_host() {
        visit.move_to(host).await;
        for kind in both_kinds() {
            visit.run("(while :; do sleep 700; done) >/dev/null 2>&1 & echo $! >>neighbours").await.stdout();
            let command = "(sleep 701 >/dev/null 2>&1 &); setsid sleep 701 & timeout 900 sleep 701 & sleep 701";
            let started = visit.run_with(command, kind.clone()).await.ok();
            until("all have started", async || sleepers(&visit.host, 701).await == 4).await;
            until("the neighbour sleeps", async || {
                sleepers(&visit.host, 700).await == visit.host.read("neighbours").lines().count()
            })
            .await;
            let neighbours = visit.host.sh("pgrep -xf 'sleep 700'").await;

            let (waited, cancelled) =
                tokio::join!(visit.token.mcp.follow(&started, json!({})), visit.token.mcp.cancel(&started));

            assert_has(&cancelled, json!({"state": "cancelled", "confirmed": true}));
            assert_eq!((&waited["state"], sleepers(&visit.host, 701).await), (&json!("cancelled"), 0), "{kind}");
            assert_eq!(visit.host.sh("pgrep -xf 'sleep 700'").await, neighbours);
            assert_eq!(visit.token.mcp.cancel(&started).await["note"], "None of its processes was left.");
        }
    }
}

#[tokio::test]
async fn a_job_may_clean_up_on_sigterm_and_one_that_ignores_it_is_killed() {
    let visit = Visit::start().await;
    for kind in both_kinds() {
        let tidy =
            visit.run_with("trap 'echo tidied; exit 1' TERM; echo ready; sleep 702 & wait", kind.clone()).await.ok();
        let stubborn = visit.run_with("trap '' TERM; echo ready; sleep 703", kind).await.ok();
        for job in [&tidy, &stubborn] {
            visit.token.mcp.follow(job, json!({"wait_for_text": "ready"})).await;
        }

        assert!(text_at(&visit.token.mcp.cancel(&tidy).await, "note").contains("SIGTERM"));
        assert!(text_at(&visit.token.mcp.cancel(&stubborn).await, "note").contains("SIGKILL"));

        assert_has(
            &visit.token.mcp.follow(&tidy, json!({})).await,
            json!({"state": "cancelled", "stdout": "ready\ntidied\n"}),
        );
        assert_eq!(sleepers(&visit.host, 703).await, 0);
    }
}

#[tokio::test]
async fn a_child_that_outlived_its_shell_is_found_by_its_pipes_or_its_age() {
    let visit = Visit::start().await;
    for kind in both_kinds() {
        let finished = visit.run_with("sleep 1.5; nohup sleep 709 >/dev/null 2>&1 &", kind.clone()).await.ok();
        assert_eq!(visit.token.mcp.follow(&finished, json!({})).await["state"], "finished");
        futures::future::join_all([(); 3].map(|()| visit.token.mcp.cancel(&finished))).await;
        assert_eq!(
            (&visit.token.mcp.follow(&finished, json!({})).await["state"], sleepers(&visit.host, 709).await),
            (&json!("cancelled"), 0)
        );

        let started = visit.run_with("sleep 704 & sleep 704 >/dev/null 2>&1 &", kind).await.ok();
        assert_has(
            &visit.token.mcp.cancel(&started).await,
            json!({"state": "cancelled", "confirmed": true, "exit_code": 0}),
        );
        assert_eq!(sleepers(&visit.host, 704).await, 0);
    }
}

#[tokio::test]
async fn a_lost_job_can_be_cancelled_but_never_a_stranger_that_has_its_pid() {
    let mut visit = Visit::builder().flag("--drain", "1s").start().await;
    let wait = json!({"timeout_seconds": 1});
    let alive = visit.run_with("sleep 705", wait.clone()).await.ok();
    let gone = visit.run_with("echo $$ >pid; exec sleep 706", wait).await.ok();
    visit.longarm.stop().await;
    let reuse = "pid=$(cat pid); kill $pid; while [ -d /proc/$pid ]; do sleep 0.05; done
        echo $((pid - 1)) >/proc/sys/kernel/ns_last_pid; setsid sleep 707 >/dev/null 2>&1 & [ $! = $pid ]";
    visit.host.sh(reuse).await;
    visit.longarm.start_again().await;
    assert_eq!(visit.token.mcp.follow(&alive, json!({})).await["state"], "lost");

    assert_has(&visit.token.mcp.cancel(&alive).await, json!({"state": "cancelled", "confirmed": true}));
    assert_has(&visit.token.mcp.cancel(&gone).await, json!({"state": "lost", "confirmed": true}));

    assert_eq!((sleepers(&visit.host, 705).await, sleepers(&visit.host, 707).await), (0, 1));
}

#[tokio::test]
async fn kill_on_timeout_leaves_no_job_and_no_process() {
    let mut visit = Visit::start().await;
    for host in kinds_of_host() {
        visit.move_to(host).await;
        let options = json!({"timeout_seconds": 1, "kill_on_timeout": true});

        let result = visit.run_with("echo a; sleep 708 & sleep 708", options).await.ok();

        assert_has(
            &result,
            json!({"timed_out": true, "cancelled": true, "stdout": "a\n", "exit_code": null, "job_id": null}),
        );
        assert_eq!(sleepers(&visit.host, 708).await, 0);
        assert_has(
            &visit.account.closed_record(&text_at(&result, "execution_id")).await,
            json!({"state": "finished", "timed_out": true}),
        );
    }
    visit.run_with("true", json!({"background": true, "kill_on_timeout": true})).await.error("invalid_input");
}

#[tokio::test]
async fn no_shell_of_a_cancelled_job_goes_on_to_its_next_command() {
    let visit = Visit::start().await;
    let command = "for n in $(seq 40); do (sleep 711; echo >went-on) | { read x; echo >went-on; } & done; wait";
    let started = visit.run_with(command, json!({"background": true})).await.ok();
    until("all have started", async || sleepers(&visit.host, 711).await == 40).await;

    assert_eq!(visit.token.mcp.cancel(&started).await["confirmed"], true);
    assert!(!visit.host.has("went-on"));
}
