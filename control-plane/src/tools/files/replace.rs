//! Replacing text in a file's bytes, and saying why that cannot be done.

use longarm_executor::fit;
use memchr::{memchr_iter, memmem};
use schemars::JsonSchema;
use serde::Serialize;

use super::MOST_FILE_BYTES;
use super::window::lines;
use crate::error::{Code, Error, Result};

/// What is one byte in the file may be three in UTF-8. The write has the last word on the size.
const MOST_TEXT_BYTES: usize = 3 * MOST_FILE_BYTES;
const MOST_SHOWN: usize = 20;
/// In bytes of JSON.
const ROOM: usize = 4000;
/// Of a line that is far longer than the change in it.
const CONTEXT_BYTES: usize = 200;

pub struct Replaced {
    pub content: Vec<u8>,
    pub count: usize,
    pub changes: Vec<Change>,
}

#[derive(Debug, PartialEq, Serialize, JsonSchema)]
pub struct Change {
    line: usize,
    text: String,
}

pub fn replace(file: &[u8], old: &str, new: &str, all: bool) -> Result<Replaced> {
    // A caller who writes no CR means the file's own line ends.
    let breaks = memchr_iter(b'\n', file).count();
    let adapts =
        breaks > 0 && breaks == memmem::find_iter(file, "\r\n").count() && !old.contains('\r') && !new.contains('\r');
    let [old, new] = [old, new].map(|text| if adapts { text.replace('\n', "\r\n") } else { text.to_owned() });

    let mut places: Vec<_> = memmem::find_iter(file, &old).collect();
    if let ([first], false) = (&places[..], all) {
        // A second match may overlap the first.
        places.extend(memmem::find(&file[first + 1..], old.as_bytes()).map(|further| first + 1 + further));
    }
    match places.len() {
        0 => return Err(no_match(file, &old)),
        2.. if !all => return Err(several(file, &places)),
        count if file.len() - count * old.len() + count * new.len() > MOST_TEXT_BYTES => {
            return Err(Code::TooLarge.with("the file would have more than 1 MiB, so it was not changed."));
        }
        _ => {}
    }
    let (mut content, mut copied, mut starts) = (Vec::with_capacity(file.len()), 0, Vec::new());
    for &place in &places {
        content.extend(&file[copied..place]);
        starts.push(content.len());
        content.extend(new.as_bytes());
        copied = place + old.len();
    }
    content.extend(&file[copied..]);
    Ok(Replaced { changes: changes(&content, &starts, new.len()), count: places.len(), content })
}

fn changes(content: &[u8], starts: &[usize], length: usize) -> Vec<Change> {
    let (mut changes, mut room, mut shown_until) = (Vec::new(), ROOM, None);
    for &start in starts {
        if changes.len() == MOST_SHOWN || room == 0 {
            break;
        }
        if shown_until.is_some_and(|until| start + length <= until) {
            continue;
        }
        let last = (start + length).saturating_sub(1).max(start);
        let before = content[..start].iter().rev().take(CONTEXT_BYTES).take_while(|byte| **byte != b'\n').count();
        let after = content[last..].iter().take(CONTEXT_BYTES).take_while(|byte| **byte != b'\n').count();
        let whole = &content[start - before..last + after];
        let shown = fit::start_within(whole, room);
        room = if shown.len() < whole.len() { 0 } else { room - fit::json_bytes(shown) };
        shown_until = Some(last + after);
        let text = String::from_utf8_lossy(shown).trim_end_matches('\r').to_owned();
        changes.push(Change { line: line_at(content, start), text });
    }
    changes
}

pub fn line_at(file: &[u8], place: usize) -> usize {
    1 + memchr_iter(b'\n', &file[..place]).count()
}

fn several(file: &[u8], places: &[usize]) -> Error {
    let lines: Vec<_> = places.iter().take(MOST_SHOWN).map(|place| line_at(file, *place).to_string()).collect();
    Code::SeveralMatches.with(format!(
        "old_text occurs {} times, at lines {}{}, so nothing was changed. Add some of the text around it, or set replace_all.",
        places.len(),
        lines.join(", "),
        if places.len() > MOST_SHOWN { " and further on" } else { "" }
    ))
}

