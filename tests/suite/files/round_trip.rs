//! For random bytes, line ends, encodings and windows: a change equals the same one made here, or leaves the file alone.

use encoding_rs::Encoding;
use longarm_tests::{Visit, merged, text_at};
use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, TestRng};
use serde_json::{Value, json};

const CASES: u64 = 150;
const LABELS: [&str; 9] =
    ["utf-8", "latin1", "koi8-r", "shift_jis", "euc-kr", "gb18030", "iso-2022-jp", "utf-16le", "utf-16be"];
const WORDS: [&str; 10] = ["a", "b=1", " ", "'\"\\", "é", "Ж", "表", "😀", "\0", "%s"];

fn pick<'a>(random: &mut TestRng, among: &[&'a str]) -> &'a str {
    among[random.random_range(0..among.len())]
}

/// `None` if the encoding lacks a character.
fn encode(text: &str, label: &str) -> Option<Vec<u8>> {
    match label {
        "utf-16le" => Some(text.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        "utf-16be" => Some(text.encode_utf16().flat_map(u16::to_be_bytes).collect()),
        _ => {
            let (bytes, _, lacks) = Encoding::for_label(label.as_bytes())?.encode(text);
            (!lacks).then(|| bytes.into_owned())
        }
    }
}

fn decode(bytes: &[u8], label: &str) -> Option<String> {
    let text = Encoding::for_label(label.as_bytes())?.decode_without_bom_handling_and_without_replacement(bytes)?;
    Some(text.into_owned())
}

fn random_file(random: &mut TestRng, label: &str) -> Vec<u8> {
    let ends = [&["\n"][..], &["\r\n"], &["\n", "\r\n", "\r"]][random.random_range(0..3)];
    let mut text = String::new();
    for _ in 0..random.random_range(0..60) {
        let among = if random.random_bool(0.25) { ends } else { &WORDS };
        text.extend(Some(pick(random, among)).filter(|word| encode(word, label).is_some()));
    }
    let mut file = encode(&text, label).unwrap_or_default();
    if random.random_bool(0.25) {
        file.insert(random.random_range(0..=file.len()), random.random());
    }
    file
}

fn random_window(random: &mut TestRng) -> Value {
    let (n, m) = (random.random_range(1..40), random.random_range(1..40));
    match random.random_range(0..9) {
        0 => json!({"line_count": n}),
        1 => json!({"start_line": -n}),
        2 => json!({"offset": n, "length": m}),
        3 => json!({"offset": -n}),
        4 => json!({"max_chars": n}),
        _ => json!({}),
    }
}

/// Returns whether the read gave a hash.
async fn read_change_and_write_back(visit: &Visit, file: &[u8], arguments: Value, new: &str) -> bool {
    let part = visit.call("read_file", arguments).await.ok();
    let (label, content) = (text_at(&part, "encoding"), text_at(&part, "content"));
    let bytes = |text: &str| {
        if label == "base64" { data_encoding::BASE64.decode(text.as_bytes()).ok() } else { encode(text, &label) }
    };
    let place = |field: &str| part[field].as_u64().map_or(file.len(), |place| place as usize);
    let window = &file[place("offset")..place("next_offset")].to_vec();
    assert_eq!(part["lossy"] == true, bytes(&content).as_ref() != Some(window), "{part}");
    assert_eq!(part["sha256"].is_string(), bytes(&content).as_deref() == Some(file), "{part}");
    if part["sha256"].is_null() {
        return false;
    }
    let changed = if label == "base64" { content } else { content + new };
    let write = json!({"path": "f", "content": changed, "encoding": label, "expected_sha256": part["sha256"]});
    assert_eq!(visit.call("write_file", write).await.is_error(), bytes(&changed).is_none(), "{part}");
    assert_eq!(visit.host.read_bytes("f"), bytes(&changed).unwrap_or(file.to_vec()), "{part}");
    true
}

#[tokio::test]
async fn what_is_read_edited_and_written_back_is_the_same_edit_made_here_or_is_refused() {
    let visit = Visit::start().await;
    let (mut hashed, mut edited) = (0, 0);
    for seed in 0..CASES {
        let random = &mut TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4));
        let label = pick(random, &LABELS);
        let (file, old, new) =
            (random_file(random, label), pick(random, &WORDS[..7]), pick(random, &["", "x", "é", "表", "1\n2"]));
        let named = json!({"path": "f", "encoding": random.random_bool(0.75).then_some(label)});
        visit.host.write("f", &file).await;
        let mut window = random_window(random);
        if window["offset"].as_i64() > Some(file.len() as i64) {
            window["offset"] = file.len().into();
        }
        hashed += u64::from(read_change_and_write_back(&visit, &file, merged(named.clone(), window), new).await);

        visit.host.write("f", &file).await;
        let edit = merged(named.clone(), json!({"old_text": old, "new_text": new, "replace_all": true}));
        let result = visit.call("edit_file", edit).await;
        // Without a label that says otherwise, bytes are replaced: each stands here for the character of its number.
        let as_bytes = |bytes: &[u8]| encoding_rs::mem::decode_latin1(bytes).into_owned();
        let is_bytewise = named["encoding"].is_null() || label == "utf-8";
        let expected = if result.is_error() {
            Some(file.clone())
        } else if is_bytewise {
            let text = replaced(&as_bytes(&file), &as_bytes(old.as_bytes()), &as_bytes(new.as_bytes()));
            Some(text.chars().map(|byte| byte as u8).collect())
        } else {
            decode(&file, label).and_then(|text| encode(&replaced(&text, old, new), label))
        };
        assert_eq!(Some(visit.host.read_bytes("f")), expected, "seed {seed}: {}", result.text());
        edited += u64::from(!result.is_error());
    }
    assert!(hashed > CASES / 4 && edited > CASES / 5, "too many were refused: {hashed} written, {edited} edited");
}

fn replaced(text: &str, old: &str, new: &str) -> String {
    let is_crlf = text.contains('\n') && text.matches('\n').count() == text.matches("\r\n").count();
    text.replace(old, &if is_crlf { new.replace('\n', "\r\n") } else { new.to_owned() })
}
