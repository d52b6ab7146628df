//! Seeded, awkward text must reach the shell byte for byte.

use longarm_tests::{SshHost, SshHostBuilder, Visit};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::json;

const CASES: usize = 120;
const MIB: usize = 1024 * 1024;

const AWKWARD: &[&str] = &[
    "'",
    "\"",
    "\\",
    "\\\\",
    "\\n",
    "\\0",
    "\\c",
    "\\'",
    "'\\''",
    "\n",
    "\r\n",
    " ",
    "\t",
    "%s",
    "%",
    "$x",
    "$(exit)",
    "`",
    "$'",
    "!",
    "#",
    "}",
    "; }",
    "-",
    "0",
    "7",
    "*",
    "Ж",
    "😀",
    "\u{81}",
    "\u{88}",
    "\u{feff}",
    "\x1elongarm started\n",
    "\x1elongarm ready\n",
];

fn awkward_text(lowest: char) -> impl Strategy<Value = String> {
    let piece = prop_oneof![
        3 => select(AWKWARD).prop_map(str::to_owned),
        1 => proptest::char::range(lowest, '\x1f').prop_map(String::from),
        1 => proptest::char::range('\x7f', '\u{a0}').prop_map(String::from),
    ];
    prop_oneof![4 => vec(piece.clone(), 0..6), 4 => vec(piece.clone(), 0..60), 1 => vec(piece, 300..600)]
        .prop_map(|pieces| pieces.concat())
}

async fn assert_round_trips(host: SshHostBuilder) {
    let visit = Visit::to(host).await;
    let mut runner = TestRunner::deterministic();
    let cases = (awkward_text('\x01'), proptest::option::of(awkward_text('\0')));
    let mut cases: Vec<_> = (0..CASES).map(|_| cases.new_tree(&mut runner).expect("a case").current()).collect();
    let mut large = cases.iter().filter_map(|(_, stdin)| stdin.clone()).collect::<String>().repeat(400);
    assert!(large.len() > MIB && large.contains('\0'));
    large.truncate(large.floor_char_boundary(MIB));
    cases.extend([large, "\0".repeat(MIB), "'".repeat(MIB)].map(|stdin| ("large".to_owned(), Some(stdin))));

    for (word, stdin) in cases {
        let command = format!("cat >stdin; printf %s '{}' | tee /dev/stderr", word.replace('\'', r"'\''"));
        let options = stdin.as_ref().map_or(json!({}), |stdin| json!({"stdin": stdin}));

        let result = visit.run_with(&command, options).await.ok();

        assert_eq!([&result["stdout"], &result["stderr"]], [&json!(word); 2], "{command:?}");
        let (sent, received) = (stdin.unwrap_or_default(), visit.host.read_bytes("stdin"));
        assert!(received == sent.as_bytes(), "sent {sent:.200?}, got {:.200?}", String::from_utf8_lossy(&received));
    }
}

#[tokio::test]
async fn under_bash() {
    assert_round_trips(SshHost::builder()).await;
}

#[tokio::test]
async fn under_bash_in_a_utf8_locale() {
    assert_round_trips(SshHost::builder().sshd_setting("SetEnv LANG=C.UTF-8")).await;
}

#[tokio::test]
async fn under_dash() {
    assert_round_trips(SshHost::builder().without_bash()).await;
}

#[tokio::test]
async fn under_busybox() {
    assert_round_trips(SshHost::builder().busybox()).await;
}
