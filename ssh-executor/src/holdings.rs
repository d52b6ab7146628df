//! The output of commands that are under way or have become jobs, in bounded memory.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use secrecy::ExposeSecret;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout_at};
use uuid::Uuid;

use crate::protocol::{
    Command, End, Failure, FailureKind, HELD_AFTER_END, JobId, Look, Order, PAGED_FOR, RESENT_WITHIN, Reply, View,
};
use crate::ssh::Output;
use crate::{Process, capture};

const MOST_BYTES_PER_ACCOUNT: usize = 16 << 20;
const MOST_BYTES: usize = 128 << 20;
const BYTES_OF_EMPTY_HOLDING: usize = 1024;

/// A client that gives up on a call may send it again at once, and so overtake the news that it gave up. A repeat of a
/// call that has waited for this long pauses for that news.
const GIVEN_UP_AFTER: Duration = Duration::from_millis(800);
const PAUSE_FOR_NEWS: Duration = Duration::from_millis(500);
/// Most commands end sooner, and their processes are never of use.
const PROCESS_TOLD_AFTER: Duration = Duration::from_millis(100);

/// The account, the server, and the command's digest.
type Likeness = (Uuid, Uuid, Vec<u8>);

#[derive(Default)]
pub struct Holdings(Mutex<Shelf>);

#[derive(Default)]
struct Shelf {
    held: HashMap<JobId, Arc<Holding>>,
    /// The runs whose callers have had no result yet.
    unanswered: HashMap<Likeness, Vec<Unanswered>>,
}

struct Unanswered {
    execution: Uuid,
    since: Instant,
    /// Its caller hung up or cancelled. If a replica died, nobody else knows that.
    undelivered: bool,
}

pub struct Holding {
    /// `None` for Longarm's own scripts.
    likeness: Option<Likeness>,
    state: Mutex<State>,
    changed: Notify,
}

pub struct State {
    pub output: Output,
    pub end: End,
    pub sent_at: Option<Instant>,
    /// Known once the shell has exited.
    pub duration: Option<Duration>,
    pub over_at: Option<Instant>,
    pub process: Option<Process>,
    pub cancelled: bool,
    held_for: Duration,
    process_is_told: bool,
}

/// A caller's wait. Dropping it without `answered` means that the caller has gone.
pub struct Waiting<'a> {
    holdings: &'a Holdings,
    pub holding: Arc<Holding>,
    /// `None` unless it is on the shelf.
    job: Option<JobId>,
    kept_for: Duration,
    is_paged: bool,
}

fn likeness(Order { assignment, command, .. }: &Order) -> Option<Likeness> {
    Some((assignment.account, assignment.target.server, command.job.as_ref()?.digest.clone()))
}

impl Shelf {
    fn unanswered(&mut self, job: JobId) -> Option<&mut Unanswered> {
        let alike = self.unanswered.get_mut(self.held.get(&job)?.likeness.as_ref()?)?;
        alike.iter_mut().find(|run| run.execution == job.execution)
    }

    /// Forgets the run if its `undelivered` is as given, and says whether it did.
    fn answer(&mut self, job: JobId, undelivered: bool) -> Option<()> {
        let likeness = self.held.get(&job)?.likeness.as_ref()?;
        let alike = self.unanswered.get_mut(likeness)?;
        alike.remove(alike.iter().position(|run| (run.execution, run.undelivered) == (job.execution, undelivered))?);
        if alike.is_empty() {
            self.unanswered.remove(likeness);
        }
        Some(())
    }
}

impl Holdings {
    pub async fn pause_if_perhaps_resent(&self, order: &Order) {
        let has_waited_long = |run: &Unanswered| !run.undelivered && run.since.elapsed() > GIVEN_UP_AFTER;
        let pauses = likeness(order).is_some_and(|likeness| {
            self.0.lock().unanswered.get(&likeness).is_some_and(|alike| alike.iter().any(has_waited_long))
        });
        if pauses {
            sleep(PAUSE_FOR_NEWS).await;
        }
    }

