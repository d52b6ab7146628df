//! `read_file`, `write_file` and `edit_file`.

mod changing;
mod encodings;
mod in_place;
mod reading;
mod round_trip;

use longarm_tests::{SshHost, SshHostBuilder, Visit};
use serde_json::json;

/// Names that would do harm if they reached a shell or a program as anything but a name.
pub const HOSTILE: [&str; 7] =
    ["x'; touch m; '", "$(touch m)`touch m`", "two\nlines\n", "-rf", "--help", "* ? \\", "Ж \"q\""];

fn noisy_hosts() -> [SshHostBuilder; 4] {
    let noisy = SshHost::builder().bashrc("echo noise; echo noise >&2; set -o noclobber -u; IFS=x");
    [noisy, SshHost::builder().dropbear(), SshHost::builder().busybox(), SshHost::builder().without_bash()]
}

async fn sha256(host: &SshHost, path: &str) -> String {
    host.sh(&format!("sha256sum <{path}")).await[..64].to_owned()
}

#[tokio::test]
async fn every_name_and_every_byte_arrives_as_it_is_on_every_kind_of_server() {
    let mut visit = Visit::start().await;
    let bytes: Vec<u8> = (0..=255).cycle().take(3000).collect();
    let encoded = data_encoding::BASE64.encode(&bytes);
    for host in noisy_hosts() {
        visit.move_to(host).await;
        for path in HOSTILE {
            visit.call("write_file", json!({"path": path, "content": encoded, "encoding": "base64"})).await.ok();
            assert_eq!(visit.call("read_file", json!({"path": path})).await.ok()["content"], encoded, "{path}");
            visit
                .call("edit_file", json!({"path": path, "old_text": "ABC", "new_text": path, "replace_all": true, "encoding": "utf-8"}))
                .await
                .ok();
            assert_eq!(visit.host.read_bytes(&format!("./{path}")).len(), 3000 + 12 * path.len() - 36, "{path}");
            for field in ["mode", "owner", "expected_sha256"] {
                visit.call("write_file", json!({"path": "f", "content": "", field: path})).await.error("invalid_input");
            }
        }
        assert!(!visit.host.has("m") && !visit.host.has("f"));
    }
}

#[tokio::test]
async fn short_and_long_content_arrives_byte_for_byte_and_a_cut_write_changes_nothing() {
    let mut visit = Visit::start().await;
    let awkward = b"\x01\x01\x7f\x01\x7f\\\n\xc3\n\xe2\x82\x01 \n".iter().copied();
    for host in noisy_hosts().into_iter().chain([SshHost::builder().bashrc("export LC_ALL=C.UTF-8")]) {
        visit.move_to(host).await;
        for length in [0, 1, 2, 9, 10, 270, 16_383, 16_384, 16_385, 1 << 20] {
            let bytes: Vec<u8> = awkward.clone().chain(1..=255).cycle().take(length).collect();
            let content = data_encoding::BASE64.encode(&bytes);
            let written =
                visit.call("write_file", json!({"path": "f", "content": content, "encoding": "base64"})).await.ok();
            let read = visit.call("read_file", json!({"path": "f", "encoding": "base64"})).await.ok();
            assert!(visit.host.read_bytes("f") == bytes, "{length}");
            let sum = if read["partial"] == true { &json!(null) } else { &written["sha256"] };
            assert_eq!((&read["sha256"], &read["size"]), (sum, &json!(length)));
        }
        visit.call("write_file", json!({"path": "none/f", "content": "x".repeat(1 << 20)})).await.error("file_error");
    }

    visit.move_to(SshHost::builder().file("f", "old").wrapping("dd", "head -c 20000 | $real \"$@\"")).await;
    let refusal =
        visit.call("write_file", json!({"path": "f", "content": "x".repeat(30_000)})).await.error("file_error");
    assert!(refusal.contains("only part") && visit.host.read("f") == "old");
}
