//! One look at a background job: the script for it, and the reading of its output.

use std::time::Duration;

use longarm_executor::fit::{self, Ends};
use longarm_executor::protocol::{Captured, End, Reading, Reply, View};
use longarm_executor::text_of;
use secrecy::ExposeSecret;
use uuid::Uuid;

use crate::error::Result;
use crate::script::{Script, bytes_of_chars, header, leftover_of_character, number, unfinished_character, unreadable};

pub enum Trace {
    Found(Box<Reply>),
    Missing,
    /// It has not started, and now cannot.
    Forbidden,
}

pub struct Glance {
    view: View,
    reading: Reading,
    /// Stands between the parts of the output, and so must be something that the job cannot have written.
    divider: String,
}

impl Glance {
    pub fn new(view: View, reading: Reading) -> Self {
        Self { view, reading, divider: Uuid::new_v4().to_string() }
    }

    fn page_bytes(&self) -> usize {
        self.view.room.unwrap_or(self.view.most_chars * char::MAX_LEN_UTF8)
    }

    fn tail_chars(&self) -> usize {
        self.view.most_chars.div_ceil(16)
    }

    fn tail_bytes(&self) -> usize {
        self.view.room.unwrap_or(self.tail_chars() * char::MAX_LEN_UTF8)
    }

    pub fn script(&self, script: Script) -> Script {
        let view = &self.view;
        script
            .set("out_from", view.from[0])
            .set("err_from", view.from[1])
            .set("page", self.page_bytes())
            .set("tail", self.tail_bytes())
            .set("chars", view.room.unwrap_or(view.most_chars))
            .set("from_end", view.from_end)
            .set("centiseconds", view.wait.as_millis() / 10)
            .set_some("text", view.wait_for.as_ref().map(ExposeSecret::expose_secret))
            .set("plain", self.reading == Reading::Plain)
            .set("divider", &self.divider)
            .then(include_str!("look.sh"))
            .within(view.wait + Duration::from_secs(30))
            .printing_up_to(2 * (self.page_bytes() + self.tail_bytes()) + 2000)
    }

    pub fn read(&self, output: &[u8]) -> Result<Trace> {
        let (words, rest) = header(output)?;
        let [state, code, centiseconds, matched, whole, process @ ..] = &words[..] else {
            return match words[..] {
                ["missing"] => Ok(Trace::Missing),
                ["forbidden"] => Ok(Trace::Forbidden),
                _ => Err(unreadable()),
            };
        };
        let end = match (*state == "alive", code.parse()) {
            (true, Ok(code)) => End::ChildHoldsOutput(code),
            (true, Err(_)) => End::TimedOut,
            (false, Ok(code)) => End::Exited(code),
            (false, Err(_)) => End::Lost,
        };
        let mut start = 0;
        let parts = memchr::memmem::find_iter(rest, &self.divider)
            .map(|at| &rest[std::mem::replace(&mut start, at + self.divider.len())..at]);
        let [out, out_tail, err, err_tail] = parts.collect::<Vec<_>>()[..] else { return Err(unreadable()) };
        let pages =
            [self.page(self.view.from[0], out, out_tail, end)?, self.page(self.view.from[1], err, err_tail, end)?];
        let [stdout, mut stderr] = match self.view.room {
            Some(room) => self.within(pages, room),
            None => pages.map(|page| self.by_chars(page)),
        };
        if *whole != "true" && stderr.omitted_chars == 0 && self.view.most_chars > 0 {
            stderr.head += "\n[some output was dropped, because the server's disk was full]";
        }
        Ok(Trace::Found(Box::new(Reply {
            stdout,
            stderr,
            process: process.join(" ").parse().ok(),
            matched: *matched == "true",
            ..Reply::without_output(end, Duration::from_millis(10 * number(centiseconds)?.min(u32::MAX.into())))
        })))
    }