    pub fn enter(&self, order: &Order) -> Result<Waiting<'_>, Failure> {
        let (command, holding) = (&order.command, Holding::new(&order.command, likeness(order)));
        let (kept_for, is_paged) =
            (command.job.as_ref().map_or(Duration::ZERO, |terms| terms.kept_for), command.room.is_some());
        let job = JobId { account: order.assignment.account, execution: order.assignment.execution };
        if let Some((likeness, terms)) = holding.likeness.as_ref().zip(command.job.as_ref()) {
            let mut shelf = self.0.lock();
            let alike = shelf.unanswered.entry(likeness.clone()).or_default();
            if let Some(earlier) = alike.iter().find(|run| run.undelivered && !terms.passed.contains(&run.execution)) {
                return Err(Failure::new(FailureKind::Repeats, earlier.execution.to_string()));
            }
            alike.push(Unanswered { execution: job.execution, since: Instant::now(), undelivered: false });
            shelf.held.insert(job, holding.clone());
        }
        Ok(Waiting { holdings: self, job: holding.likeness.as_ref().map(|_| job), holding, kept_for, is_paged })
    }

    /// False if its caller has been answered, or it is not held.
    pub fn mark_undelivered(&self, job: JobId) -> bool {
        self.0.lock().unanswered(job).map(|run| run.undelivered = true).is_some()
    }

    pub fn mark_delivered(&self, job: JobId) {
        self.0.lock().answer(job, true);
    }

    pub fn undelivered(&self) -> HashSet<Uuid> {
        self.0.lock().unanswered.values().flatten().filter(|run| run.undelivered).map(|run| run.execution).collect()
    }

    pub async fn look(&self, Look { job, view }: Look) -> Option<Reply> {
        let holding = self.0.lock().held.get(&job)?.clone();
        let reply = holding.look(&view).await?;
        Some(Reply { undelivered: self.0.lock().unanswered(job).is_some_and(|run| run.undelivered), ..reply })
    }

    /// Those of commands that have run for a moment, or whose end was lost.
    pub fn take_new_processes(&self) -> Vec<(Uuid, Process)> {
        let take = |(job, holding): (&JobId, &Arc<Holding>)| {
            let mut state = holding.state.lock();
            let has_lasted = state.end == End::TimedOut && state.sent_at?.elapsed() > PROCESS_TOLD_AFTER;
            let is_new = (has_lasted || state.end == End::Lost) && !std::mem::replace(&mut state.process_is_told, true);
            Some((job.execution, state.process.as_ref().filter(|_| is_new)?.clone()))
        };
        self.0.lock().held.iter().filter_map(take).collect()
    }

    /// Drops what is old, and then what exceeds an account's share or the whole: ended jobs first, oldest first.
    pub fn tidy(&self) {
        let shelf = &mut *self.0.lock();
        let ended_within = |holding: &Holding, time| holding.state.lock().over_at.is_none_or(|at| at.elapsed() < time);
        shelf.held.retain(|_, holding| {
            let held_for = holding.state.lock().held_for;
            ended_within(holding, held_for)
        });
        shelf.unanswered.retain(|(account, ..), alike| {
            alike.retain(|run| {
                let holding = shelf.held.get(&JobId { account: *account, execution: run.execution });
                holding.is_some_and(|holding| ended_within(holding, RESENT_WITHIN))
            });
            !alike.is_empty()
        });

        let (mut jobs, mut by_account) = (Vec::new(), HashMap::<Uuid, usize>::new());
        for (&JobId { account, execution }, holding) in &shelf.held {
            let state = holding.state.lock();
            *by_account.entry(account).or_default() += state.bytes_held();
            jobs.push((state.over_at.is_none(), state.held_for, execution, account));
        }
        // When all together hold too much, only the accounts that hold the most give way.
        let mut share = MOST_BYTES_PER_ACCOUNT;
        while by_account.values().map(|bytes| share.min(*bytes)).sum::<usize>() > MOST_BYTES {
            share /= 2;
        }
        jobs.retain(|(.., account)| by_account[account] > share);
        jobs.sort_unstable();
        for (is_running, _, execution, account) in jobs {
            let Some(bytes) = by_account.get_mut(&account).filter(|bytes| **bytes > share) else { continue };
            let holding = shelf.held[&JobId { account, execution }].clone();
            let mut state = holding.state.lock();
            *bytes = bytes.saturating_sub(state.bytes_held());
            if is_running {
                state.keep(0);
                *bytes += state.bytes_held();
            } else {
                shelf.held.remove(&JobId { account, execution });
            }
        }
    }
}

impl Waiting<'_> {
    pub fn answered(mut self, reply: &Result<Reply, Failure>) {
        let Some(job) = self.job.take() else { return };
        let mut shelf = self.holdings.0.lock();
        let was_cancelled = shelf.answer(job, false).is_none();
        let held_for = match reply {
            Ok(reply) if reply.end.is_running() || was_cancelled => HELD_AFTER_END,
            Ok(reply) if self.is_paged && reply.is_cut() => self.kept_for.max(PAGED_FOR),
            Ok(_) => self.kept_for,
            // Its process is still of use.
            Err(failure) if failure.kind == FailureKind::OutcomeUnknown => HELD_AFTER_END,
            Err(_) => Duration::ZERO,
        };
        if held_for.is_zero() {
            shelf.answer(job, true);
            shelf.held.remove(&job);
            return;
        }
        drop(shelf);
        let mut state = self.holding.state.lock();
        state.held_for = held_for.min(HELD_AFTER_END);
        state.output.stdout.text.shrink();
        state.output.stderr.text.shrink();
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        if let Some(job) = self.job {
            self.holdings.mark_undelivered(job);
        }
    }
}

