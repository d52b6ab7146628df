//! Every tool that uses a script, on each kind of basic programs, under hostile start-up files, and through sudo.

use longarm_tests::{SshHost, SshHostBuilder, Userland, Visit, assert_has, text_at};
use serde_json::json;

use crate::access::{SOMEBODYS_FINGERPRINT, SOMEBODYS_KEY, SPARE_KEY};

macro_rules! on_each {
    ($($name:ident: $userland:ident $(. $more:ident)?, $sudo:literal;)*) => {$(
        #[tokio::test]
        async fn $name() {
            tour(SshHost::builder().userland(Userland::$userland)$(.$more())?, $sudo).await;
        }
    )*};
}

on_each! {
    gnu: Gnu, false;
    gnu_through_sudo: Gnu, true;
    uutils_0_8: Uutils08, false;
    uutils_0_8_through_sudo: Uutils08, true;
    newest_uutils: UutilsNewest, false;
    newest_uutils_through_sudo: UutilsNewest, true;
    openwrt: OpenWrt, false;
    openwrt_with_dropbear: OpenWrt.dropbear, false;
    hostile_bashrc: HostileBashrc, false;
    hostile_bashrc_through_sudo: HostileBashrc, true;
}

async fn tour(host: SshHostBuilder, sudo: bool) {
    let host = host.user("ubuntu").file("/etc/sudoers.d/ubuntu", "ubuntu ALL=(ALL) NOPASSWD: ALL\n");
    let visit = Visit::to(host.setup("echo \"127.0.0.1 $(uname -n)\" >>/etc/hosts")).await;
    let keys = if sudo { "/home/ubuntu/.ssh/authorized_keys" } else { "/root/.ssh/authorized_keys" };
    if sudo {
        visit.host.append_line(keys, &visit.account.management_key).await;
        visit.account.change_server(&visit.server, json!({"user": "ubuntu", "sudo": true})).await;
    }
    files(&visit).await;
    jobs(&visit).await;
    access(&visit, keys).await;
    status_and_operations(&visit).await;
}

async fn files(visit: &Visit) {
    let host = &visit.host;
    host.sh(
        "printf 'port 80\\nlong line\\n' >conf; chown 1234:567 conf; chmod 4750 conf; cp -p conf linked; ln linked twin
             seq 100000 >long; printf 'caf\\351\\n' >latin",
    )
    .await;
    for (path, seen_in, atomic) in [("conf", "conf", true), ("linked", "twin", false)] {
        let edited =
            visit.call("edit_file", json!({"path": path, "old_text": "80\nlong line", "new_text": "81"})).await;
        assert_has(&edited.ok(), json!({"old_size": 18, "size": 8, "atomic": atomic}));
        assert_eq!(host.sh(&format!("cat {seen_in}; stat -c '%u:%g %a' {path}")).await, "port 81\n1234:567 4750\n");
    }
    visit.call("write_file", json!({"path": "conf", "content": "", "owner": "99"})).await.ok();
    assert_eq!(host.sh("stat -c %u:%g conf").await, "99:567\n");
    let acl = "getfacl -n shared/f";
    host.sh("mkdir shared; echo a >shared/f; setfacl -m u:77:r shared/f; setfacl -dm u:88:rw shared").await;
    let before = host.sh(acl).await;
    visit.call("write_file", json!({"path": "shared/f", "content": "b"})).await.ok();
    assert_eq!(host.sh(acl).await, before);
    let long = "é".repeat(100_000);
    let new = json!({"path": "a/b", "content": long, "create_parents": true, "owner": "1234:567", "mode": "640"});
    visit.call("write_file", new).await.ok();
    visit.call("write_file", json!({"path": "a/b", "content": long.clone() + "!"})).await.ok();
    visit.call("write_file", json!({"path": "plain", "content": ""})).await.ok();
    assert!(host.read("a/b") == long + "!");
    assert_eq!(
        host.sh("stat -c '%u %a' a a/b plain; ls -A . a | grep -c longarm- || true").await,
        "1234 755\n1234 640\n0 644\n0\n"
    );
    assert!(
        visit
            .call("write_file", json!({"path": "latin", "content": "é"}))
            .await
            .error("file_error")
            .contains("not UTF-8")
    );
    for (start_line, content) in [(50_000, "50000\n"), (-1, "100000\n")] {
        let part = visit.call("read_file", json!({"path": "long", "start_line": start_line, "line_count": 1})).await;
        assert_has(&part.ok(), json!({"content": content, "size": 588_895}));
    }
}