    fn page<'a>(&self, asked: u64, part: &'a [u8], tail: &'a [u8], end: End) -> Result<Page<'a>> {
        let (words, mut bytes) = header(part)?;
        let [start, total, skipped] = words[..] else { return Err(unreadable()) };
        let (start, total, skipped) = (number(start)?, number(total)?, number(skipped)?);
        if !self.view.from_end && self.view.room.is_none() {
            bytes = &bytes[..bytes_of_chars(bytes, self.view.most_chars)];
        }
        let mut next = start + bytes.len() as u64;
        let is_cut = next < total;
        if start > asked && (self.view.from_end || skipped > 0) {
            bytes = &bytes[leftover_of_character(bytes)..];
        }
        if is_cut || end.is_running() {
            let held_back = unfinished_character(bytes).max(if self.reading == Reading::Plain {
                unfinished_escape(bytes)
            } else {
                0
            });
            (bytes, next) = (&bytes[..bytes.len() - held_back], next - held_back as u64);
        }
        let tail = &tail[leftover_of_character(tail)..];
        Ok(Page { skipped, bytes, next, total: if is_cut { total } else { next }, tail })
    }

    fn by_chars(&self, page: Page) -> Captured {
        let last = |bytes, chars| {
            let text = text_of(bytes, self.reading);
            text.chars().skip(text.chars().count().saturating_sub(chars)).collect::<String>()
        };
        page.with(last(page.bytes, self.view.most_chars), last(page.tail, self.tail_chars()))
    }

    fn within(&self, pages: [Page; 2], room: usize) -> [Captured; 2] {
        let has_grown = pages[0].total + pages[1].total > self.view.ends_seen_at;
        let ends = pages.map(|page| Ends { start: page.bytes, end: (page.next < page.total).then_some(page.tail) });
        let shown = fit::streams(ends, room, has_grown);
        [0, 1].map(|n| {
            let (page, (start, end)) = (pages[n], shown[n]);
            let next = page.next - (page.bytes.len() - start.len()) as u64;
            Page { next, ..page }.with(text_of(start, self.reading), text_of(end, self.reading))
        })
    }
}

/// How many bytes at the end begin a colour code or the like. Never all of them, or paging would not get on.
fn unfinished_escape(bytes: &[u8]) -> usize {
    let Some(at) = memchr::memrchr(0x1b, bytes).filter(|at| *at > 0) else { return 0 };
    match &bytes[at + 1..] {
        [] => 1,
        [b'[', numbers @ ..] if numbers.iter().all(|byte| matches!(byte, b'0'..=b'?')) => bytes.len() - at,
        _ => 0,
    }
}

/// What was fetched of one stream. On the server, places and counts are in bytes.
#[derive(Clone, Copy)]
struct Page<'a> {
    skipped: u64,
    bytes: &'a [u8],
    /// The place after `bytes`.
    next: u64,
    total: u64,
    tail: &'a [u8],
}

impl Page<'_> {
    fn with(self, head: String, tail: String) -> Captured {
        Captured {
            skipped_chars: self.skipped,
            head,
            total_chars: self.total,
            omitted_chars: self.total - self.next,
            tail,
        }
    }
}

#[test]
fn fuzz_looks() {
    let samples = [
        "alive - 30 false true 1 1 2 ab 3 4\n0 9 0\né😀abc|abc|0 0 0\n||",
        "gone 3 1 true false\n4 90 2\n\u{20ac}x|y|0 1 0\ne||",
        "missing\n",
    ];
    crate::fuzz::with_bytes(&samples, |output, [from, most_chars, from_end, room]| {
        let view = View {
            from: [from as u64, 0],
            most_chars,
            from_end: from_end % 2 == 0,
            room: (room % 2 == 0).then_some(room),
            ..View::default()
        };
        if let Ok(Trace::Found(reply)) = (Glance { view, reading: Reading::Text, divider: "|".to_owned() }).read(output)
        {
            assert!(reply.stdout.omitted_chars <= reply.stdout.total_chars, "the next cursor is their difference");
        }
    });
}
