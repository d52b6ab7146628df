//! A login is kept for a short while, and a session never is.

use std::time::Duration;

use longarm_tests::{COUNT_SHELLS, SshHost, Visit, until};
use serde_json::json;
use tokio::time::sleep;

use crate::AWAIT_GO;

const WHICH_LOGIN: &str = "echo $SSH_CONNECTION";

#[tokio::test]
async fn calls_share_one_login_and_find_their_shell_waiting() {
    let mut visit = Visit::builder().flag("--login-reuse", "10m").start().await;
    // A login to Dropbear takes one session at a time, so a call that is hard on another's heels may need a second.
    for (host, most_logins) in [(SshHost::builder(), 1), (SshHost::builder().dropbear(), 2)] {
        visit.move_to(host.bashrc(COUNT_SHELLS)).await;
        for _ in 0..12 {
            visit.warm_up().await;
            let waiting = visit.host.read("shells").lines().last().unwrap().to_owned();
            assert_eq!(visit.run("echo $$").await.stdout().trim(), waiting);
        }
        assert!(visit.host.connections() <= most_logins, "{}", visit.host.connections());
    }
}

#[tokio::test]
async fn the_waiting_shell_sees_the_last_commands_change_to_bashrc() {
    let visit = Visit::start().await;
    for round in 0..10 {
        let change = format!("sleep 0.0{round}; echo 'export ROUND={round}' >~/.bashrc");
        visit.run(&change).await.stdout();
        assert_eq!(visit.run("echo $ROUND").await.stdout(), format!("{round}\n"));
    }
}

#[tokio::test]
async fn the_waiting_shell_sees_a_change_to_bashrc_by_a_command_that_timed_out() {
    let visit = Visit::to(SshHost::builder().bashrc(COUNT_SHELLS)).await;
    let install = format!("{AWAIT_GO}; echo 'export INSTALLED=yes' >>~/.bashrc");
    visit.run_with(&install, json!({"timeout_seconds": 1})).await.ok();
    visit.host.gets_lines("shells", 2).await;

    visit.host.write("go", "").await;
    visit.account.last_closed_record().await;

    assert_eq!(visit.run("echo $INSTALLED").await.stdout(), "yes\n");
}

#[tokio::test]
async fn new_login_sees_a_new_group_and_so_do_later_calls() {
    let host = SshHost::builder().setup("groupadd docker");
    let visit = Visit::builder().flag("--login-reuse", "10m").host(host).start().await;
    let old_login = visit.run(&format!("usermod -aG docker root; {WHICH_LOGIN}")).await.stdout();

    let fresh = visit.run_with(&format!("id -Gn; {WHICH_LOGIN}"), json!({"new_login": true})).await.stdout();

    assert!(fresh.starts_with("root docker\n") && !fresh.ends_with(&old_login), "{fresh}");
    assert_eq!(visit.run(&format!("id -Gn; {WHICH_LOGIN}")).await.stdout(), fresh);
    assert_eq!(visit.host.logins(), 2);
}

#[tokio::test]
async fn removing_the_management_key_locks_longarm_out_once_the_login_expires() {
    let visit = Visit::builder().flag("--login-reuse", "2s").start().await;
    // It keeps its own login open, which must not keep the door open.
    visit.run_with("sleep 600", json!({"timeout_seconds": 1})).await.ok();
    visit.run("true").await.stdout();

    visit.host.remove_authorized_keys().await;
    sleep(Duration::from_secs(3)).await;

    assert!(visit.run("touch m").await.error("ssh_connection_failed").contains("key refused"));
    assert!(!visit.host.has("m"));
}

#[tokio::test]
async fn the_next_login_is_made_ahead_of_time_and_only_while_the_server_is_in_use() {
    let visit = Visit::builder().flag("--login-reuse", "4s").flag("--keep-warm", "8s").start().await;
    let idle = visit.host.processes().len();

    visit.run("true").await.stdout();

    until("Longarm logs in again by itself", async || visit.host.logins() >= 2).await;
    until("Longarm has left the server", async || visit.host.processes().len() <= idle).await;
}

#[tokio::test]
async fn with_no_reuse_each_command_logs_in() {
    let visit = Visit::builder().flag("--login-reuse", "0s").start().await;
    for logins in 1..=3 {
        visit.run("true").await.stdout();
        assert_eq!(visit.host.logins(), logins);
    }
    visit.host.remove_authorized_keys().await;
    visit.run("true").await.error("ssh_connection_failed");
}
