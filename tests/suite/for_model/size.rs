//! A result takes about 16,000 bytes, and has the start and the end of the output.

use longarm_tests::{Mcp, ToolResult, Visit, assert_has, merged, text_at};
use serde_json::{Value, json};

use crate::AWAIT_GO;

const BUILD: &str =
    r#"seq 4000 | sed 's/.*/\x1b[1;32m   Compiling\x1b[0m crate-& v1.0.0 (é)/'; echo 'error: the linker failed'"#;

#[track_caller]
fn small(result: ToolResult) -> Value {
    assert!(result.text().len() <= 16_300, "{} bytes", result.text().len());
    result.ok()
}

/// All of stdout from that cursor on.
async fn page_through(mcp: &Mcp, job: &str, mut cursor: Value) -> String {
    let mut all = String::new();
    loop {
        let page = small(mcp.call("get_job", json!({"job_id": job, "cursor": cursor})).await);
        all += &text_at(&page, "stdout");
        assert!(page["stdout_skipped"].is_null() && (cursor.is_null() || page["stdout_tail"].is_null()), "{page}");
        if page["more"] == false {
            return all;
        }
        cursor = page["cursor"].clone();
    }
}

pub async fn assert_a_noisy_failure_is_seen_and_can_be_paged(mcp: &Mcp, server: &longarm_tests::Server) {
    let reply = mcp.run(server, "seq -f 'line %g of the log, with some words' 3000; echo bad >&2; exit 7").await;
    let text = reply.text();
    let result = small(reply);

    assert!(text.len() > 14_000 && text.find("\"note\"") < text.find("\"stdout\""), "{text}");
    assert_has(&result, json!({"exit_code": 7, "stderr": "bad\n", "stdout_truncated": true, "job_id": null}));
    let all: String = (1..=3000).map(|number| format!("line {number} of the log, with some words\n")).collect();
    let (stdout, note) = (text_at(&result, "stdout"), text_at(&result, "note"));
    let (start, marker) = stdout.split_once("...[").expect("a marker");
    assert!(all.starts_with(start) && all.ends_with(&text_at(&result, "stdout_tail")));
    assert_eq!(marker, format!("truncated, {} more chars]", all.len() - start.len()));
    let cursor = note.rsplit(' ').next().expect("a cursor").trim_end_matches('.');
    assert_eq!(start.to_owned() + &page_through(mcp, &text_at(&result, "execution_id"), json!(cursor)).await, all);
}

#[tokio::test]
async fn a_noisy_failure_is_seen_whole_and_its_rest_can_be_paged() {
    let visit = Visit::start().await;
    assert_a_noisy_failure_is_seen_and_can_be_paged(&visit.token.mcp, &visit.server).await;

    let exec = format!("/api/v1/servers/{}/exec", visit.server.id);
    let over_rest = visit.token.rest.post(&exec, json!({"command": "seq 20000"})).await.expect(200);
    let explicit = visit.run_with("seq 20000", json!({"max_output_chars": 64_000})).await.ok();
    assert!(text_at(&over_rest, "stdout").len() > 64_000 && over_rest["stdout"] == explicit["stdout"]);
}

#[tokio::test]
async fn escapes_count_and_both_streams_share_the_room() {
    let visit = Visit::start().await;
    for flood in [
        "head -c 70000 /dev/zero",
        r#"yes '"\' | head -c 70000"#,
        "yes 😀 | head -c 70000",
        r"yes | tr y '\377' | head -c 70000",
    ] {
        for background in [false, true] {
            let command = format!("echo first; {flood}; {flood} >&2; echo last; echo worst >&2");
            let mut result = small(visit.run_with(&command, json!({"background": background})).await);
            if background {
                result = small(visit.token.mcp.call("get_job", json!({"job_id": result["job_id"]})).await);
            }
            assert!(text_at(&result, "stdout").starts_with("first\n"), "{flood}");
            assert!(
                text_at(&result, "stdout_tail").ends_with("last\n")
                    && text_at(&result, "stderr_tail").ends_with("worst\n")
            );
        }
    }
}

