//! Start-up files and sshd settings that get between Longarm and its shell.

use std::time::Duration;

use longarm_tests::{COUNT_SHELLS, SshHost, Visit, until};
use serde_json::json;
use tokio::time::sleep;

use crate::connections::assert_fails_at;

/// Checks both a shell started for the call and one that was waiting.
async fn assert_clean_result(visit: &Visit, stderr: &str) {
    for _ in 0..3 {
        let result = visit.run("printf x; printf y >&2; true").await.ok();
        assert_eq!(
            [&result["stdout"], &result["stderr"], &result["exit_code"]],
            [&json!("x"), &json!(stderr), &json!(0)]
        );
    }
}

#[tokio::test]
async fn start_up_noise_is_dropped_from_both_streams() {
    let mut visit = Visit::start().await;
    let flood = r"head -c 3000000 /dev/zero >&2; head -c 3000000 /dev/zero | tr '\0' '\377'";
    for noise in ["printf 'Welcome!'; printf 'no newline' >&2", flood] {
        for host in [SshHost::builder(), SshHost::builder().dropbear()] {
            visit.move_to(host.bashrc(noise)).await;
            assert_clean_result(&visit, "y").await;
        }
    }
}

#[tokio::test]
async fn bashrc_may_change_the_shells_options_and_variables() {
    let mut visit = Visit::start().await;
    for bashrc in [
        "set -euo pipefail",
        "set -C -f; IFS=:",
        "PATH=/nowhere",
        "readonly TMOUT=900; export TMOUT",
        "shopt -s expand_aliases; alias cat='cat -n' printf='echo' read='false'",
        "cd /tmp; set -- one two",
    ] {
        visit.move_to(SshHost::builder().bashrc(bashrc)).await;
        for padding in [0, 5000] {
            let result = visit.run(&format!("echo x; echo y >&2 #{}", "-".repeat(padding))).await.ok();
            assert_eq!([&result["stdout"], &result["stderr"]], [&json!("x\n"), &json!("y\n")], "{bashrc}");
        }
        let unread = visit.run_with("echo x", json!({"stdin": "unread ".repeat(100_000)})).await;
        assert_eq!(unread.stdout(), "x\n", "{bashrc}");
    }
}

#[tokio::test]
async fn bashrc_may_redirect_stderr() {
    let mut visit = Visit::start().await;
    for bashrc in ["exec 2>/dev/null", "exec 2>&-", "exec 2>>~/errors"] {
        visit.move_to(SshHost::builder().bashrc(bashrc)).await;
        assert_clean_result(&visit, "").await;
    }

    visit.move_to(SshHost::builder().bashrc("exec 2>&1")).await;
    assert_eq!(visit.run("printf x; printf y >&2").await.stdout(), "xy");
}

#[tokio::test]
async fn bashrc_is_read_once() {
    let visit = Visit::to(SshHost::builder().bashrc("export TIMES=${TIMES}1")).await;
    for _ in 0..2 {
        assert_eq!(visit.run("echo $TIMES").await.stdout(), "1\n");
    }
}

#[tokio::test]
async fn tmout_does_not_end_the_waiting_shell() {
    let host = SshHost::builder().bashrc(&format!("readonly TMOUT=1; {COUNT_SHELLS}"));
    let visit = Visit::builder().flag("--login-reuse", "10m").host(host).start().await;
    visit.warm_up().await;
    let waiting = visit.host.read("shells").lines().last().unwrap().to_owned();

    sleep(Duration::from_secs(3)).await;

    assert_eq!(visit.run("echo $$").await.stdout().trim(), waiting);
}

#[tokio::test]
async fn a_waiting_shell_that_was_killed_or_timed_out_is_replaced() {
    let host = SshHost::builder().bashrc(COUNT_SHELLS);
    let mut visit = Visit::builder().flag("--login-reuse", "10m").host(host).start().await;
    visit.warm_up().await;
    visit.host.sh("kill -9 $(tail -n 1 shells)").await;
    assert_replaced(&visit).await;

    visit.move_to(SshHost::builder().bashrc(COUNT_SHELLS).sshd_setting("ChannelTimeout session:command=3s")).await;
    visit.warm_up().await;
    assert_replaced(&visit).await;
}

