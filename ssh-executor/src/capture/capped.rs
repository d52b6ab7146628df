use crate::protocol::Captured;

/// The first `cap` characters of a text, its last few, and an exact count, in bounded memory.
#[derive(Clone)]
pub struct Capped {
    pub cap: usize,
    head: String,
    head_chars: usize,
    omitted_chars: u64,
    /// The end of the omitted text: all of it, or at least `kept_bytes`.
    recent: String,
    kept_bytes: usize,
}

impl Capped {
    pub fn new(cap: usize) -> Self {
        let mut capped =
            Self { cap, head: String::new(), head_chars: 0, omitted_chars: 0, recent: String::new(), kept_bytes: 0 };
        capped.keep(0);
        capped
    }

    /// From now on keeps this much of what is past the cap, and never less than the tail needs.
    pub fn keep(&mut self, bytes: usize) {
        self.kept_bytes = bytes.max(self.tail_chars() * char::MAX_LEN_UTF8);
        if self.recent.len() > self.kept_bytes {
            self.recent = self.recent.split_off(self.recent.floor_char_boundary(self.recent.len() - self.kept_bytes));
        }
    }

    /// For text that is complete, and will be held for a while.
    pub fn shrink(&mut self) {
        self.head.shrink_to_fit();
        self.recent.shrink_to_fit();
    }

    pub fn bytes_held(&self) -> usize {
        self.head.capacity() + self.recent.capacity()
    }

    pub fn total_chars(&self) -> u64 {
        self.head_chars as u64 + self.omitted_chars
    }

    fn tail_chars(&self) -> usize {
        self.cap.div_ceil(16)
    }

    pub fn push(&mut self, text: &str) {
        let chars = text.chars().count();
        let room = self.cap - self.head_chars;
        if chars <= room {
            self.head.push_str(text);
            self.head_chars += chars;
            return;
        }
        let (fits, rest) = split(text, room as u64);
        self.head.push_str(fits);
        self.head_chars = self.cap;
        self.omitted_chars += (chars - room) as u64;

        // Trimming by bytes spares a flood from walking its characters a second time.
        let keep = self.kept_bytes;
        if rest.len() >= keep {
            self.recent.clear();
        } else if self.recent.len() > 2 * keep {
            self.recent.drain(..self.recent.floor_char_boundary(self.recent.len() - keep));
        }
        self.recent.push_str(&rest[rest.floor_char_boundary(rest.len().saturating_sub(keep))..]);
    }

    /// As if everything that was pushed to `other`, which has the same cap, had been pushed here.
    pub fn append(&mut self, other: &Self) {
        self.push(&other.head);
        let gap = other.omitted_chars - other.recent.chars().count() as u64;
        if gap > 0 {
            self.omitted_chars += gap;
            self.recent.clear();
        }
        self.push(&other.recent);
    }

    pub fn clear(&mut self) {
        self.head.clear();
        self.recent.clear();
        (self.head_chars, self.omitted_chars) = (0, 0);
    }

    /// The place from which `recent` runs to the end.
    fn recent_from(&self) -> u64 {
        self.total_chars() - self.recent.chars().count() as u64
    }

    /// Up to `most` characters from that place on, with no gap inside.
    pub fn read(&self, from: u64, most: usize) -> Captured {
        let (total_chars, recent_from, head_chars) = (self.total_chars(), self.recent_from(), self.head_chars as u64);
        let from = from.min(total_chars);
        let (start, first, second) = match from < head_chars {
            true => (from, split(&self.head, from).1, if recent_from == head_chars { &*self.recent } else { "" }),
            false => (from.max(recent_from), split(&self.recent, from.saturating_sub(recent_from)).1, ""),
        };
        let mut head = split(first, most as u64).0.to_owned();
        head += split(second, (most - head.chars().count()) as u64).0;
        let omitted_chars = total_chars - start - head.chars().count() as u64;
        let mut tail = String::new();
        if omitted_chars > 0 {
            let last: Vec<char> = self.head.chars().chain(self.recent.chars()).rev().take(self.tail_chars()).collect();
            tail.extend(last.iter().rev());
        }
        Captured { skipped_chars: start - from, head, total_chars, omitted_chars, tail }
    }

    /// The last `most` characters, as far as they are held and lie after that place.
    pub fn read_last(&self, from: u64, most: usize) -> Captured {
        let from = from.max(self.total_chars().saturating_sub(most as u64));
        let is_whole = self.recent_from() == self.head_chars as u64;
        let start = if is_whole { from } else { from.max(self.recent_from()) };
        Captured { skipped_chars: start - from, ..self.read(start, most) }
    }

    pub fn contains(&self, from: u64, text: &str) -> bool {
        let first = self.read(from, usize::MAX);
        let after_gap = || self.read(first.total_chars - first.omitted_chars, usize::MAX);
        first.head.contains(text) || after_gap().head.contains(text)
    }
}

fn split(text: &str, chars: u64) -> (&str, &str) {
    let mut rest = text.chars();
    if chars > 0 {
        rest.nth(chars as usize - 1);
    }
    text.split_at(text.len() - rest.as_str().len())
}

#[test]
fn pages_give_all_that_is_held_and_count_the_rest_as_skipped() {
    let all: Vec<char> = ('Ѐ'..).take(200).collect();
    for (kept_bytes, page) in [(0, 3), (40, 7), (1000, 50)] {
        let mut capped = Capped::new(10);
        capped.keep(kept_bytes);
        all.chunks(6).for_each(|piece| capped.push(&piece.iter().collect::<String>()));
        let (mut place, mut skipped) = (0, 0);
        while place < all.len() {
            let read = capped.read(place as u64, page);
            let (start, end) = (place + read.skipped_chars as usize, all.len() - read.omitted_chars as usize);
            assert!(start < end && end - start <= page);
            assert_eq!(read.head, all[start..end].iter().collect::<String>());
            (place, skipped) = (end, skipped + read.skipped_chars);
        }
        assert_eq!(skipped == 0, kept_bytes == 1000);
        assert_eq!(capped.read_last(0, 2).head, all[198..].iter().collect::<String>());
        assert!(capped.contains(5, &all[199].to_string()) && !capped.contains(5, &all[4].to_string()));
    }
}
