//! Decides whether a call runs its command, gets an earlier run's result, or is refused. It does no work itself: it names
//! the next step, and is told what came of it.
//!
//! ```text
//! ReadKey ─ Record ─ Claim ─ Send ─ Answer
//!    │        │                │
//!    └────────┴─ an earlier run ┴─ Inspect ─┬─ Await ───────┬─ Answer
//!                                           ├─ AskServer ───┤
//!                                           └─ Pass ────────┴─ start again
//! ```

use crate::fields::ExecutionId;

/// Each round deals with one earlier run, so this is reached only in a crowd of identical calls.
const MOST_ROUNDS: usize = 200;

#[derive(Clone, Copy, Debug)]
pub struct Rules {
    /// The caller says by an idempotency key what is a repeat.
    pub has_key: bool,
    /// The result counts as undelivered from the start, and not only after a hang-up.
    pub claims: bool,
    /// A job that runs the same command is waited for, and not a reason to refuse.
    pub joins_any_job: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    /// Find the run that holds the idempotency key.
    ReadKey,
    /// Authorize the call and commit its record, unless an earlier run stands in the way.
    Record,
    /// Take the key, and the token's right to run this command there, before any other call does.
    Claim,
    Send,
    /// Find out how an earlier run stands.
    Inspect(ExecutionId),
    /// Wait for it as its own call would have, and read its output.
    Await(ExecutionId),
    /// Ask the server whether a lost run's process is still there.
    AskServer(ExecutionId),
    /// Note that it is no reason not to run.
    Pass(ExecutionId),
    Answer(Answer),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Answer {
    /// What came of this call's own run. With every other answer, this call ran nothing.
    Sent,
    /// The earlier run's result.
    Replay(ExecutionId),
    AlreadyRunning(ExecutionId),
    /// Longarm has lost the earlier run, but its server says that it goes on.
    RunningUnwatched(ExecutionId),
    /// The earlier run may have run, and how it ended will never be known.
    Lost(ExecutionId),
    /// The earlier run is this call's answer, and cannot be read at the moment.
    Unreadable(ExecutionId),
    /// Whether the earlier run still goes on cannot be found out at the moment.
    CannotTell,
    TooCrowded,
}

#[derive(Clone, Copy, Debug)]
pub enum Event {
    KeyHeldBy(Option<ExecutionId>),
    /// The step did what it set out to.
    Done,
    /// This run of the same request stands in the way. Any record of this call's is closed as not run.
    Earlier(ExecutionId),
    /// Another call made the claim first. This call's record is closed as not run.
    Outrun,
    Found(Earlier),
    Process(Process),
}

#[derive(Clone, Copy, Debug)]
pub struct Earlier {
    pub fate: Fate,
    /// Its own call is no longer waiting for it, or may not be.
    pub is_job: bool,
    /// This token started it, has had no result, and may still resend the call.
    pub is_owed: bool,
    /// A caller knows that its outcome is unknown.
    pub loss_reported: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    /// Proven, and it never will.
    NeverRan,
    /// Its executor is still logging in, so it may yet fail to.
    Starting,
    Running,
    Ended,
    /// Nothing in Longarm follows it any more.
    Lost,
    Unreadable,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Process {
    Alive,
    /// Or it was never known.
    Gone,
    Unreachable,
}

pub struct Machine {
    rules: Rules,
    step: Step,
    rounds: usize,
    key_holder: Option<ExecutionId>,
    /// It has met a run that owed this token its result. If that never ran, several resends may be about to run in its place.
    is_resend: bool,
    /// A holder of the key that never ran, and so gives the key up.
    free_key: Option<ExecutionId>,
    /// To be inspected once the key has been read again, since a call with this very key may have started it.
    in_the_way: Option<ExecutionId>,
    /// Set by `Inspect`: whether the run is this call's answer, and whether a caller knows of its loss.
    is_awaited: bool,
    loss_reported: bool,
    passed: Vec<ExecutionId>,
}

impl Machine {
    pub fn new(rules: Rules) -> Self {
        Self {
            rules,
            step: if rules.has_key { Step::ReadKey } else { Step::Record },
            rounds: 0,
            key_holder: None,
            is_resend: false,
            free_key: None,
            in_the_way: None,
            is_awaited: false,
            loss_reported: false,
            passed: Vec::new(),
        }
    }

