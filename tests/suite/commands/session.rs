//! Each call is a fresh session, like `ssh host command`.

use longarm_tests::{SshHost, Visit};
use serde_json::json;

#[tokio::test]
async fn a_command_runs_in_bash_as_root_at_home_with_no_terminal() {
    let visit = Visit::start().await;
    let command = "whoami; pwd; echo ${BASH_VERSION:+bash}; for fd in 0 1 2; do [ -t $fd ] && echo terminal; done; tty";

    assert_eq!(visit.run(command).await.ok()["stdout"], "root\n/root\nbash\nnot a tty\n");
}

#[tokio::test]
async fn another_user_gets_their_own_home() {
    let visit = Visit::to(SshHost::builder().setup("useradd -m -p '*' -s /bin/bash deploy; mkdir ~deploy/.ssh")).await;
    visit.host.append_line("/home/deploy/.ssh/authorized_keys", &visit.account.management_key).await;
    assert_eq!(visit.run("whoami").await.stdout(), "root\n");

    visit.account.change_server(&visit.server, json!({"user": "deploy"})).await;

    assert_eq!(visit.run("whoami; pwd").await.stdout(), "deploy\n/home/deploy\n");
}

#[tokio::test]
async fn a_command_that_reads_finds_the_end_of_its_input() {
    let visit = Visit::start().await;
    // The second is long enough to travel in several packets.
    for command in ["cat; echo rc=$?".to_owned(), format!("cat; echo rc=$?\n#{}", "😀".repeat(8000))] {
        assert_eq!(visit.run(&command).await.stdout(), "rc=0\n");
    }
}

#[tokio::test]
async fn nothing_carries_over_to_the_next_call() {
    let visit = Visit::start().await;
    let probe = "pwd; umask; echo ${a-unset} ${b-unset} $-; type -t f || echo no function";
    let before = visit.run(probe).await.stdout();

    visit.run("cd /tmp; umask 077; a=1; export b=2; f() { :; }; set -eu").await.stdout();

    assert_eq!(visit.run(probe).await.stdout(), before);
    assert!(before.starts_with("/root\n") && before.contains("unset unset"), "{before}");
}

#[tokio::test]
async fn the_shell_is_in_the_state_that_plain_ssh_leaves_it_in() {
    let bashrc = "export FROM_BASHRC=1; greet() { echo hello; }; shopt -s extglob";
    let visit = Visit::to(SshHost::builder().bashrc(bashrc).file(".profile", "export FROM_PROFILE=1")).await;
    let probe = r#"echo "$? $0 $# $-"; greet; env | grep -v '^SSH_C' | sort; compgen -v; compgen -A function
        shopt; set -o; trap; umask; ls /proc/$$/fd; true"#;

    let output = visit.run(probe).await.stdout();

    assert!(output.contains("FROM_BASHRC=1") && !output.contains("FROM_PROFILE"), "{output}");
    assert_eq!(output, visit.host.plain_ssh(probe).await);
}

#[tokio::test]
async fn neither_the_command_nor_its_stdin_is_in_the_process_list() {
    let visit = Visit::start().await;
    assert_eq!(visit.run("pgrep -f some-random-word; echo rc=$?").await.stdout(), "rc=1\n");

    let stdin = json!({"stdin": "a-secret-word ".repeat(20_000)});
    let listing = visit.run_with("cat /proc/[0-9]*/cmdline /proc/[0-9]*/environ # a-secret-word", stdin).await.ok();
    let listing = listing["stdout"].as_str().unwrap();
    assert!(listing.contains("sshd") && !listing.contains("a-secret-word"), "{listing}");
}

#[tokio::test]
async fn a_command_with_stdin_runs_where_no_file_can_be_written() {
    let visit = Visit::start().await;
    visit.host.sh("mount -o remount,ro /root; mount -o remount,ro /tmp").await;
    visit.host.sh("! touch /tmp/x ~/x 2>/dev/null").await;

    let result = visit.run_with("wc -c", json!({"stdin": "x".repeat(500_000)})).await;

    assert_eq!(result.stdout(), "500000\n");
}
