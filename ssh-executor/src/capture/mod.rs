//! Turns one stream of bytes, in whatever pieces it arrives, into capped text.

mod capped;
mod plain;

use std::borrow::Cow;

use self::capped::Capped;
use self::plain::Plain;
use crate::fit::{self, Ends};
use crate::protocol::{Captured, Reading};

const DECODED_AT_ONCE: usize = 33 << 10;

pub struct Capture {
    /// `None` under `Reading::Bytes`, and after the end.
    decoder: Option<encoding_rs::Decoder>,
    plain: Option<Box<Plain>>,
    pub text: Capped,
}

/// For output that has been kept on a server.
pub fn text_of(bytes: &[u8], reading: Reading) -> String {
    let mut capture = Capture::new(bytes.len(), reading);
    capture.push(bytes);
    capture.end();
    capture.so_far().head
}

/// Two streams from those places on, cut to their starts and ends so that together they fit `room` bytes of JSON.
pub fn read_within(streams: [&Cow<'_, Capped>; 2], from: [u64; 2], room: usize, with_ends: bool) -> [Captured; 2] {
    let read = [0, 1].map(|n| {
        let start = streams[n].read(from[n], room);
        let end = (start.omitted_chars > 0).then(|| streams[n].read_last(from[n], room).head);
        (start, end)
    });
    let ends = read
        .each_ref()
        .map(|(start, end)| Ends { start: start.head.as_bytes(), end: end.as_deref().map(str::as_bytes) });
    let lengths = fit::streams(ends, room, with_ends).map(|(start, end)| (start.len(), end.len()));
    let [stdout, stderr] = read;
    [(stdout, lengths[0]), (stderr, lengths[1])].map(|((mut read, end), (start_bytes, end_bytes))| {
        let end = end.as_deref().unwrap_or(&read.head);
        read.tail = end[end.len() - end_bytes..].to_owned();
        read.omitted_chars += read.head.split_off(start_bytes).chars().count() as u64;
        read
    })
}

impl Capture {
    pub fn new(cap: usize, reading: Reading) -> Self {
        Self {
            decoder: (reading != Reading::Bytes).then(|| encoding_rs::UTF_8.new_decoder_without_bom_handling()),
            plain: (reading == Reading::Plain).then(|| Box::new(Plain::new(cap))),
            text: Capped::new(cap),
        }
    }

    /// From now on keeps this much of what is past the cap, also within one long line.
    pub fn keep(&mut self, bytes: usize) {
        self.text.keep(bytes);
        self.plain.iter_mut().for_each(|plain| plain.line.keep(bytes));
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.decode(bytes, false);
    }

    /// Only now does a character that is cut short count as broken.
    pub fn end(&mut self) {
        self.decode(&[], true);
        self.decoder = None;
        if let Some(plain) = self.plain.take() {
            self.text.append(&plain.line);
        }
    }

    /// With the line that may still be redrawn.
    pub fn visible(&self) -> Cow<'_, Capped> {
        let mut text = Cow::Borrowed(&self.text);
        if let Some(plain) = self.plain.as_ref().filter(|plain| plain.line.total_chars() > 0) {
            text.to_mut().append(&plain.line);
        }
        text
    }

    /// Leaves that line out of the counts, so that reading on from them gives it again.
    pub fn counted(&self, read: Captured) -> Captured {
        let unfinished = read.total_chars - self.text.total_chars();
        Captured {
            total_chars: self.text.total_chars(),
            omitted_chars: read.omitted_chars.saturating_sub(unfinished),
            ..read
        }
    }

    pub fn so_far(&self) -> Captured {
        Captured { total_chars: self.text.total_chars(), ..self.visible().read(0, self.text.cap) }
    }

    fn decode(&mut self, mut bytes: &[u8], last: bool) {
        let Some(decoder) = &mut self.decoder else { return self.text.push(&encoding_rs::mem::decode_latin1(bytes)) };
        // One size for every packet of a flood, which keeps the allocator from hoarding a page for each size.
        let mut text = String::with_capacity(DECODED_AT_ONCE.min(3 * bytes.len() + 16));
        loop {
            let (result, read, _) = decoder.decode_to_string(bytes, &mut text, last);
            match &mut self.plain {
                Some(plain) => plain.push(&text, &mut self.text),
                None => self.text.push(&text),
            }
            if result == encoding_rs::CoderResult::InputEmpty {
                return;
            }
            bytes = &bytes[read..];
            text.clear();
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;

    type Parts = (String, u64, u64, String);

    fn captured(bytes: &[u8], packet: usize, cap: usize, plain_text: bool) -> Parts {
        let mut capture = Capture::new(cap, if plain_text { Reading::Plain } else { Reading::Text });
        bytes.chunks(packet).for_each(|packet| capture.push(packet));
        capture.end();
        let Captured { head, total_chars, omitted_chars, tail, .. } = capture.so_far();
        (head, total_chars, omitted_chars, tail)
    }

    fn expected(text: &str, cap: usize) -> Parts {
        let all: Vec<char> = text.chars().collect();
        let omitted = all.len().saturating_sub(cap);
        let tail = if omitted == 0 { &[] } else { &all[all.len() - cap.div_ceil(16)..] };
        (all.iter().take(cap).collect(), all.len() as u64, omitted as u64, tail.iter().collect())
    }

    #[test]
    fn an_unended_escape_sequence_hides_no_later_line() {
        for opening in [']', 'P', 'X', '^', '_', '['] {
            assert_eq!(captured(format!("a\x1b{opening}1\nERROR\n").as_bytes(), 3, 100, true).0, "a\nERROR\n");
        }
    }

    #[test]
    fn one_long_plain_line_can_be_paged() {
        let mut capture = Capture::new(100, Reading::Plain);
        capture.keep(10_000);
        capture.push(&[&[b'x'; 5000][..], b"\n"].concat());
        assert_eq!(capture.text.read(100, usize::MAX).head.len(), 4901);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), cases: 1000, ..ProptestConfig::default() })]

        #[test]
        fn packets_never_change_the_result(
            pieces in prop::collection::vec(
                prop_oneof![any::<u8>().prop_map(|byte| vec![byte]), "[aЖ€😀\u{feff}]{1,9}".prop_map(String::into_bytes)],
                0..80,
            ),
            packet in 1..200usize,
            cap in 1..150usize,
        ) {
            let bytes = pieces.concat();
            prop_assert_eq!(captured(&bytes, packet, cap, false), expected(&String::from_utf8_lossy(&bytes), cap));
        }

        #[test]
        fn whole_lines_read_as_they_do_byte_by_byte(text in "([a-c\t\n]{0,20}|[\r\x1b\x07\x7f\u{85}\u{a3}é\\[\\]P;m]){0,12}", cap in 1..200usize) {
            prop_assert_eq!(captured(text.as_bytes(), 1000, cap, true), captured(text.as_bytes(), 1, cap, true));
        }

        #[test]
        fn plain_text_is_applied_before_the_cap(
            pieces in prop::collection::vec(
                select(vec!["a", "Ж😀", "a long stretch of text", "\t", "\r", "\n", "\x1b[1;31m", "\x1b]0;title\x07"]),
                0..60,
            ),
            packet in 1..100usize,
            cap in 1..100usize,
        ) {
            let visible: String = pieces.iter().copied().filter(|piece| !piece.starts_with('\x1b')).collect();
            let lines: Vec<_> =
                visible.split('\n').map(|line| line.rsplit('\r').find(|state| !state.is_empty()).unwrap_or("")).collect();
            prop_assert_eq!(captured(pieces.concat().as_bytes(), packet, cap, true), expected(&lines.join("\n"), cap));
        }
    }
}
