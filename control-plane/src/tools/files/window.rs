//! Choosing what to return from the bytes that were fetched of a file.

use std::ops::Range;

use longarm_executor::fit;
use schemars::JsonSchema;
use serde::Serialize;

use super::encoding::{Charset, Decoded, encode, is_utf_16, marked_utf_16};
use super::{Encoding, sha256};
use crate::script::{bytes_of_chars, leftover_of_character, unfinished_character};
use crate::tools::output::notes;

const PARTIAL: &str = "This is only part of the file: writing it back would drop the rest. Change it with edit_file.";
const LOSSY: &str = "Some bytes are not valid in this encoding, and show as U+FFFD: writing this back would change them. \
    Set encoding to the file's own, or to base64.";

pub struct Window<'a> {
    pub bytes: &'a [u8],
    pub start: u64,
    pub size: u64,
}

#[derive(Clone, Copy, Default)]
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
    /// A model can do nothing with base64, so a few stray bytes are no reason for it.
    pub prefers_text: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct Part {
    /// The content is not the whole file.
    partial: bool,
    /// The content does not give the file's bytes back.
    #[serde(skip_serializing_if = "Option::is_none")]
    lossy: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
    encoding: Encoding,
    /// Of the whole file, in bytes.
    size: u64,
    /// Null if the content is partial or lossy.
    sha256: Option<String>,
    offset: u64,
    /// Where to go on; null at the end.
    next_offset: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_line: Option<u64>,
    content: String,
}

struct Choice {
    /// In the window.
    range: Range<usize>,
    content: String,
    encoding: Encoding,
    all_lines_fit: bool,
}

impl Window<'_> {
    pub fn select(self, wanted: &Selection) -> Part {
        let foreign = wanted.encoding.and_then(Encoding::foreign);
        let Choice { range, content, encoding, all_lines_fit } =
            foreign.map_or_else(|| self.choose(wanted), |charset| self.choose_in(charset, wanted));
        let (offset, taken) = (self.start + range.start as u64, &self.bytes[range]);
        let partial = taken.len() as u64 != self.size;
        let lossy = match encoding {
            Encoding::Text(charset) if foreign.is_some() => encode(&content, charset).ok().as_deref() != Some(taken),
            Encoding::Text(_) => content.as_bytes() != taken,
            Encoding::Base64 => false,
        };
        let not_text = (wanted.encoding.is_none() && encoding == Encoding::Base64).then(|| {
            match marked_utf_16(self.bytes).filter(|_| self.start == 0) {
                Some(charset) => format!("This is UTF-16. To read it as text, set encoding to {}.", charset.name()),
                None => "This is not UTF-8 text. If it is text, set encoding to the file's own.".to_owned(),
            }
        });
        let note = notes([
            partial.then_some(if taken.is_empty() { "The file ends before that place." } else { PARTIAL }),
            lossy.then_some(LOSSY),
            not_text.as_deref(),
            (!all_lines_fit).then_some("Only the end of those lines fits in max_chars."),
        ]);
        let next_offset = Some(offset + taken.len() as u64).filter(|next| *next < self.size);
        let counts_lines = next_offset.is_some() && taken.ends_with(b"\n") && !foreign.is_some_and(is_utf_16);
        let next_line = wanted.first_line.filter(|_| counts_lines).map(|first| first + lines(taken).count() as u64);
        // With a hash, the content could be written back as if it were the file.
        let sha256 = (!partial && !lossy).then(|| sha256(taken));
        let (lossy, size) = (lossy.then_some(true), self.size);
        Part { partial, lossy, note, encoding, size, sha256, offset, next_offset, next_line, content }
    }

    fn choose(&self, wanted: &Selection) -> Choice {
        let is_text = |bytes: &[u8]| if wanted.prefers_text { is_mostly_text(bytes) } else { is_text(bytes) };
        let (mut skipped, mut all_lines_fit) = (0, true);
        if let Some(count) = wanted.last_lines {
            let (length, all_fit) = last_lines(self.bytes, count, wanted.most_chars);
            let asked = &self.bytes[self.bytes.len() - length..];
            let length = wanted.room.map_or(length, |room| fit::end_within(asked, room).len());
            (skipped, all_lines_fit) = (self.bytes.len() - length, all_fit && length == asked.len());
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
        let encoding = wanted.encoding.unwrap_or(if is_text(text) { Encoding::UTF_8 } else { Encoding::Base64 });
        let (taken, content) = match encoding {
            Encoding::Text(_) => (text, String::from_utf8_lossy(text).into_owned()),
            Encoding::Base64 => {
                let taken = &asked[..asked.len().min((wanted.room.unwrap_or(wanted.most_chars) / 4).max(1) * 3)];
                (taken, data_encoding::BASE64.encode(taken))
            }
        };
        Choice { range: skipped..skipped + taken.len(), content, encoding, all_lines_fit }
    }

    /// Chooses in the decoded text, and finds that part again in the bytes.
    fn choose_in(&self, charset: Charset, wanted: &Selection) -> Choice {
        let skipped = match wanted.starts_anywhere && self.start > 0 {
            _ if is_utf_16(charset) => self.start as usize % 2,
            // Only after a line break is a character known to start.
            true if !charset.is_single_byte() => {
                memchr::memchr(b'\n', self.bytes).map_or(0, |at| at + 1) % self.bytes.len().max(1)
            }
            _ => 0,
        };
        let (skipped, is_last) = (skipped.min(self.bytes.len()), self.start + self.bytes.len() as u64 >= self.size);
        let decoded = Decoded::new(&self.bytes[skipped..], charset, is_last);
        let text = Window { bytes: decoded.text.as_bytes(), start: 0, size: decoded.text.len() as u64 };
        let chosen = text.choose(&Selection { most_bytes: None, ..*wanted });
        let start = decoded.reaching(chosen.range.start);
        let end = decoded
            .within(chosen.range.end.max(start.0), start.1.saturating_add(wanted.most_bytes.unwrap_or(usize::MAX)));
        // One character at least, or paging would not get on.
        let end = end.max(decoded.reaching(start.0 + 1));
        Choice { range: skipped + start.1..skipped + end.1, content: decoded.text[start.0..end.0].to_owned(), ..chosen }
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

fn is_mostly_text(bytes: &[u8]) -> bool {
    let invalid: usize = bytes.utf8_chunks().map(|chunk| chunk.invalid().len()).sum();
    let odd = invalid + memchr::memchr_iter(0, bytes).count();
    odd <= 1 + bytes.len() / 10 && 3 * odd <= bytes.len()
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
                let window = Window { bytes, start, size: file.len() as u64 };
                let part = window.select(&Selection { most_chars, most_bytes, ..Selection::default() });
                prop_assert!(part.content.chars().count() <= most_chars && part.next_offset != next);
                read.extend(match part.encoding {
                    Encoding::Text(_) => part.content.into_bytes(),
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
                let part = Window { bytes, start: start as u64, size: (start + bytes.len()) as u64 }.select(&wanted);
                let content = match part.encoding {
                    Encoding::Text(_) => part.content.into_bytes(),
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
