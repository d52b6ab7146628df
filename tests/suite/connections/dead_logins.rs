//! The first call on a kept login that has died without a word.

use std::time::{Duration, Instant};

use longarm_tests::{SshHost, Visit};
use serde_json::json;

use super::broken_links::{shells_end, warm_visit};
use crate::AWAIT_GO;

/// Until the waiting shell's ready mark has arrived, Longarm would notice a dead link before it sent anything.
async fn ready_mark_arrives() {
    tokio::time::sleep(Duration::from_secs(1)).await;
}

/// As in a container, the uptime counts from long before the first process.
async fn fake_reboot(visit: &Visit, uptime: &str) {
    visit.host.restart().await;
    let script = format!(
        "cat /proc/sys/kernel/random/uuid >/run/id; mount --bind /run/id /proc/sys/kernel/random/boot_id
         echo $(($(cut -d' ' -f22 /proc/1/stat) / 100 + {uptime})).00 0 >/run/uptime
         mount --bind /run/uptime /proc/uptime"
    );
    visit.host.sh(&script).await;
}

#[tokio::test]
async fn after_a_nat_forgot_the_login_a_command_runs_once_even_if_the_first_send_arrives_late() {
    for host in [SshHost::builder(), SshHost::builder().dropbear()] {
        let (visit, relay) = warm_visit(host).await;
        ready_mark_arrives().await;
        relay.freeze_open_links();

        let started = Instant::now();
        visit.run_with("echo x >>n", json!({"timeout_seconds": 300})).await.stdout();

        assert!(started.elapsed() < Duration::from_secs(25), "{:?}", started.elapsed());
        relay.thaw();
        visit.host.sh("sleep 0.5").await;
        relay.cut();
        shells_end(&visit).await;
        assert_eq!(visit.host.read("n"), "x\n");
        assert_eq!(visit.account.records().await.len(), 2);
    }
}

#[tokio::test]
async fn a_command_that_started_unheard_is_neither_sent_again_nor_harmed() {
    let (visit, relay) = warm_visit(SshHost::builder()).await;
    ready_mark_arrives().await;
    relay.freeze_replies();

    visit.run(&format!("echo x >>n; {AWAIT_GO}; touch done")).await.error("outcome_unknown");

    visit.host.write("go", "").await;
    visit.host.gets("done").await;
    assert_eq!(visit.host.read("n"), "x\n");
}

#[tokio::test]
async fn after_a_reboot_a_command_is_sent_again_only_if_the_reboot_came_first() {
    let (visit, relay) = warm_visit(SshHost::builder()).await;
    for (uptime, is_proven) in [("1", false), ("600", true)] {
        visit.warm_up().await;
        ready_mark_arrives().await;
        relay.freeze_open_links();
        fake_reboot(&visit, uptime).await;

        let result = visit.run(&format!("touch {uptime}")).await;

        let expected = (!is_proven).then_some("outcome_unknown");
        assert_eq!((result.error_code().as_deref(), visit.host.has(uptime)), (expected, is_proven));
    }
}

#[tokio::test]
async fn a_read_is_sent_again_without_proof() {
    let (visit, relay) = warm_visit(SshHost::builder().file("motd", "hello")).await;
    for (tool, arguments) in [("read_file", json!({"path": "motd"})), ("list_ssh_keys", json!({}))] {
        visit.warm_up().await;
        ready_mark_arrives().await;
        relay.cut_after(0);
        visit.call(tool, arguments).await.ok();
    }
}
