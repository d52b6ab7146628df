//! Many servers' results, grouped as they arrive.

use std::collections::BTreeMap;

use longarm_executor::protocol::{Captured, End};

use crate::error::{Code, Result};
use crate::fields::{ExecutionId, ServerId};
use crate::jobs::{Begun, Delivery};

/// Past these, further results are grouped by their exit code alone, and further problems by their code.
const MOST_GROUPS: usize = 250;
const MOST_PROBLEMS: usize = 20;

#[derive(sqlx::FromRow)]
pub struct Member {
    pub id: ServerId,
    pub name: String,
    pub is_view_only: bool,
    pub requires_approval: bool,
}

/// The start of a stream, how much follows that, and its end.
pub type Stream = (String, u64, String);

/// An exit code and output, or no output where that is left out.
type Outcome = (i32, Option<[Stream; 2]>);

#[derive(Default)]
pub struct Tally {
    pub failures: usize,
    /// To how many servers the command was, or may have been, sent.
    pub sent: usize,
    pub delivery: Delivery,
    pub groups: BTreeMap<Outcome, Vec<(Member, ExecutionId)>>,
    /// One for each `List`, by reason.
    pub problems: [BTreeMap<String, Vec<Member>>; 3],
    pub still_running: Vec<(ServerId, ExecutionId)>,
    pub replayed: usize,
}

#[derive(Clone, Copy)]
enum List {
    Unreachable,
    Skipped,
    Unknown,
}

impl Tally {
    pub fn skip(&mut self, member: Member, reason: &str) {
        self.problems[List::Skipped as usize].entry(reason.to_owned()).or_default().push(member);
    }

    pub fn add(&mut self, member: Member, result: Result<Begun>) {
        self.failures += usize::from(!result.as_ref().is_ok_and(|begun| begun.seen.reply.end.exit_code() == Some(0)));
        let Begun { id, seen, replayed } = match result {
            Ok(begun) => begun,
            Err(error) => {
                let list = match error.code {
                    Code::SshConnectionFailed | Code::HostKeyChanged | Code::AddressNotAllowed => List::Unreachable,
                    Code::OutcomeUnknown | Code::AccessRevoked => List::Unknown,
                    _ => List::Skipped,
                };
                let may_have_run = matches!(list, List::Unknown);
                self.sent += usize::from(may_have_run);
                // Such a run may be an earlier call's, whose row must stay.
                let may_run_on = may_have_run || error.code == Code::AlreadyRunning;
                if may_run_on { &mut self.delivery.jobs } else { &mut self.delivery.ended }.extend(error.execution);
                let (problems, reason) = (&mut self.problems[list as usize], format!("{:.600}", error.to_string()));
                let has_room = problems.len() < MOST_PROBLEMS || problems.contains_key(&reason);
                return problems
                    .entry(if has_room { reason } else { error.code.to_string() })
                    .or_default()
                    .push(member);
            }
        };
        (self.sent, self.replayed) = (self.sent + 1, self.replayed + usize::from(replayed));
        let (end, reply) = (seen.reply.end, seen.reply);
        self.delivery.follows_earlier_call |= replayed;
        if end.is_running() { &mut self.delivery.jobs } else { &mut self.delivery.ended }.push(id);
        if end.is_running() {
            self.still_running.push((member.id, id));
        }
        if end == End::TimedOut {
            return;
        }
        let stream = |Captured { head, omitted_chars, tail, .. }| (head, omitted_chars, tail);
        let mut key =
            (end.exit_code().unwrap_or(-1), seen.has_output.then(|| [reply.stdout, reply.stderr].map(stream)));
        // A failure's words are worth more room than one more success's.
        let most = if key.0 == 0 { MOST_GROUPS * 4 / 5 } else { MOST_GROUPS };
        if self.groups.len() >= most && !self.groups.contains_key(&key) {
            key.1 = None;
        }
        self.groups.entry(key).or_default().push((member, id));
    }
}