async fn assert_replaced(visit: &Visit) {
    until("the waiting shell's session is closed", async || visit.host.log().matches("Close session").count() >= 2)
        .await;
    visit.run("echo x >>n").await.stdout();
    assert_eq!(visit.host.read("n"), "x\n");
}

#[tokio::test]
async fn a_command_is_not_repeated_when_a_logger_swallows_its_output() {
    let mut visit = Visit::start().await;
    let slow_logger = r#"exec > >(while IFS= read -r line; do sleep 1; printf '%s\n' "$line"; done)"#;
    // Dropbear does not wait for the logger, and `kill 0` ends it.
    for (host, ending) in [(SshHost::builder().dropbear(), "true"), (SshHost::builder(), "kill -9 0")] {
        visit.move_to(host.bashrc(slow_logger)).await;

        visit.run(&format!("echo x >>n; {ending}")).await.error("outcome_unknown");

        assert_eq!(visit.host.read("n"), "x\n");
    }
}

#[tokio::test]
async fn a_shell_that_cannot_hear_its_command_is_known_to_have_run_nothing() {
    let visit = Visit::to(SshHost::builder().bashrc("exec </dev/null")).await;

    assert_fails_at(&visit, "session").await;
}

#[tokio::test]
async fn whatever_reads_the_session_before_the_launcher_gets_not_a_byte() {
    let mut visit = Visit::builder().flag("--session-timeout", "3s").start().await;
    for host in [
        SshHost::builder().bashrc("echo 'Your name?'; read -r -n 1 name; echo $name >>~/heard"),
        SshHost::builder().bashrc("echo 'Your name?'; exec sh -c 'cat >>~/heard'"),
        SshHost::builder().sshd_setting("ForceCommand echo 'Your name?'; tee -a ~/heard | sh"),
    ] {
        visit.move_to(host.file("heard", "")).await;

        assert!(assert_fails_at(&visit, "session").await.contains("Your name?"));

        assert_eq!(visit.host.read("heard").trim(), "");
    }
}

#[tokio::test]
async fn a_server_that_gives_no_shell_is_quoted_briefly_and_gets_no_shells_ahead_of_time() {
    let bashrc = format!("{COUNT_SHELLS}; yes 'Go away.' | head -n 100000; exit 1");
    let visit = Visit::to(SshHost::builder().bashrc(&bashrc)).await;
    let idle = visit.host.processes().len();

    let error = visit.run("true").await.error("ssh_connection_failed");

    assert!(error.contains("Go away.") && error.len() < 2000, "{error}");
    until("Longarm has left the server", async || visit.host.processes().len() <= idle).await;
    assert_eq!(visit.host.read("shells").lines().count(), 1);
}

#[tokio::test]
async fn an_account_for_sftp_only_fails_at_the_session() {
    let visit = Visit::to(SshHost::builder().sshd_setting("ForceCommand internal-sftp")).await;

    assert!(assert_fails_at(&visit, "session").await.contains("sftp"));
}

#[tokio::test]
async fn a_forced_command_that_logs_and_passes_on_sees_one_constant_line() {
    let wrapper =
        r#"ForceCommand printf '%s\n' "$SSH_ORIGINAL_COMMAND" | tee -a ~/log; exec bash -c "$SSH_ORIGINAL_COMMAND""#;
    let visit = Visit::to(SshHost::builder().sshd_setting(wrapper)).await;

    assert_clean_result(&visit, "y").await;
    assert_eq!(visit.run("echo a-private-word").await.stdout(), "a-private-word\n");

    assert_eq!(visit.host.sh("sort -u log | wc -l").await, "1\n");
    assert!(!visit.host.read("log").contains("a-private-word"));
}
