//! Cutting output to what a model's client passes on. Sizes are bytes of JSON, escapes counted.

/// A stream from some place on.
#[derive(Clone, Copy)]
pub struct Ends<'a> {
    pub start: &'a [u8],
    /// Its last part, if `start` does not reach that far.
    pub end: Option<&'a [u8]>,
}

/// A piece is shortened to whole lines if that costs no more than this.
const LONGEST_DROPPED_LINE: usize = 400;

/// What to show of each of two streams: a start, and an end unless the start is all of it.
pub fn streams(streams: [Ends<'_>; 2], room: usize, with_ends: bool) -> [(&[u8], &[u8]); 2] {
    let needs = streams.map(|stream| if stream.end.is_some() { room } else { json_bytes(stream.start) });
    let share = fair_share(&mut { needs }, room);
    [0, 1].map(|n| match streams[n] {
        Ends { start, end: None } if needs[n] <= share => (start, &[][..]),
        Ends { start, .. } if !with_ends => (start_within(start, share.min(room)), &[][..]),
        stream => both_ends(stream, share.min(needs[n])),
    })
}

/// The end gets more, since errors usually stand there.
pub fn both_ends(Ends { start, end }: Ends<'_>, room: usize) -> (&[u8], &[u8]) {
    let first = start_within(start, room * 2 / 5);
    (first, end_within(end.unwrap_or(&start[first.len()..]), room - json_bytes(first)))
}

/// The most that any one may have, so that short ones stay whole and all fit.
pub fn fair_share(needs: &mut [usize], mut room: usize) -> usize {
    needs.sort_unstable();
    for (place, need) in needs.iter().enumerate() {
        let share = room / (needs.len() - place);
        if *need > share {
            return share;
        }
        room -= need;
    }
    usize::MAX
}

/// Bytes that are not UTF-8 count as the U+FFFD that will stand for them.
pub fn json_bytes(text: &[u8]) -> usize {
    let of_chunk = |chunk: std::str::Utf8Chunk| {
        chunk.valid().bytes().map(escaped_length).sum::<usize>() + if chunk.invalid().is_empty() { 0 } else { 3 }
    };
    text.utf8_chunks().map(of_chunk).sum()
}

fn escaped_length(byte: u8) -> usize {
    match byte {
        b'"' | b'\\' | b'\n' | b'\r' | b'\t' | 8 | 12 => 2,
        0..0x20 => 6,
        _ => 1,
    }
}

pub fn start_within(text: &[u8], room: usize) -> &[u8] {
    let fitting = &text[..longest(text.len(), room, |length| &text[..length])];
    if fitting.len() == text.len() {
        return text;
    }
    let near = fitting.len().saturating_sub(LONGEST_DROPPED_LINE.min(fitting.len() / 2));
    let length = match memchr::memrchr(b'\n', &fitting[near..]) {
        Some(line_end) => near + line_end + 1,
        None => (near..=fitting.len()).rev().take(4).find(|at| !continues(text[*at])).unwrap_or(fitting.len()),
    };
    &text[..length]
}

pub fn end_within(text: &[u8], room: usize) -> &[u8] {
    let fitting = &text[text.len() - longest(text.len(), room, |length| &text[text.len() - length..])..];
    if fitting.len() == text.len() {
        return text;
    }
    let skipped = match memchr::memchr(b'\n', &fitting[..LONGEST_DROPPED_LINE.min(fitting.len() / 2)]) {
        Some(line_end) => line_end + 1,
        None => fitting.iter().take(3).take_while(|byte| continues(**byte)).count(),
    };
    &fitting[skipped..]
}

/// A length at which the piece fits, and within a few bytes of the longest.
fn longest<'a>(most: usize, room: usize, piece: impl Fn(usize) -> &'a [u8]) -> usize {
    // No byte takes less than one byte of JSON, and in most text few take more.
    let (mut fits, mut too_long) = (0, most.min(room));
    let excess = json_bytes(piece(too_long)).saturating_sub(room);
    if excess == 0 {
        return too_long;
    }
    let mut length = too_long.saturating_sub(excess).max(too_long / 2);
    while too_long - fits > 1 + fits / 32 {
        *if json_bytes(piece(length)) <= room { &mut fits } else { &mut too_long } = length;
        length = fits.midpoint(too_long);
    }
    fits
}

fn continues(byte: u8) -> bool {
    byte & 0xc0 == 0x80
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), cases: 1000, ..ProptestConfig::default() })]

        #[test]
        fn both_streams_fit_as_json_and_no_character_is_split_or_shown_twice(
            texts in [
                "([a-z ]{0,30}|[\n\"\\\\\t\0\x1b]{1,3}|[Ж€😀]{1,9}){0,60}",
                "([a-z ]{0,30}|[\n\0]{1,3}|[Ж€😀]{1,9}){0,60}",
            ],
            room in 100..1500usize,
        ) {
            let json = |bytes: &[u8]| serde_json::to_string(str::from_utf8(bytes).unwrap()).unwrap().len() - 2;
            let whole = [0, 1].map(|n| texts[n].as_bytes());

            let shown = streams(whole.map(|start| Ends { start, end: None }), room, true);

            let used: usize = shown.iter().map(|(start, end)| json(start) + json(end)).sum();
            let all_fits = json(whole[0]) + json(whole[1]) <= room;
            prop_assert!(used <= room && (all_fits || used > room / 3), "{used} of {room}");
            for (whole, (start, end)) in whole.iter().zip(shown) {
                prop_assert!(whole.starts_with(start) && whole.ends_with(end) && start.len() + end.len() <= whole.len());
                prop_assert_eq!(start == *whole, end.is_empty());
                prop_assert!(start == *whole || !all_fits);
            }
        }
    }
}
