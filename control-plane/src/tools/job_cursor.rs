//! A reader's place in a job's output.

use longarm_executor::protocol::{Captured, Reply};

use crate::error::{Error, Result};

#[derive(Clone, Copy, Default)]
pub struct JobCursor {
    /// In stdout and in stderr.
    pub places: [u64; 2],
    /// As in `View`.
    pub ends_seen_at: u64,
}

impl JobCursor {
    /// After the starts that this reply shows. `saw_ends` if the reader has had the ends too.
    pub fn after_starts(reply: &Reply, saw_ends: bool) -> Self {
        let next = |stream: &Captured| stream.total_chars.saturating_sub(stream.omitted_chars);
        let ends_seen_at =
            if saw_ends && reply.is_cut() { reply.stdout.total_chars + reply.stderr.total_chars } else { 0 };
        Self { places: [next(&reply.stdout), next(&reply.stderr)], ends_seen_at }
    }

    pub fn at_end(reply: &Reply) -> Self {
        Self { places: [reply.stdout.total_chars, reply.stderr.total_chars], ends_seen_at: 0 }
    }

    pub fn parse(text: &str) -> Result<Self> {
        let numbers =
            text.trim().split(':').take(4).map(|number| number.parse().ok().filter(|number| *number < 1 << 51));
        match numbers.collect::<Option<Vec<u64>>>().as_deref() {
            Some(&[stdout, stderr]) => Ok(Self { places: [stdout, stderr], ends_seen_at: 0 }),
            Some(&[stdout, stderr, ends_seen_at]) => Ok(Self { places: [stdout, stderr], ends_seen_at }),
            _ if text.trim().is_empty() => Ok(Self::default()),
            _ => Err(Error::invalid("cursor: pass the one from this job's last result, unchanged")),
        }
    }
}

impl std::fmt::Display for JobCursor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.places[0], self.places[1])?;
        if self.ends_seen_at > 0 { write!(f, ":{}", self.ends_seen_at) } else { Ok(()) }
    }
}
