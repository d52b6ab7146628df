use longarm_tests::{Visit, assert_has, merged, text_at};
use serde_json::json;

use super::{noisy_hosts, sha256};

#[tokio::test]
async fn a_file_is_read_in_pages_by_lines_by_bytes_and_from_the_end() {
    let mut visit = Visit::start().await;
    let text: String = (1..=20_000).map(|number| format!("Ж {number}\n")).collect();
    for host in noisy_hosts() {
        visit.move_to(host.file("long", &text).file("short", "a\r\nb").file("empty", "")).await;
        let read =
            async |path: &str, options| visit.call("read_file", merged(json!({"path": path}), options)).await.ok();

        for place in ["offset", "line"] {
            let (mut whole, mut options) = (String::new(), json!({}));
            loop {
                let page = read("long", options).await;
                assert_has(
                    &page,
                    json!({"size": text.len(), "partial": true, "sha256": null, "encoding": "utf-8", "offset": whole.len()}),
                );
                let content = text_at(&page, "content");
                assert!(content.chars().count() <= 16_000 && content.ends_with('\n'));
                whole += &content;
                options = match (&page[format!("next_{place}")], place) {
                    (serde_json::Value::Null, _) => break,
                    (next, "line") => json!({"start_line": next}),
                    (next, _) => json!({"offset": next}),
                };
            }
            assert!(whole == text, "by {place}");
        }
        for (options, expected) in [
            (json!({"start_line": 9, "line_count": 2}), json!({"content": "Ж 9\nЖ 10\n", "next_line": 11})),
            (json!({"start_line": -2}), json!({"content": "Ж 19999\nЖ 20000\n", "next_offset": null})),
            (json!({"start_line": -500, "max_chars": 9}), json!({"content": "Ж 20000\n"})),
            (json!({"offset": 5, "length": 4}), json!({"content": "Ж 2", "next_offset": 9})),
            (json!({"offset": -8}), json!({"content": " 20000\n", "offset": text.len() - 7})),
            (json!({"offset": 1, "length": 2}), json!({"content": "liA=", "encoding": "base64"})),
            (json!({"start_line": 30_000}), json!({"content": "", "next_offset": null, "size": text.len()})),
            (json!({"offset": 1_000_000}), json!({"content": "", "next_offset": null, "size": text.len()})),
        ] {
            assert_has(&read("long", options).await, expected);
        }
        let short =
            json!({"content": "a\r\nb", "size": 4, "sha256": sha256(&visit.host, "short").await, "next_offset": null});
        assert_has(&read("~/short", json!({})).await, short.clone());
        assert_has(&read("/root/short", json!({"start_line": -9})).await, short);
        assert_has(&read("empty", json!({})).await, json!({"content": "", "size": 0, "note": null}));
        assert_eq!(read("/proc/sys/kernel/ostype", json!({})).await["content"], "Linux\n");
        assert_eq!(read("/proc/sys/kernel/ostype", json!({"offset": 2})).await["content"], "nux\n");
    }
}

#[tokio::test]
async fn part_of_a_huge_file_costs_only_that_part() {
    let mut visit = Visit::start().await;
    for host in noisy_hosts() {
        // Sparse, and so large that reading it all could not end within the tool's wait.
        visit.move_to(host.setup("truncate -s 10000G log; printf '\\nlast\\nlines\\n' >>log")).await;
        let size = (10_000u64 << 30) + 12;
        for options in [json!({"start_line": -2}), json!({"offset": -11}), json!({"offset": size - 11})] {
            let part = visit.call("read_file", merged(json!({"path": "log"}), options)).await.ok();
            assert_has(&part, json!({"content": "last\nlines\n", "size": size, "sha256": null}));
        }
        visit.call("edit_file", json!({"path": "log", "old_text": "a", "new_text": "b"})).await.error("too_large");
    }
}

#[tokio::test]
async fn what_is_not_a_file_gets_a_clear_answer_from_every_tool() {
    let visit = Visit::start().await;
    visit.host.sh("mkfifo fifo; mknod device c 1 5; mkdir directory; ln -s nowhere dangling").await;
    for (path, words) in [
        ("fifo", "is a FIFO"),
        ("device", "is a device"),
        ("directory", "is a directory"),
        ("dangling", "leads nowhere"),
        ("no/such", "does not exist"),
    ] {
        for (tool, arguments) in [
            ("read_file", json!({"path": path})),
            ("write_file", json!({"path": path, "content": "x"})),
            ("edit_file", json!({"path": path, "old_text": "a", "new_text": "b"})),
        ] {
            let error = visit.call(tool, arguments).await.error("file_error");
            assert!(error.contains(words) && error.contains(&format!("/root/{path}")), "{tool}: {error}");
        }
    }
}

#[tokio::test]
async fn a_failure_to_read_is_reported_with_its_cause() {
    let visit = Visit::start().await;
    assert!(
        visit
            .call("read_file", json!({"path": "/proc/self/mem"}))
            .await
            .error("file_error")
            .contains("Input/output error")
    );
}

#[tokio::test]
async fn what_a_start_up_files_leftover_prints_is_not_taken_for_the_files_content() {
    let leftover = "command() { :; }; (for _ in 1 2 3 4 5 6; do sleep 0.4; echo update available; done) &";
    let visit = Visit::to(longarm_tests::SshHost::builder().file("f", "a=1\n").bashrc(leftover)).await;
    assert_has(&visit.call("read_file", json!({"path": "f"})).await.ok(), json!({"content": "a=1\n", "size": 4}));
}