/// Names the line that is most like the first line of `old` which the file lacks.
fn no_match(file: &[u8], old: &str) -> Error {
    let without_cr = |text: &[u8]| text.iter().copied().filter(|byte| *byte != b'\r').collect::<Vec<_>>();
    if old.contains('\n') && memmem::find(&without_cr(file), &without_cr(old.as_bytes())).is_some() {
        return Code::NoMatch.with(
            "old_text differs from the file only in its line ends, CRLF or LF, so nothing was changed. Spell them as read_file shows.",
        );
    }
    let mut wanted = old.lines().filter(|line| !line.trim().is_empty()).take(50);
    let first = wanted.clone().next().unwrap_or(old);
    let wanted = wanted.find(|line| memmem::find(file, line.as_bytes()).is_none()).unwrap_or(first);
    // By the share of pairs of bytes that they have in common, which takes one pass over the file.
    let pair = |two: &[u8]| usize::from(two[0].to_ascii_lowercase()) << 8 | usize::from(two[1].to_ascii_lowercase());
    let (wanted, mut last_seen_in) = (wanted.trim().as_bytes(), vec![None; 1 << 16]);
    wanted.windows(2).for_each(|two| last_seen_in[pair(two)] = Some(0));
    let scored = (1..).zip(lines(file)).map(|(number, line)| {
        let is_new = |two: &&[u8]| {
            last_seen_in[pair(two)].as_mut().is_some_and(|seen| std::mem::replace(seen, number) != number)
        };
        let common = line.trim_ascii().windows(2).filter(is_new).count();
        (1000 * common / (line.trim_ascii().len() + wanted.len() + 1), std::cmp::Reverse(number), line)
    });
    let nearest = scored.max().filter(|(score, ..)| *score > 0).map(|(_, std::cmp::Reverse(number), line)| {
        let line = format!("{:.300}", String::from_utf8_lossy(line).trim_end_matches('\n'));
        format!("The nearest is line {number}: {line:?}. White space must match too.")
    });
    let nearest = nearest.as_deref().unwrap_or("No line is like it.");
    Code::NoMatch.with(format!("old_text does not occur in the file, so nothing was changed. {nearest}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn complaint(file: &str, old: &str) -> String {
        replace(file.as_bytes(), old, "x", false).err().unwrap().to_string()
    }

    #[test]
    fn a_miss_names_the_nearest_line_and_a_double_names_both() {
        let file = "server {\n    listen 80;\n    server_name example.com;\n}\n";
        assert!(complaint(file, "server {\n\tlisten 8080;").contains(r#"line 2: "    listen 80;""#));
        assert!(complaint(file, "server").contains("2 times, at lines 1, 3,"));
        assert!(complaint("aaa", "aa").starts_with("several_matches"));
    }

    #[test]
    fn line_ends_follow_the_file_unless_the_caller_spells_them() {
        let edited = |old, new| replace(b"a\r\nb\r\n\xe9", old, new, true).unwrap().content;
        assert_eq!(edited("a\nb", "a\nc\nb"), b"a\r\nc\r\nb\r\n\xe9");
        assert_eq!(edited("\r\n", "\n"), b"a\nb\n\xe9");
    }

    #[test]
    fn each_changed_line_is_shown_once() {
        let changes = replace(b"one\nx and x\nthree\nx", "x", "yy", true).unwrap().changes;
        assert_eq!(changes, [Change { line: 2, text: "yy and yy".into() }, Change { line: 4, text: "yy".into() }]);
    }

    #[test]
    fn fuzz_edits() {
        crate::fuzz::with_bytes(&["one\nx and é x\nthree\nx", "a\r\nb\r\n", "x"], |file, [from, length, new, all]| {
            let old = String::from_utf8_lossy(file).chars().skip(from).take(1 + length % 4).collect::<String>();
            let new = ["", "é", "a\nb", "x"][new % 4];
            let Some(Ok(edited)) = (!old.is_empty()).then(|| replace(file, &old, new, all % 2 == 0)) else { return };
            if let Some(text) = str::from_utf8(file).ok().filter(|text| !text.contains('\r')) {
                assert_eq!(edited.content, text.replace(&old, new).as_bytes());
            }
        });
    }
}
