//! Choosing what to return from the bytes that were fetched of a file.

use longarm_executor::fit;
use schemars::JsonSchema;
use serde::Serialize;

use super::Encoding;
use crate::script::{bytes_of_chars, leftover_of_character, unfinished_character};

pub struct Window<'a> {
    pub bytes: &'a [u8],
    pub start: u64,
    pub size: u64,
    pub sha256: Option<String>,
}

#[derive(Default)]
pub struct Selection {
    pub last_lines: Option<usize>,
    /// The number of the window's first line, if that is known.
    pub first_line: Option<u64>,
    /// The start was counted from the end, so it may move on to a character's.
    pub starts_anywhere: bool,
    pub most_lines: Option<usize>,
    pub most_bytes: Option<usize>,
    pub most_chars: usize,
    /// In bytes of JSON.
    pub room: Option<usize>,
    pub encoding: Option<Encoding>,
}

#[derive(Serialize, JsonSchema)]
pub struct Part {
    encoding: Encoding,
    /// Of the whole file, in bytes.
    size: u64,
    /// Of the whole file; null above 16 MiB.
    sha256: Option<String>,
    offset: u64,
    /// Where to go on; null at the end.
    next_offset: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_line: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<&'static str>,
    content: String,
}

impl Window<'_> {
    pub fn select(self, wanted: &Selection) -> Part {
        let (mut skipped, mut note) = (0, None);
        if let Some(count) = wanted.last_lines {
            let (length, all_fit) = last_lines(self.bytes, count, wanted.most_chars);
            let asked = &self.bytes[self.bytes.len() - length..];
            let length = wanted.room.map_or(length, |room| fit::end_within(asked, room).len());
            let all_fit = all_fit && length == asked.len();
            (skipped, note) =
                (self.bytes.len() - length, (!all_fit).then_some("Only the end of those lines fits in max_chars."));
        }
        if wanted.starts_anywhere && wanted.encoding != Some(Encoding::Base64) && self.start + skipped as u64 > 0 {
            let leftover = leftover_of_character(&self.bytes[skipped..]);
            if wanted.encoding.is_some() || is_text(whole_characters(&self.bytes[skipped + leftover..])) {
                skipped += leftover;
            }
        }
        let (offset, rest) = (self.start + skipped as u64, &self.bytes[skipped..]);
        let by_lines = lines(rest).take(wanted.most_lines.unwrap_or(usize::MAX)).map(<[u8]>::len).sum::<usize>();
        let asked = &rest[..by_lines.min(wanted.most_bytes.unwrap_or(usize::MAX))];

        let mut text = &asked[..bytes_of_chars(asked, wanted.most_chars)];
        text = wanted.room.map_or(text, |room| fit::start_within(text, room));
        if text.len() < asked.len() {
            text = &text[..text.iter().rposition(|byte| *byte == b'\n').map_or(text.len(), |last| last + 1)];
        } else if offset + (text.len() as u64) < self.size && !whole_characters(text).is_empty() {
            text = whole_characters(text);
        }
        let encoding = wanted.encoding.unwrap_or(if is_text(text) { Encoding::Utf8 } else { Encoding::Base64 });
        let (taken, content) = match encoding {
            Encoding::Utf8 => (text, String::from_utf8_lossy(text).into_owned()),
            Encoding::Base64 => {
                let taken = &asked[..asked.len().min((wanted.room.unwrap_or(wanted.most_chars) / 4).max(1) * 3)];
                (taken, data_encoding::BASE64.encode(taken))
            }
        };
        if wanted.encoding.is_none() && encoding == Encoding::Base64 {
            note = Some("This part is not UTF-8 text. To read it as text anyway, set encoding to utf-8.");
        } else if taken.is_empty() && self.size > 0 {
            note = Some("The file ends before that place.");
        }
        let next_offset = Some(offset + taken.len() as u64).filter(|next| *next < self.size);
        let next_line = wanted.first_line.filter(|_| next_offset.is_some() && taken.ends_with(b"\n"));
        let next_line = next_line.map(|first| first + lines(taken).count() as u64);
        Part { content, encoding, size: self.size, sha256: self.sha256, offset, next_offset, next_line, note }
    }
}

pub fn lines(bytes: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    bytes.split_inclusive(|byte| *byte == b'\n')
}

/// The length of the last lines that fit, and whether all did. Of one line that is too long, its end is taken.
fn last_lines(bytes: &[u8], count: usize, most_chars: usize) -> (usize, bool) {
    let (mut length, mut chars) = (0, 0);
    for line in lines(bytes).rev().take(count) {
        chars += String::from_utf8_lossy(line).chars().count();
        if chars > most_chars {
            return (if length == 0 { most_chars } else { length }, false);
        }
        length += line.len();
    }
    (length, true)
}

fn whole_characters(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.len() - unfinished_character(bytes)]
}

fn is_text(bytes: &[u8]) -> bool {
    !bytes.contains(&0) && str::from_utf8(bytes).is_ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), cases: 1000, ..ProptestConfig::default() })]

        #[test]
        fn following_next_offset_gives_every_byte_once(
            pieces in prop::collection::vec(
                prop_oneof![1 => any::<u8>().prop_map(|byte| vec![byte]), 9 => "[aЖ€😀\r\n]{1,9}".prop_map(String::into_bytes)],
                0..40,
            ),
            most_chars in 4..40usize,
            most_bytes in prop::option::of(1..30usize),
        ) {
            let (file, mut read, mut next) = (pieces.concat(), Vec::new(), Some(0));
            while let Some(start) = next {
                let bytes = &file[start as usize..file.len().min(start as usize + 4 * most_chars + 8)];
                let window = Window { bytes, start, size: file.len() as u64, sha256: None };
                let part = window.select(&Selection { most_chars, most_bytes, ..Selection::default() });
                prop_assert!(part.content.chars().count() <= most_chars && part.next_offset != next);
                read.extend(match part.encoding {
                    Encoding::Utf8 => part.content.into_bytes(),
                    Encoding::Base64 => data_encoding::BASE64.decode(part.content.as_bytes()).unwrap(),
                });
                next = part.next_offset;
            }
            prop_assert_eq!(read, file);
        }
    }

    #[test]
    fn fuzz_windows() {
        crate::fuzz::with_bytes(
            &["one\ntwo é\n😀😀😀😀😀😀\n\nlast", "€€€€"],
            |bytes, [mode, count, chars, start]| {
                let wanted = Selection {
                    last_lines: (mode % 4 == 0).then_some(1 + count),
                    starts_anywhere: mode % 2 == 0,
                    most_lines: (mode % 3 == 0).then_some(1 + count),
                    most_bytes: (mode % 5 == 0).then_some(1 + count),
                    most_chars: 1 + chars,
                    encoding: [None, None, Some(Encoding::Base64)][start % 3],
                    ..Selection::default()
                };
                let part = Window { bytes, start: start as u64, size: (start + bytes.len()) as u64, sha256: None }
                    .select(&wanted);
                let content = match part.encoding {
                    Encoding::Utf8 => part.content.into_bytes(),
                    Encoding::Base64 => data_encoding::BASE64.decode(part.content.as_bytes()).unwrap(),
                };
                assert!(bytes[part.offset as usize - start..].starts_with(&content));
                assert!(
                    part.next_offset
                        .is_none_or(|next| next == part.offset + content.len() as u64 && next > part.offset),
                    "paging must get on"
                );
            },
        );
    }
}