    pub fn step(&self) -> Step {
        self.step
    }

    /// The earlier runs that no longer stand in the way.
    pub fn passed(&self) -> &[ExecutionId] {
        &self.passed
    }

    /// Whether its own run counts as undelivered from the start.
    pub fn claims(&self) -> bool {
        self.rules.claims || self.is_resend && !self.rules.has_key
    }

    /// The run from which the key may be taken.
    pub fn free_key(&self) -> Option<ExecutionId> {
        self.free_key
    }

    pub fn advance(&mut self, event: Event) {
        self.step = match (self.step, event) {
            (Step::ReadKey, Event::KeyHeldBy(holder)) => {
                self.key_holder = holder;
                let holder = holder.filter(|_| holder != self.free_key);
                holder.or_else(|| self.in_the_way.take()).map_or(Step::Record, Step::Inspect)
            }
            (Step::Record, Event::Done) if self.rules.has_key || self.claims() => Step::Claim,
            (Step::Record | Step::Claim, Event::Done) => Step::Send,
            (Step::Send, Event::Done) => Step::Answer(Answer::Sent),
            (Step::Record | Step::Send, Event::Earlier(run)) => {
                self.in_the_way = Some(run);
                self.next_round()
            }
            (Step::Claim, Event::Outrun) => self.next_round(),
            (Step::Inspect(run), Event::Found(earlier)) => self.after_inspecting(run, earlier),
            (Step::Await(run), Event::Found(earlier)) => match earlier.fate {
                Fate::Running | Fate::Ended => Step::Answer(Answer::Replay(run)),
                fate => self.without_result(run, fate),
            },
            (Step::AskServer(run), Event::Process(process)) => self.after_asking(run, process),
            (Step::Pass(run), Event::Done) => {
                self.passed.push(run);
                self.next_round()
            }
            (step, event) => unreachable!("{event:?} cannot come of {step:?}"),
        };
    }

    fn next_round(&mut self) -> Step {
        self.rounds += 1;
        match self.rules.has_key {
            _ if self.rounds > MOST_ROUNDS => Step::Answer(Answer::TooCrowded),
            true => Step::ReadKey,
            false => self.in_the_way.take().map_or(Step::Record, Step::Inspect),
        }
    }

    fn after_inspecting(&mut self, run: ExecutionId, earlier: Earlier) -> Step {
        let is_ours = if self.rules.has_key { self.key_holder == Some(run) } else { earlier.is_owed };
        self.is_awaited = is_ours || self.rules.joins_any_job && earlier.is_job && earlier.fate == Fate::Running;
        self.loss_reported = earlier.loss_reported;
        self.is_resend |= earlier.is_owed;
        match earlier.fate {
            Fate::Running | Fate::Ended if self.is_awaited => Step::Await(run),
            Fate::Running if earlier.is_job => Step::Answer(Answer::AlreadyRunning(run)),
            // Identical calls whose callers all wait for them each run.
            Fate::Starting if !earlier.is_job && !self.is_awaited => Step::Pass(run),
            Fate::Running | Fate::Ended => Step::Pass(run),
            fate => self.without_result(run, fate),
        }
    }

    fn without_result(&mut self, run: ExecutionId, fate: Fate) -> Step {
        match fate {
            Fate::NeverRan => {
                self.free_key = self.key_holder.filter(|holder| *holder == run).or(self.free_key);
                Step::Pass(run)
            }
            Fate::Starting => Step::Inspect(run),
            Fate::Lost => Step::AskServer(run),
            _ if self.is_awaited => Step::Answer(Answer::Unreadable(run)),
            _ => Step::Answer(Answer::CannotTell),
        }
    }

    fn after_asking(&self, run: ExecutionId, process: Process) -> Step {
        match process {
            Process::Alive => Step::Answer(Answer::RunningUnwatched(run)),
            // Never a silent second run: somebody must have heard of the loss first.
            _ if self.is_awaited || !self.loss_reported => Step::Answer(Answer::Lost(run)),
            Process::Unreachable => Step::Answer(Answer::CannotTell),
            Process::Gone => Step::Pass(run),
        }
    }
}
