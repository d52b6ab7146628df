//! `get_server`. The stages at which a login can fail are in `connections::failures`.

use longarm_tests::{SshHost, Visit, text_at};
use serde_json::json;

#[tokio::test]
async fn it_reports_the_servers_facts() {
    let mut visit = Visit::start().await;
    for host in [SshHost::builder().bashrc("echo noise"), SshHost::builder().dropbear().busybox()] {
        let os = "rm -f /etc/os-release; echo 'PRETTY_NAME=\"Test Linux 1 (Ж)\"' >/etc/os-release";
        visit.move_to(host.setup(os)).await;
        let number = async |script| visit.host.sh(script).await.trim().parse::<u64>().unwrap();
        let uptime_before = number("cut -d. -f1 /proc/uptime").await;

        let server = visit.get_server().await.ok();

        assert_eq!([&server["id"], &server["reachable"]], [&json!(visit.server.id), &json!(true)]);
        assert_eq!(server.get("problem"), None);
        let status = &server["status"];
        assert_eq!(status["os"], "Test Linux 1 (Ж)");
        assert!(text_at(status, "kernel").contains(visit.host.sh("uname -r").await.trim()), "{status}");
        let uptime = uptime_before..=number("cut -d. -f1 /proc/uptime").await + 1;
        assert!(uptime.contains(&status["uptime_seconds"].as_u64().unwrap()), "{status}");
        assert_eq!(status["load"].as_array().unwrap().iter().filter(|load| load.is_number()).count(), 3);
        assert_eq!(status["cpus"], number("nproc").await);
        assert_eq!(status["memory"]["total_mib"], number("awk '/^MemTotal/ { print $2 }' /proc/meminfo").await / 1024);
        let root = status["disks"].as_array().unwrap().iter().find(|disk| disk["mount"] == "/").unwrap();
        assert_eq!(root["total_mib"], number("df -Pk / | awk 'NR == 2 { print $2 }'").await / 1024);
    }
}

#[tokio::test]
async fn it_logs_in_afresh_so_a_kept_login_cannot_hide_a_lock_out() {
    let visit = Visit::builder().flag("--login-reuse", "10m").start().await;
    visit.run(": >~/.ssh/authorized_keys").await.stdout();

    let server = visit.get_server().await.ok();

    assert_eq!((&server["reachable"], &server["problem"]["stage"]), (&json!(false), &json!("key refused")));
    // The kept login is now the only way to undo the damage.
    let undo = format!("echo '{}' >~/.ssh/authorized_keys", visit.account.management_key);
    visit.run(&undo).await.stdout();
    assert_eq!(visit.get_server().await.ok()["reachable"], true);
}

#[tokio::test]
async fn it_reports_a_changed_host_key() {
    let visit = Visit::start().await;
    visit.get_server().await.ok();
    visit.host.replace_host_keys(&["ed25519"]).await;

    let server = visit.get_server().await.ok();

    assert_eq!((&server["reachable"], &server["problem"]["code"]), (&json!(false), &json!("host_key_changed")));
    assert!(text_at(&server["problem"], "message").contains(&visit.host.host_key_fingerprints().await[0]));
}

#[tokio::test]
async fn it_makes_no_connection_to_a_view_only_server() {
    let visit = Visit::start().await;
    let guest = visit.longarm.account("guest").await;
    visit.account.share(&visit.server, &guest, "view").await;
    let guest = guest.token(&["servers:read", "servers:exec"]).await;

    let shared = guest.mcp.call("get_server", json!({"server_id": visit.server.id})).await.ok();
    visit.account.change_server(&visit.server, json!({"serviced": true})).await;
    let serviced = visit.get_server().await.ok();

    for server in [shared, serviced] {
        assert_eq!(
            [&server["name"], &server["access"], &server["status"]],
            [&json!("web"), &json!("view"), &json!(null)]
        );
    }
    assert_eq!(visit.host.connections(), 0);
}

#[tokio::test]
async fn it_shows_a_disk_with_no_inodes_left_among_many() {
    let mounts =
        "for n in $(seq 25); do mkdir $n; mount -t tmpfs -o size=1m,nr_inodes=4 disk$n $n; done; touch 25/a 25/b 25/c";
    let visit = Visit::to(SshHost::builder().userland(longarm_tests::Userland::Gnu).setup(mounts)).await;
    let disks = visit.get_server().await.ok()["status"]["disks"].take();
    let full = disks.as_array().unwrap().iter().find(|disk| disk["mount"] == "/root/25");
    longarm_tests::assert_has(full.unwrap(), json!({"used_percent": 0, "inodes_used_percent": 100}));
}