#[tokio::test]
async fn one_get_job_shows_the_error_of_a_long_build() {
    let visit = Visit::start().await;
    let all = visit.host.sh(BUILD).await;
    for kind in [json!({"timeout_seconds": 1}), json!({"background": true})] {
        visit.host.sh("rm -f go").await;
        let started = visit.run_with(&format!("{AWAIT_GO}; {BUILD}; exit 101"), kind).await.ok();
        visit.host.write("go", "").await;

        let end = small(
            visit.token.mcp.call("get_job", json!({"job_id": started["job_id"], "cursor": started["cursor"]})).await,
        );

        assert_has(&end, json!({"state": "finished", "exit_code": 101, "more": true}));
        assert!(text_at(&end, "stdout_tail").ends_with("error: the linker failed\n"));
        let rest = page_through(&visit.token.mcp, &text_at(&started, "job_id"), end["cursor"].clone()).await;
        assert!(text_at(&end, "stdout") + &rest == all);
        let explicit = visit.token.mcp.follow(&started, json!({"max_output_chars": 64_000})).await;
        assert!(text_at(&explicit, "stdout").chars().count() == 64_000 && explicit["stdout_tail"].is_null());
    }
}

#[tokio::test]
async fn files_and_lists_stop_early_and_say_where_to_go_on() {
    let visit = Visit::start().await;
    let quoted = "\"\\\"\t\n".repeat(4000);
    visit.host.write("quoted", &quoted).await;
    let first = small(visit.call("read_file", json!({"path": "quoted"})).await);
    assert_eq!(first["next_offset"], text_at(&first, "content").len());
    let last = small(visit.call("read_file", json!({"path": "quoted", "start_line": -4000})).await);
    assert!(last["next_offset"].is_null() && quoted.ends_with(&text_at(&last, "content")));
    small(
        visit.call("edit_file", json!({"path": "quoted", "old_text": quoted, "new_text": "\x01".repeat(9000)})).await,
    );

    let tags: Vec<_> = (0..30).map(|tag| format!("{tag:060}")).collect();
    for number in 0..20 {
        visit.account.server_with(&format!("db-{number}"), visit.host.addr(), json!({"tags": tags})).await;
    }
    let (mut listed, mut cursor) = (0, json!(""));
    while !cursor.is_null() {
        let page = small(visit.token.mcp.call("list_servers", json!({"cursor": cursor})).await);
        (listed, cursor) = (listed + page["servers"].as_array().unwrap().len(), page["next"].clone());
    }
    assert_eq!(listed, 21);
    assert!(visit.token.mcp.call("list_servers", json!({"limit": 50})).await.ok()["next"].is_null());
}

#[tokio::test]
async fn a_fleet_of_distinct_results_fits_and_accounts_for_every_server() {
    let visit = Visit::start().await;
    for number in 0..120 {
        visit.account.server_with(&format!("web-{number}"), visit.host.addr(), json!({"tags": ["web"]})).await;
    }
    let command = "n=1; until mkdir run-$n 2>/dev/null; do n=$((n + 1)); done; seq $((n * 1000)); exit $((n == 7))";

    let result = small(
        visit.token.mcp.call("run_fleet_command", json!({"command": command, "tags": ["web"], "concurrency": 8})).await,
    );

    let groups = result["groups"].as_array().unwrap();
    assert_eq!(groups.iter().map(|group| group["count"].as_u64().unwrap()).sum::<u64>(), 120);
    assert!(groups[0]["exit_code"] == 1 && text_at(&groups[0], "stdout").ends_with("\n7000\n"), "{}", groups[0]);
    let whole = page_through(&visit.token.mcp, &text_at(&groups[0], "job_id"), Value::Null).await;
    assert_eq!(whole.lines().count(), 7000);
}

#[tokio::test]
async fn an_approved_operation_fits_too() {
    let visit = Visit::start().await;
    let operations: Vec<_> =
        (0..100).map(|n| json!({"command": format!("{n}0000"), "description": "d".repeat(200)})).collect();
    visit.account.project(&visit.server, json!({})).await.approve("seq", json!({"operations": operations})).await;
    let (mcp, seq) = (visit.account.token(&["servers:cli"]).await.mcp, json!({"server_id": "web", "cli": "seq"}));

    let first = small(mcp.call("cli_describe", seq.clone()).await);
    let second = small(mcp.call("cli_describe", merged(seq.clone(), json!({"cursor": first["next"]}))).await);
    assert_eq!([&first, &second].map(|page| page["operations"].as_array().unwrap().len()).iter().sum::<usize>(), 100);

    let ran = small(mcp.call("cli_execute", merged(seq, json!({"command": "30000"}))).await);
    let stdout = text_at(&ran, "stdout");
    assert!(ran["truncated"] == true && stdout.starts_with("1\n2\n") && stdout.ends_with("\n30000\n"));
}
