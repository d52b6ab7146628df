//! Servers cap sessions and handshakes, and callers never notice.

use std::time::Duration;

use futures::future::join_all;
use longarm_tests::{SshHost, Visit};
use serde_json::json;

/// Each command goes on only when all have started, which proves that they ran at the same time.
async fn run_at_once(visit: &Visit, count: usize) {
    let commands: Vec<_> = (0..count)
        .map(|n| format!("echo {n} >>ran; until [ $(wc -l <ran) -ge {count} ]; do sleep 0.5; done; echo {n}"))
        .collect();

    let results = join_all(commands.iter().map(|command| visit.run(command))).await;

    for (n, result) in results.into_iter().enumerate() {
        assert_eq!(result.stdout(), format!("{n}\n"));
    }
    assert_eq!(visit.host.read("ran").lines().count(), count);
}

#[tokio::test]
async fn more_commands_than_max_sessions_each_run_once_and_time_outs_use_up_nothing() {
    let visit = Visit::to(SshHost::builder().sshd_setting("MaxSessions 2")).await;
    run_at_once(&visit, 12).await;

    let commands: Vec<_> = (0..15).map(|n| format!("sleep 600 # {n}")).collect();
    for result in join_all(commands.iter().map(|command| visit.run_with(command, json!({"timeout_seconds": 1})))).await
    {
        assert_eq!(result.ok()["timed_out"], true);
    }

    visit.run("true").await.stdout();
}

#[tokio::test]
async fn one_session_at_a_time_is_enough() {
    let visit = Visit::to(SshHost::builder().sshd_setting("MaxSessions 1")).await;
    for n in 0..20 {
        assert_eq!(visit.run(&format!("echo {n}")).await.stdout(), format!("{n}\n"));
    }
    run_at_once(&visit, 4).await;
}

#[tokio::test]
async fn a_burst_of_first_calls_stays_within_the_servers_limit_on_handshakes() {
    let mut visit = Visit::builder().flag("--login-reuse", "0s").start().await;
    for host in [SshHost::builder().sshd_setting("MaxStartups 10"), SshHost::builder().dropbear()] {
        visit.move_to(host).await;
        run_at_once(&visit, 24).await;
        // Newer servers ban an address whose connections keep leaving before they log in.
        assert!(visit.host.connections() <= visit.host.logins() + 4, "{}", visit.host.connections());
    }
}

#[tokio::test]
async fn calls_that_overlap_each_run_once() {
    let mut visit = Visit::start().await;
    for host in [SshHost::builder(), SshHost::builder().dropbear(), SshHost::builder().sshd_setting("MaxSessions 3")] {
        visit.move_to(host).await;
        let _relay = visit.through_relay(Duration::from_millis(5)).await;

        join_all((0..8).map(async |caller| {
            for call in 0..15 {
                let command = format!("sleep 0.00{caller}; echo {caller}.{call} | tee -a ran");
                assert_eq!(visit.run(&command).await.stdout(), format!("{caller}.{call}\n"));
            }
        }))
        .await;

        assert_eq!(visit.host.read("ran").lines().count(), 8 * 15);
    }
}