impl Holding {
    fn new(command: &Command, likeness: Option<Likeness>) -> Arc<Self> {
        let state = State {
            output: Output::new(command),
            end: End::TimedOut,
            sent_at: None,
            duration: None,
            over_at: None,
            process: None,
            cancelled: false,
            held_for: HELD_AFTER_END,
            process_is_told: false,
        };
        Arc::new(Self { likeness, state: state.into(), changed: Notify::new() })
    }

    pub fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.state.lock());
        self.changed.notify_waiters();
        result
    }

    /// `None` if the command never started.
    async fn look(&self, view: &View) -> Option<Reply> {
        let (deadline, mut searched) = (Instant::now() + view.wait, view.from);
        loop {
            let changed = self.changed.notified();
            {
                let state = self.state.lock();
                let streams = [&state.output.stdout, &state.output.stderr].map(|stream| (stream, stream.visible()));
                let matched = view.wait_for.as_ref().map(ExposeSecret::expose_secret).is_some_and(|text| {
                    streams.iter().zip(&mut searched).any(|((capture, stream), searched)| {
                        let next = capture.text.total_chars().saturating_sub(text.len() as u64).max(*searched);
                        stream.contains(std::mem::replace(searched, next), text)
                    })
                });
                if matched || state.over_at.is_some() || Instant::now() >= deadline {
                    let [one, other] = streams.each_ref().map(|(_, stream)| stream);
                    let [stdout, stderr] = match view.room {
                        Some(room) => {
                            let has_grown = one.total_chars() + other.total_chars() > view.ends_seen_at;
                            capture::read_within([one, other], view.from, room, has_grown)
                        }
                        None if view.from_end => [0, 1].map(|n| streams[n].1.read_last(view.from[n], view.most_chars)),
                        None => [0, 1].map(|n| streams[n].1.read(view.from[n], view.most_chars)),
                    };
                    let (stdout, stderr) = (streams[0].0.counted(stdout), streams[1].0.counted(stderr));
                    let is_starting = state.sent_at.is_none() && state.end != End::Lost;
                    let never_started = is_starting && state.over_at.is_some();
                    return (!never_started).then(|| Reply { stdout, stderr, matched, is_starting, ..state.reply() });
                }
            }
            let _ = timeout_at(deadline, changed).await;
        }
    }
}

impl State {
    pub fn begin(&mut self, output: Output, sent_at: Instant) {
        (self.output, self.sent_at) = (output, Some(sent_at));
    }

    /// No start was confirmed.
    pub fn fail(&mut self, kind: FailureKind) {
        self.over_at = Some(Instant::now());
        if kind == FailureKind::OutcomeUnknown {
            self.end = End::Lost;
        }
    }

    /// All but the output.
    pub fn reply(&self) -> Reply {
        let duration = self.duration.or(self.sent_at.map(|at| at.elapsed())).unwrap_or_default();
        Reply { process: self.process.clone(), cancelled: self.cancelled, ..Reply::without_output(self.end, duration) }
    }

    fn keep(&mut self, bytes: usize) {
        self.output.stdout.keep(bytes);
        self.output.stderr.keep(bytes);
    }

    fn bytes_held(&self) -> usize {
        BYTES_OF_EMPTY_HOLDING + self.output.stdout.text.bytes_held() + self.output.stderr.text.bytes_held()
    }
}

#[test]
fn an_account_that_holds_too_much_loses_its_oldest_ended_jobs_and_nobody_elses() {
    let (holdings, [modest, greedy]) = (Holdings::default(), [1, 2].map(Uuid::from_u128));
    let hold = |account, has_ended: bool| {
        let (key, holding) =
            (JobId { account, execution: Uuid::now_v7() }, Holding::new(&Command::new("", Duration::ZERO), None));
        holding.change(|state| {
            state.output.stdout.push(&[b'x'; 400_000]);
            state.over_at = has_ended.then(Instant::now);
        });
        holdings.0.lock().held.insert(key, holding);
        key
    };
    let (others, running) = (hold(modest, true), hold(greedy, false));
    let ended: Vec<_> = (0..100).map(|_| hold(greedy, true)).collect();

    holdings.tidy();

    let held = &holdings.0.lock().held;
    assert_eq!([others, running, ended[0], ended[99]].map(|key| held.contains_key(&key)), [true, true, false, true]);
    assert!(held.values().map(|holding| holding.state.lock().bytes_held()).sum::<usize>() < 17 << 20);
}
