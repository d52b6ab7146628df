//! What a result holds, and how output is capped and cleaned.

use longarm_tests::{Visit, text_at};
use serde_json::{Value, json};

/// Numbered lines of two-byte characters, so that any slip in counting or cutting shows.
fn numbered(chars: usize) -> String {
    (0..).flat_map(|line| format!("Ж{line}\n").chars().collect::<Vec<_>>()).take(chars).collect()
}

async fn over_rest(visit: &Visit, command: &str) -> Value {
    visit.token.rest.post("/api/v1/servers/web/exec", json!({"command": command})).await.expect(200)
}

fn assert_cut(result: &Value, stream: &str, full: &str, head: usize, tail: usize) {
    let chars: Vec<char> = full.chars().collect();
    let start: String = chars[..head].iter().collect();
    assert_eq!(result[stream], format!("{start}...[truncated, {} more chars]", chars.len() - head));
    assert_eq!(result[format!("{stream}_truncated")], true);
    assert_eq!(result[format!("{stream}_tail")], chars[chars.len() - tail..].iter().collect::<String>());
}

#[tokio::test]
async fn a_result_holds_exactly_the_promised_fields_and_names_its_record() {
    let visit = Visit::start().await;
    let command = "echo out; echo err >&2; sleep 0.3; exit 7";

    let reply = visit.run(command).await;

    let as_text: Value = serde_json::from_str(&reply.text()).unwrap();
    let result = reply.ok();
    assert_eq!(as_text, result);
    let (duration, execution) = (result["duration_ms"].as_u64().unwrap(), text_at(&result, "execution_id"));
    let expected = json!({
        "exit_code": 7, "timed_out": false, "stdout": "out\n", "stderr": "err\n",
        "stdout_truncated": false, "stderr_truncated": false, "duration_ms": duration, "execution_id": execution,
    });
    assert_eq!(result, expected);
    assert!(duration >= 300, "{duration}");

    let record = visit.account.closed_record(&execution).await;
    assert_eq!((&record["state"], &record["exit_code"]), (&json!("finished"), &json!(7)));
    assert_eq!((&record["duration_ms"], &record["command_chars"]), (&json!(duration), &json!(command.len())));
    assert_eq!((&record["server_id"], &record["token_id"]), (&json!(visit.server.id), &json!(visit.token.id)));
}

#[tokio::test]
async fn the_duration_leaves_out_the_login() {
    let visit = Visit::start().await;
    visit.host.write(".bashrc", "sleep 3").await;

    let duration = visit.run("true").await.ok()["duration_ms"].as_u64().unwrap();

    assert!(duration < 3000, "{duration}");
}

#[tokio::test]
async fn over_rest_each_stream_is_cut_after_64000_characters_and_keeps_its_last_4000() {
    let visit = Visit::start().await;
    let (fits, one_over, long) = (numbered(64_000), numbered(64_001), numbered(300_000));
    for (name, text) in [("fits", &fits), ("one-over", &one_over), ("long", &long)] {
        visit.host.write(name, text).await;
    }

    let result = over_rest(&visit, "cat fits; cat one-over >&2").await;
    assert_eq!((&result["stdout"], &result["stdout_truncated"]), (&json!(fits), &json!(false)));
    assert_eq!(result.get("stdout_tail"), None);
    assert_cut(&result, "stderr", &one_over, 64_000, 4000);

    let result = over_rest(&visit, "cat long; echo short >&2").await;
    assert_cut(&result, "stdout", &long, 64_000, 4000);
    assert_eq!((&result["stderr"], &result["stderr_truncated"]), (&json!("short\n"), &json!(false)));
    assert_eq!(result.get("stderr_tail"), None);
}

#[tokio::test]
async fn max_output_chars_lowers_the_cap_and_scales_the_tail() {
    let visit = Visit::start().await;
    let long = numbered(100_000);
    visit.host.write("long", &long).await;

    for (asked, head, tail) in [(1600, 1600, 100), (32_000, 32_000, 2000), (1_000_000, 64_000, 4000)] {
        let result = visit.run_with("cat long; cat long >&2", json!({"max_output_chars": asked})).await.ok();
        assert_cut(&result, "stdout", &long, head, tail);
        assert_cut(&result, "stderr", &long, head, tail);
    }
}

#[tokio::test]
async fn plain_text_drops_colours_and_redrawn_lines_before_the_cap() {
    let visit = Visit::start().await;
    let drawn = "\x1b[1;31mred\x1b[0m\r\n".to_owned() + &"\r\x1b[K 50%".repeat(20_000) + "\r100%\ndone";
    visit.host.write("drawn", &drawn).await;

    let plain = visit.run_with("cat drawn; cat drawn >&2", json!({"plain_text": true})).await.ok();
    assert_eq!((&plain["stdout"], &plain["stderr"]), (&json!("red\n100%\ndone"), &json!("red\n100%\ndone")));
    assert_eq!(plain["stdout_truncated"], false);

    assert_cut(&over_rest(&visit, "cat drawn").await, "stdout", &drawn, 64_000, 4000);
}

#[tokio::test]
async fn a_character_split_across_packets_stays_whole() {
    let visit = Visit::start().await;

    let result =
        visit.run(r"printf '\320'; printf '\342\202' >&2; sleep 0.2; printf '\226'; printf '\254' >&2").await.ok();

    assert_eq!((&result["stdout"], &result["stderr"]), (&json!("Ж"), &json!("€")));
}

#[tokio::test]
async fn bytes_that_are_not_text_leave_their_neighbours_unharmed() {
    let visit = Visit::start().await;

    assert_eq!(visit.run(r"printf 'a\377\000b'").await.stdout(), "a\u{fffd}\0b");
    assert_eq!(visit.run(r"printf '\357\273\277a\320'").await.stdout(), "\u{feff}a\u{fffd}");
}

#[tokio::test]
async fn a_flood_is_counted_in_flat_memory_and_holds_up_no_other_call() {
    const HALF: u64 = 500_000_000;
    let visit = Visit::start().await;
    visit.run("yes | head -c 10000000; yes | head -c 10000000 >&2").await.ok();
    let memory_before = visit.longarm.process.peak_memory();

    let flood = format!(
        "yes | head -c {HALF} & yes | head -c {HALF} >&2 & touch flooding; wait; touch ebbed; echo end; exit 9"
    );
    let (flood, ()) =
        tokio::join!(visit.run_with(&flood, json!({"timeout_seconds": 300, "max_output_chars": 64_000})), async {
            visit.host.gets("flooding").await;
            for _ in 0..3 {
                let beside = visit.run("test -e ebbed || echo ok").await;
                assert_eq!(beside.ok()["stdout"], "ok\n", "answered only after the flood");
            }
        });

    let flood = flood.ok();
    assert_eq!(flood["exit_code"], 9);
    assert!(text_at(&flood, "stdout").ends_with(&format!("...[truncated, {} more chars]", HALF + 4 - 64_000)));
    assert!(text_at(&flood, "stderr").ends_with(&format!("...[truncated, {} more chars]", HALF - 64_000)));
    assert!(text_at(&flood, "stdout_tail").ends_with("y\nend\n"));
    let growth = visit.longarm.process.peak_memory() - memory_before;
    assert!(growth < 50_000_000, "memory grew by {growth} bytes");
}
