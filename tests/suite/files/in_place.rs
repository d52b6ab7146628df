//! Files that a rename would not change for every reader.

use longarm_tests::{SshHost, Visit, assert_has, text_at, until};
use serde_json::{Value, json};

use super::noisy_hosts;

fn edit(path: &str) -> Value {
    json!({"path": path, "old_text": "old text", "new_text": "new"})
}

#[tokio::test]
async fn a_container_a_hard_link_and_a_mount_all_see_the_change() {
    let mut visit = Visit::start().await;
    for host in noisy_hosts() {
        visit.move_to(host).await;
        let set_up =
            "for name in 'my conf' one hosts alone; do echo old text >\"$name\"; done; ln one two; touch inside mounted
            mount --bind hosts mounted; ln -s . here
            unshare -m sh -c 'mount --bind my\\ conf inside; echo $$ >container; exec sleep 600' >/dev/null 2>&1 &";
        visit.host.sh(set_up).await;
        visit.host.gets_lines("container", 1).await;

        for (path, reader) in
            [("here/my conf", "/proc/$(cat container)/root/root/inside"), ("one", "two"), ("mounted", "hosts")]
        {
            assert_has(&visit.call("edit_file", edit(path)).await.ok(), json!({"atomic": false, "note": null}));
            assert_eq!(visit.host.sh(&format!("cat {reader}")).await, "new\n", "{path}");
        }
        // A test host is itself a container, and so cannot see all mounts.
        let renamed = visit.call("edit_file", edit("alone")).await.ok();
        assert!(renamed["atomic"] == true && text_at(&renamed, "note").contains("cannot be seen"));
        let forced = visit.call("write_file", json!({"path": "one", "content": "apart", "atomic": true})).await.ok();
        assert!(text_at(&forced, "note").contains("keep the old") && visit.host.read("two") == "new\n");
        assert!(!visit.host.sh("ls -A").await.contains("longarm"));
    }
}

#[tokio::test]
async fn a_write_in_place_that_fails_halfway_is_undone() {
    let fails_once = "[ ! -e /proc/$$/fd/6 ] || [ -e ~/failed ] || { touch ~/failed; printf NE; echo 'I/O error' >&2; exit 1; }\nexec $real \"$@\"";
    let visit = Visit::to(SshHost::builder().file("f", "old text").setup("ln f g").wrapping("dd", fails_once)).await;

    let refusal =
        visit.call("write_file", json!({"path": "f", "content": "new", "mode": "600"})).await.error("file_error");

    assert!(refusal.contains("holds what it did") && refusal.contains("I/O error"), "{refusal}");
    assert_eq!(visit.host.sh("cat g; stat -c %a f; ls -A | grep -c longarm || true").await, "old text644\n0\n");
}

#[tokio::test]
async fn a_write_in_place_outlasts_a_hang_up() {
    let pauses =
        format!("[ ! -e /proc/$$/fd/6 ] || {{ echo $PPID >~/writing; {}; }}\nexec $real \"$@\"", crate::AWAIT_GO);
    let visit = Visit::to(SshHost::builder().file("f", "old text").setup("ln f g").wrapping("dd", &pauses)).await;
    let relay = visit.through_relay(std::time::Duration::ZERO).await;

    tokio::join!(visit.call("edit_file", edit("f")), async {
        visit.host.gets_lines("writing", 1).await;
        relay.cut();
        visit.host.sh("pkill -HUP -s $(ps -o sid= $(cat writing)); touch go").await;
    });

    until("it is whole, and tidied", async || {
        visit.host.read("g") == "new" && !visit.host.sh("ls -A").await.contains("longarm")
    })
    .await;
}

#[tokio::test]
async fn tools_that_only_claim_to_set_an_owner_or_a_mode_lose_neither() {
    let host = ["cp", "chown", "chmod"].iter().fold(SshHost::builder(), |host, name| {
        host.file(&format!("/run/{name}"), "#!/bin/sh\n").setup(&format!("chmod +x /run/{name}"))
    });
    let visit =
        Visit::to(host.file("f", "old text").setup("chown 12:34 f; chmod 640 f; mv /run/cp /run/ch* /usr/sbin")).await;

    assert_has(&visit.call("edit_file", edit("f")).await.ok(), json!({"atomic": false}));
    for (field, value) in [("owner", "56"), ("mode", "755")] {
        visit.call("write_file", json!({"path": "g", "content": "", field: value})).await.error("file_error");
    }

    assert_eq!(visit.host.sh("cat f; stat -c ' %u:%g %a' f; test ! -e g").await, "new 12:34 640\n");
}

#[tokio::test]
async fn a_user_can_change_a_file_that_it_may_write_but_not_replace() {
    let visit =
        Visit::to(SshHost::builder().user("ubuntu").file("/etc/shared", "old text").setup("chmod 666 /etc/shared"))
            .await;
    visit.host.append_line("/home/ubuntu/.ssh/authorized_keys", &visit.account.management_key).await;
    visit.account.change_server(&visit.server, json!({"user": "ubuntu"})).await;

    assert_has(&visit.call("edit_file", edit("/etc/shared")).await.ok(), json!({"atomic": false}));

    assert_eq!(visit.host.sh("cat /etc/shared; stat -c ' %u' /etc/shared; ls -A /tmp").await, "new 0\n");
    let mounted = "cd /home/ubuntu; echo old text >'a b'; chown 1000 'a b'; touch /run/inside
        unshare -m sh -c 'mount --bind a\\ b /run/inside; echo $$ >/run/container; exec sleep 600' >/dev/null 2>&1 &";
    visit.host.sh(mounted).await;
    visit.host.gets_lines("/run/container", 1).await;
    visit.call("write_file", json!({"path": "./a b", "content": "new", "mode": "400"})).await.ok();
    assert_eq!(
        visit.host.sh("cd /proc/$(cat /run/container)/root/run; cat inside; stat -c ' %a' inside").await,
        "new 400\n"
    );
    for (path, cause) in
        [("/etc/passwd", "Permission denied"), ("/root/f", "may not look"), ("/etc/passwd/f", "not a directory")]
    {
        let refusal = visit.call("write_file", json!({"path": path, "content": ""})).await.error("file_error");
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[tokio::test]
async fn a_refusal_names_the_attribute_or_the_file_system_that_causes_it() {
    let visit = Visit::start().await;
    visit
        .host
        .sh("mkdir ro; mount -t tmpfs none ro; for f in ro/f fixed; do echo old text >$f; done; mount -o remount,ro ro")
        .await;
    // An immutable file takes a right that the tests may lack, so lsattr and the kernel are stood in for.
    visit.host.sh("mount --bind -o ro fixed fixed; printf '#!/bin/sh\\ncase $2 in *fixed) echo ----i---- $2; esac' >/usr/sbin/lsattr; chmod +x /usr/sbin/lsattr").await;

    for (path, cause) in [
        ("ro/f", "Read-only file system"),
        ("ro/new", "Read-only file system"),
        ("fixed", "immutable"),
        ("/proc/sys/kernel/ostype", "kernel"),
    ] {
        let refusal = visit.call("write_file", json!({"path": path, "content": "x"})).await.error("file_error");
        assert!(refusal.contains(cause), "{refusal}");
    }
}
