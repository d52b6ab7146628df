//! Every execution that this executor knows: it admits each once, caps how many run, and keeps outcomes until stored.

use std::collections::hash_map::Entry as MapEntry;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use metrics::Gauge;
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use crate::Settings;
use crate::protocol::{Assignment, Failure, FailureKind, Outcome, Settle};

/// How long a closed execution's id stays spent. An order must expire sooner than this.
pub const SPENT_FOR: Duration = Duration::from_secs(30);
/// The replica that saw an outcome gets this long to store it before others are offered it.
const OFFER_AGAIN_AFTER: Duration = Duration::from_secs(2);
const MOST_OFFERED: usize = 5000;

pub struct Ledger {
    per_server: usize,
    per_account: usize,
    in_all: usize,
    book: Mutex<Book>,
    running_gauge: Gauge,
    unstored_gauge: Gauge,
}

#[derive(Default)]
struct Book {
    states: HashMap<Uuid, State>,
    unstored: HashMap<Uuid, (Outcome, Instant)>,
    spent: VecDeque<(Instant, Uuid)>,
    /// Ids sort by time. An unknown one proves that nothing was sent only if it is later than this.
    last_forgotten: Uuid,
    running: usize,
    /// Those of `running` that have no outcome yet.
    unfinished: usize,
    by_account: HashMap<Uuid, usize>,
    /// Commands whose callers have been answered, by account and then oldest first, each with what lets go of it.
    jobs: BTreeMap<(Uuid, Uuid), CancellationToken>,
    /// Only commands that are waited for, so that hung jobs never shut out the command that would kill them.
    by_server: HashMap<(Uuid, Uuid), usize>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Unsent,
    Sent,
    NeverSent,
}

/// An admitted execution. Dropping it gives back its place under the caps.
pub struct Entry {
    ledger: Arc<Ledger>,
    pub execution: Uuid,
    account: Uuid,
    server: Uuid,
    closed: bool,
    waited_for: bool,
}

impl Ledger {
    pub fn new(settings: &Settings) -> Arc<Self> {
        metrics::gauge!("longarm_executor_capacity").set(settings.max_running as f64);
        metrics::counter!("longarm_executor_tickets_refused_total").increment(0);
        Arc::new(Self {
            per_server: settings.max_running_per_server,
            per_account: settings.max_running_per_account,
            in_all: settings.max_running,
            book: Mutex::default(),
            running_gauge: metrics::gauge!("longarm_executor_running"),
            unstored_gauge: metrics::gauge!("longarm_executor_unstored_outcomes"),
        })
    }

    pub fn admit(self: &Arc<Self>, assignment: &Assignment) -> Result<Entry, Failure> {
        let (execution, account, server) = (assignment.execution, assignment.account, assignment.target.server);
        let mut book = self.book.lock();
        match book.states.get(&execution) {
            None => {}
            Some(State::NeverSent) => return Err(withdrawn()),
            Some(_) => return Err(Failure::unknown("this execution was ordered twice, and the repeat was refused")),
        }
        let busy = |most, place| {
            let message = format!("this account already has {most} commands running{place}. Wait for some to end.");
            Err(Failure::new(FailureKind::Busy, message))
        };
        if book.by_server.get(&(account, server)).is_some_and(|running| *running >= self.per_server) {
            return busy(self.per_server, " on this server");
        }
        if book.by_account.get(&account).is_some_and(|running| *running >= self.per_account) {
            let oldest = book.jobs.range((account, Uuid::nil())..=(account, Uuid::max())).next().map(|(job, _)| *job);
            match oldest.and_then(|job| book.jobs.remove(&job)) {
                Some(let_go) => let_go.cancel(),
                None => return busy(self.per_account, ""),
            }
        }
        if book.running >= self.in_all {
            return Err(Failure::new(FailureKind::Unavailable, "Longarm is running as many commands as it can."));
        }
        book.states.insert(execution, State::Unsent);
        book.running += 1;
        book.unfinished += 1;
        self.publish(&book);
        *book.by_account.entry(account).or_default() += 1;
        *book.by_server.entry((account, server)).or_default() += 1;
        Ok(Entry { ledger: self.clone(), execution, account, server, closed: false, waited_for: true })
    }

    pub fn unfinished(&self) -> usize {
        self.book.lock().unfinished
    }

    pub fn unstored(&self) -> usize {
        self.book.lock().unstored.len()
    }

    pub fn knows(&self, execution: Uuid) -> bool {
        let book = self.book.lock();
        book.states.contains_key(&execution) || execution <= book.last_forgotten
    }

    pub fn withdraw(&self, execution: Uuid) -> bool {
        let mut book = self.book.lock();
        match book.states.get(&execution) {
            Some(State::Sent) => return false,
            Some(_) => {}
            None if execution <= book.last_forgotten => return false,
            None => book.spent.push_back((Instant::now(), execution)),
        }
        book.states.insert(execution, State::NeverSent);
        true
    }

