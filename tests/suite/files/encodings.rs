use longarm_tests::{SshHost, Visit, assert_has, merged, text_at};
use serde_json::json;

#[tokio::test]
async fn a_partial_or_lossy_read_says_so_first_and_gives_no_hash() {
    let log = b"started\nbad \xff byte\nstopped\n";
    let visit = Visit::to(SshHost::builder().file("log", log).setup("seq 1000 >lines")).await;

    let part = visit.call("read_file", json!({"path": "lines", "line_count": 380})).await;
    assert!(part.text().starts_with(r#"{"partial":true,"note":"This is only part"#), "{}", part.text());
    let part = part.ok();
    assert_has(&part, json!({"sha256": null}));
    let written = visit.call("write_file", json!({"path": "lines", "content": part["content"]})).await.ok();
    assert_has(&written, json!({"old_size": 3893, "size": 1412}));

    let lossy = visit.call("read_file", json!({"path": "log"})).await.ok();
    assert_has(&lossy, json!({"lossy": true, "sha256": null, "content": "started\nbad \u{fffd} byte\nstopped\n"}));
    visit.call("write_file", json!({"path": "log", "content": lossy["content"]})).await.error("file_error");
    let by_rest =
        visit.token.rest.post(&format!("/api/v1/servers/{}/files/read", visit.server.id), json!({"path": "log"})).await;
    assert_eq!((&by_rest.expect(200)["encoding"], visit.host.read_bytes("log")), (&json!("base64"), log.to_vec()));
}

#[tokio::test]
async fn text_goes_into_a_file_in_its_own_encoding_or_the_refusal_names_the_cause() {
    let visit =
        Visit::to(SshHost::builder().file("latin", b"caf\xe9\nthe\n").file("wide", b"\xff\xfea\0=\x001\0")).await;
    let edit = async |path: &str, old: &str, new: &str, more| {
        visit.call("edit_file", merged(json!({"path": path, "old_text": old, "new_text": new}), more)).await
    };

    for (old, new) in [("the", "thé"), ("café", "tea")] {
        assert!(edit("latin", old, new, json!({})).await.error("file_error").contains("line 1 has the byte 0xe9"));
    }
    assert!(edit("latin", "the", "茶", json!({"encoding": "latin1"})).await.error("invalid_input").contains("U+8336"));
    assert!(edit("wide", "1", "22", json!({})).await.error("file_error").contains("UTF-16LE"));
    visit.host.write("sjis", b"\x95\x5c").await;
    assert!(edit("sjis", "\\", "/", json!({})).await.error("file_error").contains("half of a character"));
    edit("latin", "the", "thé", json!({"encoding": "Latin-1"})).await.ok();
    edit("wide", "a=1", "é=2", json!({"encoding": "UTF-16"})).await.ok();

    assert_eq!(visit.host.read_bytes("latin"), b"caf\xe9\nth\xe9\n");
    assert_eq!(visit.host.read_bytes("wide"), b"\xff\xfe\xe9\0=\x002\0");
    assert!(text_at(&visit.call("read_file", json!({"path": "wide"})).await.ok(), "note").contains("UTF-16LE"));
}
