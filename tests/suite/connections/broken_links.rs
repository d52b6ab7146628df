//! Whatever happens to the link, a command runs at most once, and the answer is truthful.

use std::time::Duration;

use longarm_tests::{COUNT_SHELLS, Relay, SshHost, SshHostBuilder, Visit, until};
use serde_json::json;

use crate::AWAIT_GO;

pub async fn warm_visit(host: SshHostBuilder) -> (Visit, Relay) {
    let visit = Visit::builder().flag("--login-reuse", "10m").host(host.bashrc(COUNT_SHELLS)).start().await;
    let relay = visit.through_relay(Duration::ZERO).await;
    visit.warm_up().await;
    (visit, relay)
}

/// Waits until every shell that has started so far has ended, and so has run all that it ever will.
pub async fn shells_end(visit: &Visit) {
    let script = "for pid in $(cat shells); do if [ -e /proc/$pid ]; then echo alive; fi; done";
    until("the shells have ended", async || visit.host.sh(script).await.is_empty()).await;
}

#[tokio::test]
async fn a_call_after_the_server_restarted_just_works() {
    let visit = Visit::to(SshHost::builder().bashrc(COUNT_SHELLS)).await;
    visit.warm_up().await;

    visit.host.restart().await;

    visit.run("echo x >>n").await.stdout();
    assert_eq!(visit.host.read("n"), "x\n");
}

#[tokio::test]
async fn a_link_that_only_stalls_loses_nothing() {
    let (visit, relay) = warm_visit(SshHost::builder()).await;
    let command = format!("touch started; {AWAIT_GO}; echo done");

    let (result, ()) = tokio::join!(visit.run(&command), async {
        visit.host.gets("started").await;
        // This reply comes after the one that says that the first command has started.
        visit.run("true").await.stdout();
        relay.freeze();
        visit.host.write("go", "").await;
        tokio::time::sleep(Duration::from_secs(7)).await;
        relay.thaw();
    });

    assert_eq!(result.stdout(), "done\n");
}

#[tokio::test]
async fn a_login_cut_at_any_point_gives_a_truthful_answer_and_the_next_call_works() {
    let visit =
        Visit::builder().flag("--login-reuse", "0s").host(SshHost::builder().bashrc(COUNT_SHELLS)).start().await;
    let relay = visit.through_relay(Duration::ZERO).await;
    visit.run("touch ran").await.stdout();
    let whole_call = relay.bytes_to_server();

    let mut answers = Vec::new();
    for cut in (0..whole_call).step_by(whole_call / 40) {
        relay.cut_after(cut);
        answers.push((cut, visit.run(&format!("echo {cut} >>ran")).await));
    }
    shells_end(&visit).await;

    let ran = visit.host.read("ran");
    for (cut, answer) in &answers {
        let runs = ran.lines().filter(|line| *line == cut.to_string()).count();
        match answer.error_code().as_deref() {
            None => assert_eq!(runs, 1, "{answer:?}"),
            Some("outcome_unknown") => assert!(runs <= 1, "{answer:?}"),
            _ => assert!(runs == 0 && !answer.error("ssh_connection_failed").contains("key refused"), "{answer:?}"),
        }
    }
    assert!(answers.iter().any(|(_, answer)| answer.text().contains("'handshake'")));
    assert!(answers.iter().any(|(_, answer)| answer.text().contains("'session'")));
    relay.cancel_cut();
    visit.run("true").await.stdout();
}

#[tokio::test]
async fn half_a_command_or_half_its_stdin_runs_nothing() {
    for host in [SshHost::builder(), SshHost::builder().dropbear()] {
        let (visit, relay) = warm_visit(host).await;
        // SSH delivers whole packets of up to 32 kB, so each of these needs several.
        let long_command = format!("touch m\n#{}", "😀".repeat(8183));
        for (command, stdin, cut) in
            [(&*long_command, "x".repeat(20_000), 45_000), ("touch m; cat", "x\n".repeat(500_000), 700_000)]
        {
            visit.warm_up().await;
            relay.cut_after(cut);

            visit.run_with(command, json!({"stdin": stdin})).await.error("outcome_unknown");

            shells_end(&visit).await;
            assert!(!visit.host.has("m"));
        }
    }
}

#[tokio::test]
async fn a_lost_reply_never_repeats_a_write() {
    let (visit, relay) = warm_visit(SshHost::builder()).await;
    let command = format!("echo x >>n; {AWAIT_GO}");

    let (result, ()) = tokio::join!(visit.run(&command), async {
        visit.host.gets("n").await;
        relay.cut();
    });

    assert!(result.error("outcome_unknown").contains("may have run"));
    assert_eq!(visit.account.last_closed_record().await["state"], "unknown");
    visit.run("touch go").await.stdout();
    assert_eq!(visit.host.read("n"), "x\n");
}

#[tokio::test]
async fn a_write_is_not_repeated_when_no_word_at_all_came_back() {
    let visit = Visit::start().await;
    // The delay lets the link be cut after the command has run, and before any of its reply is through.
    let relay = visit.through_relay(Duration::from_millis(300)).await;

    let (result, ()) = tokio::join!(visit.run("echo x >>n; sleep 600"), async {
        visit.host.gets("n").await;
        relay.cut();
    });

    result.error("outcome_unknown");
    assert_eq!(visit.host.read("n"), "x\n");
}
