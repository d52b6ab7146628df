use crate::protocol::Captured;

/// The first `cap` characters of a text, its last few, and an exact count, in bounded memory.
pub struct Capped {
    cap: usize,
    head: String,
    head_chars: usize,
    omitted_chars: u64,
    /// The end of the omitted text: all of it, or at least a tail's worth.
    recent: String,
}

impl Capped {
    pub fn new(cap: usize) -> Self {
        Self { cap, head: String::new(), head_chars: 0, omitted_chars: 0, recent: String::new() }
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
        let (fits, rest) = text.split_at(text.char_indices().nth(room).map_or(text.len(), |(index, _)| index));
        self.head.push_str(fits);
        self.head_chars = self.cap;
        self.omitted_chars += (chars - room) as u64;

        // Trimming by bytes spares a flood from walking its characters a second time.
        let keep = self.tail_chars() * char::MAX_LEN_UTF8;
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
        self.omitted_chars += other.omitted_chars - other.recent.chars().count() as u64;
        self.push(&other.recent);
    }

    pub fn clear(&mut self) {
        self.head.clear();
        self.recent.clear();
        (self.head_chars, self.omitted_chars) = (0, 0);
    }

    pub fn finish(self) -> Captured {
        let mut tail = String::new();
        if self.omitted_chars > 0 {
            let last: Vec<char> = self.head.chars().chain(self.recent.chars()).rev().take(self.tail_chars()).collect();
            tail.extend(last.iter().rev());
        }
        Captured {
            total_chars: self.head_chars as u64 + self.omitted_chars,
            omitted_chars: self.omitted_chars,
            head: self.head,
            tail,
        }
    }
}
