use futures::future::join_all;
use longarm_tests::{SshHost, Visit, assert_has};
use serde_json::json;

use super::{noisy_hosts, sha256};

#[tokio::test]
async fn a_change_keeps_every_other_byte_the_owner_the_mode_and_the_symlink() {
    let mut visit = Visit::start().await;
    for host in noisy_hosts() {
        let host = host
            .file("real", b"caf\xe9\r\nport 80\r\nend")
            .setup("chown 1234:567 real; chmod 4750 real; ln -s real link");
        visit.move_to(host).await;
        let state =
            async || visit.host.sh("stat -c '%u:%g %a' real; readlink link; ls -A | grep -c longarm || true").await;
        let inode = visit.host.sh("stat -c %i real").await;

        let edited =
            visit.call("edit_file", json!({"path": "link", "old_text": "80\nend", "new_text": "81\nend"})).await.ok();

        assert_eq!(visit.host.read_bytes("real"), b"caf\xe9\r\nport 81\r\nend");
        let changes = json!([{"line": 2, "text": "port 81\r\nend"}]);
        assert_has(
            &edited,
            json!({"replacements": 1, "changes": changes, "sha256": sha256(&visit.host, "real").await}),
        );
        assert_eq!(state().await, "1234:567 4750\nreal\n0\n");
        assert_ne!(visit.host.sh("stat -c %i real").await, inode, "it was replaced, not rewritten");

        let write = json!({"path": "link", "content": "new", "expected_sha256": edited["sha256"]});
        assert_has(
            &visit.call("write_file", write.clone()).await.ok(),
            json!({"old_size": 18, "size": 3, "created": false}),
        );
        visit.host.write("real", "theirs").await;
        visit.call("write_file", write).await.error("conflict");
        assert_eq!(
            (visit.host.read("real"), state().await),
            ("theirs".to_owned(), "1234:567 4750\nreal\n0\n".to_owned())
        );
    }
}

#[tokio::test]
async fn a_new_file_gets_its_mode_owner_and_parents() {
    let mut visit = Visit::start().await;
    for host in noisy_hosts() {
        visit.move_to(host).await;
        let file =
            json!({"path": "a/b/key", "content": "x", "mode": "0640", "owner": "1234:567", "create_parents": true});

        assert_eq!(visit.call("write_file", file).await.ok()["created"], true);
        visit.call("write_file", json!({"path": "plain", "content": ""})).await.ok();
        visit
            .call(
                "write_file",
                json!({"path": "other/d/f", "content": "", "owner": "nobody-here", "create_parents": true}),
            )
            .await
            .error("file_error");

        let listed =
            visit.host.sh("stat -c '%n %u %a' . a a/b a/b/key plain; ls -A | grep -c 'longarm\\|other' || true").await;
        assert_eq!(listed, ". 0 700\na 1234 755\na/b 1234 755\na/b/key 1234 640\nplain 0 644\n0\n");
    }
}

#[tokio::test]
async fn on_a_full_disk_the_old_file_stays_whole() {
    let host = SshHost::builder().setup(
        "mkdir full; mount -t tmpfs -o size=64k tmpfs full; echo old >full/file; cat /dev/zero >full/rest || true",
    );
    let visit = Visit::to(host).await;

    for (tool, arguments) in [
        ("write_file", json!({"path": "full/file", "content": "new"})),
        ("edit_file", json!({"path": "full/file", "old_text": "old", "new_text": "new"})),
    ] {
        assert!(visit.call(tool, arguments).await.error("file_error").contains("disk is full"));
        assert_eq!(visit.host.sh("cat full/file; ls -A full").await, "old\nfile\nrest\n");
    }
}

#[tokio::test]
async fn an_edit_that_does_not_match_once_changes_nothing_and_says_where_to_look() {
    let visit = Visit::to(SshHost::builder().file("conf", "listen 80;\nroot /srv;\nlisten 443;\n")).await;
    let edit =
        async |old: &str| visit.call("edit_file", json!({"path": "conf", "old_text": old, "new_text": "x"})).await;

    assert!(edit("root  /srv").await.error("no_match").contains("line 2"));
    assert!(edit("listen").await.error("several_matches").contains("lines 1, 3"));
    edit("").await.error("invalid_input");

    assert_eq!(visit.host.read("conf"), "listen 80;\nroot /srv;\nlisten 443;\n");
}

#[tokio::test]
async fn edits_of_one_file_at_the_same_time_all_take_effect() {
    let visit = Visit::to(SshHost::builder().file("conf", "a b c d e f")).await;
    let edit = async |old: &str| {
        visit.call("edit_file", json!({"path": "conf", "old_text": old, "new_text": old.to_uppercase()})).await.ok()
    };

    join_all(["a", "b", "c", "d", "e", "f"].map(edit)).await;

    assert_eq!(visit.host.read("conf"), "A B C D E F");
}

#[tokio::test]
async fn one_mebibyte_is_written_and_edited_and_a_byte_more_is_refused() {
    let visit = Visit::start().await;
    let content = "'".repeat((1 << 20) - 1) + "x";

    visit.call("write_file", json!({"path": "big", "content": content})).await.ok();
    visit.call("edit_file", json!({"path": "big", "old_text": "x", "new_text": "y"})).await.ok();
    visit.call("edit_file", json!({"path": "big", "old_text": "y", "new_text": "yy"})).await.error("too_large");
    visit.call("write_file", json!({"path": "big", "content": content.clone() + "x"})).await.error("too_large");

    assert!(visit.host.read("big") == content.replace('x', "y"));
}

#[tokio::test]
async fn an_edit_that_is_resent_is_made_once() {
    let slow_rename = format!("$real \"$@\"; touch ~/moved; {}", crate::AWAIT_GO);
    let visit = Visit::to(SshHost::builder().file("conf", "a\n").wrapping("mv", &slow_rename)).await;
    let edit = async || visit.call("edit_file", json!({"path": "conf", "old_text": "a\n", "new_text": "a\nb\n"})).await;
    tokio::select! {
        result = edit() => panic!("returned early: {result:?}"),
        () = visit.host.gets("moved") => {}
    }
    longarm_tests::until("it is noticed", async || visit.longarm.logs().contains("hung_up")).await;
    visit.host.write("go", "").await;

    assert_has(&edit().await.ok(), json!({"replayed": true, "sha256": sha256(&visit.host, "conf").await}));
    assert_eq!(visit.host.read("conf"), "a\nb\n");
}

#[tokio::test]
async fn the_records_of_an_edit_tell_its_reading_from_its_writing() {
    let visit = Visit::to(longarm_tests::SshHost::builder().file("f", "a")).await;
    let edit = async |old: &str| visit.call("edit_file", json!({"path": "f", "old_text": old, "new_text": "b"})).await;
    edit("z").await.error("no_match");
    edit("a").await.ok();

    let steps: Vec<_> = visit
        .account
        .records()
        .await
        .iter()
        .map(|record| json!([record["tool"], record["step"], record["program"]]))
        .collect();
    assert_eq!(
        json!(steps),
        json!([["edit_file", null, null], ["edit_file", "read", null], ["edit_file", "read", null]])
    );
}