async fn jobs(visit: &Visit) {
    let (mcp, background) = (&visit.token.mcp, json!({"background": true, "stdin": "typed"}));
    let show = "echo \"$PATH ${FROM_BASHRC-} ${LC_ALL+set} $PWD\" | cut -d' ' -f1,2,4; umask; type cd | head -n 1; cat";
    let ended = mcp.follow(&visit.run_with(show, background.clone()).await.ok(), json!({})).await;
    assert_has(
        &ended,
        json!({"exit_code": 0, "stdout": visit.run_with(show, json!({"stdin": "typed"})).await.stdout()}),
    );

    let first = visit.run_with("seq 300000; sleep 1; echo ready; sleep 601", background.clone()).await.ok();
    let second = visit.run_with("sleep 602", background).await.ok();
    assert_has(
        &mcp.follow(&first, json!({"wait_for_text": "ready", "tail_chars": 13})).await,
        json!({"stdout": "300000\nready\n"}),
    );
    let timed_out = visit.run_with("sleep 603", json!({"timeout_seconds": 1})).await.ok();
    for (job, left) in [(first, "2\n"), (second, "1\n"), (timed_out, "0\n")] {
        assert_has(&mcp.cancel(&job).await, json!({"state": "cancelled", "confirmed": true}));
        assert_eq!(visit.host.sh("pgrep -cxf 'sleep 60[123]' || true").await, left);
    }
}

async fn access(visit: &Visit, keys: &str) {
    let attributes = async || visit.host.sh(&format!("stat -c '%u:%g %a' {keys}")).await;
    let before = attributes().await;
    for key in [SOMEBODYS_KEY, SPARE_KEY] {
        assert_has(&visit.call("add_ssh_key", json!({"public_key": key})).await.ok(), json!({"note": null}));
    }
    let removed = visit.call("remove_ssh_key", json!({"fingerprint": SOMEBODYS_FINGERPRINT})).await.ok();
    assert_eq!((removed, attributes().await), (json!({"removed": 1}), before));
    assert_eq!(visit.call("list_ssh_keys", json!({})).await.ok()["keys"][1]["comment"], "owner@desk");

    let passwords = visit.call("set_server_password_auth", json!({"enabled": false})).await;
    if visit.host.log().contains("Not backgrounding") {
        assert!(passwords.error("server_refused").contains("only with OpenSSH"));
    } else {
        assert_has(&passwords.ok(), json!({"password_login": false}));
    }
    visit.call("reboot_server", json!({"wait_seconds": 0})).await.ok();
    visit.host.gets("/run/reboots").await;
}

async fn status_and_operations(visit: &Visit) {
    visit.host.sh("mkdir full; mount -t tmpfs -o size=2m none full; cat /dev/zero >full/all || true").await;
    let status = visit.get_server().await.ok()["status"].take();
    let full = json!({"mount": "/root/full", "total_mib": 2, "available_mib": 0, "used_percent": 100});
    assert!(
        status["disks"].as_array().is_some_and(|disks| disks.contains(&full)) && status["load"][2].is_number(),
        "{status}"
    );

    let project = visit.account.project(&visit.server, json!({"folders": []})).await;
    project.approve("pwd", json!({"executable": "pwd"})).await;
    let mcp = visit.account.token(&["servers:cli"]).await.mcp;
    let ran = mcp.call("cli_execute", json!({"server_id": visit.server.id, "cli": "pwd", "command": ""})).await.ok();
    let folder = text_at(&ran, "working_directory");
    assert!(ran["stdout"] == folder.clone() + "\n" && !visit.host.has(&folder), "{ran}");
}