    pub fn settle(&self, request: &Settle) -> Vec<Outcome> {
        let (mut book, now) = (self.book.lock(), Instant::now());
        for &execution in &request.stored {
            if book.unstored.remove(&execution).is_some() {
                book.spent.push_back((now, execution));
            }
        }
        for &execution in &request.open {
            let (fate, kind) = match execution <= book.last_forgotten {
                true => (State::Sent, FailureKind::OutcomeUnknown),
                false => (State::NeverSent, FailureKind::Unavailable),
            };
            if let MapEntry::Vacant(state) = book.states.entry(execution) {
                state.insert(fate);
                book.unstored.insert(execution, (Outcome::failed(execution, kind), now));
            }
        }
        while let Some((_, execution)) = book.spent.pop_front_if(|(at, _)| now - *at > SPENT_FOR) {
            if book.states.remove(&execution) == Some(State::Sent) {
                book.last_forgotten = book.last_forgotten.max(execution);
            }
        }
        self.publish(&book);
        let due = book.unstored.values_mut().filter(|(_, offer_at)| *offer_at <= now);
        due.take(MOST_OFFERED)
            .map(|(outcome, offer_at)| {
                *offer_at = now + OFFER_AGAIN_AFTER;
                outcome.clone()
            })
            .collect()
    }

    /// At each change, since the gauges matter most when no replica is there to ask anything.
    fn publish(&self, book: &Book) {
        self.running_gauge.set(book.running as f64);
        self.unstored_gauge.set(book.unstored.len() as f64);
    }
}

impl Entry {
    /// The last moment at which a withdrawal can stop the command.
    pub fn sending(&self) -> Result<(), Failure> {
        let is_sent = self.change(State::Unsent, State::Sent) || self.change(State::Sent, State::Sent);
        is_sent.then_some(()).ok_or_else(withdrawn)
    }

    /// If its account reaches its cap, the oldest job's token is cancelled to make room.
    pub fn becomes_job(&mut self, let_go: CancellationToken) {
        let mut book = self.ledger.book.lock();
        book.jobs.insert((self.account, self.execution), let_go);
        self.waited_for = false;
        count_down(&mut book.by_server, (self.account, self.server));
    }

    pub fn proven_unsent(&self) {
        self.change(State::Sent, State::Unsent);
    }

    pub fn close(&mut self, outcome: Outcome) {
        if !std::mem::replace(&mut self.closed, true) {
            let head_start = if outcome.timed_out { Duration::ZERO } else { OFFER_AGAIN_AFTER };
            let result = outcome.result.map_or_else(<&str>::from, |_| "exited");
            metrics::counter!("longarm_executor_executions_total", "result" => result).increment(1);
            let mut book = self.ledger.book.lock();
            book.unfinished -= 1;
            book.unstored.insert(self.execution, (outcome, Instant::now() + head_start));
            self.ledger.publish(&book);
        }
    }

    /// Leaves no outcome, and lets the same execution be admitted again unless it was withdrawn.
    pub fn release(mut self) {
        self.closed = true;
        let mut book = self.ledger.book.lock();
        book.unfinished -= 1;
        if book.states.get(&self.execution) == Some(&State::Unsent) {
            book.states.remove(&self.execution);
        } else {
            book.spent.push_back((Instant::now(), self.execution));
        }
    }

    fn change(&self, from: State, to: State) -> bool {
        let mut book = self.ledger.book.lock();
        book.states.get_mut(&self.execution).filter(|state| **state == from).map(|state| *state = to).is_some()
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.close(Outcome::failed(self.execution, FailureKind::OutcomeUnknown));
        let mut book = self.ledger.book.lock();
        book.running -= 1;
        self.ledger.publish(&book);
        count_down(&mut book.by_account, self.account);
        book.jobs.remove(&(self.account, self.execution));
        if self.waited_for {
            count_down(&mut book.by_server, (self.account, self.server));
        }
    }
}

fn count_down<K: Eq + Hash>(counts: &mut HashMap<K, usize>, key: K) {
    if let MapEntry::Occupied(mut count) = counts.entry(key) {
        *count.get_mut() -= 1;
        if *count.get() == 0 {
            count.remove();
        }
    }
}

fn withdrawn() -> Failure {
    Failure::new(FailureKind::Withdrawn, "the call was withdrawn before the command was sent.")
}

#[test]
fn a_forgotten_execution_is_never_said_not_to_have_run() {
    let [ran, never_came] = [(); 2].map(|()| Uuid::now_v7());
    let (running_gauge, unstored_gauge) = (Gauge::noop(), Gauge::noop());
    let ledger =
        Ledger { per_server: 1, per_account: 1, in_all: 1, book: Mutex::default(), running_gauge, unstored_gauge };
    ledger.book.lock().states.insert(ran, State::Sent);
    ledger.book.lock().spent.push_back((Instant::now() - 2 * SPENT_FOR, ran));
    ledger.settle(&Settle::default());
    assert!(ledger.book.lock().states.is_empty());

    assert!(!ledger.withdraw(ran));
    let mut outcomes = ledger.settle(&Settle { stored: Vec::new(), open: vec![ran, never_came] });
    outcomes.sort_by_key(|outcome| outcome.execution);
    let results: Vec<_> = outcomes.iter().map(|outcome| outcome.result).collect();
    assert_eq!(results, [Err(FailureKind::OutcomeUnknown), Err(FailureKind::Unavailable)]);
}
