//! What Postgres, the executors and the server each know of a run, and how that moves by itself.

use proptest::prelude::*;
use proptest::test_runner::TestRng;
use uuid::Uuid;

use super::{Intent, REPLICAS};
use crate::fields::ExecutionId;

/// The truth, on the server.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Life {
    Unstarted,
    Alive,
    Exited,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Record {
    Open,
    NotRun,
    Finished,
    Unknown,
}

/// What its executor knows, while that lives.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Order {
    NotReceived,
    LoggingIn,
    Running,
    Over(Record),
}

/// Its row in `jobs`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Row {
    pub undelivered: bool,
    pub delivered_at: Option<usize>,
    pub claimed: bool,
    pub is_over: bool,
    /// By token.
    pub loss_reported: [bool; 2],
}

#[derive(Debug)]
pub struct Run {
    pub intent: Intent,
    pub token: usize,
    pub replica: usize,
    /// `None` for a background job.
    pub executor: Option<usize>,
    pub life: Life,
    pub record: Record,
    pub order: Order,
    pub row: Option<Row>,
    pub process_is_stored: bool,
    pub undelivered_at_executor: bool,
    /// Its executor has yet to answer its call, and so offers its outcome to no replica's chores.
    pub is_waited_for: bool,
}

impl Run {
    pub fn is_owed_to(&self, token: usize, arrived_at: usize) -> bool {
        self.token == token
            && self.row.is_some_and(|row| row.undelivered && row.delivered_at.is_none_or(|at| at > arrived_at))
    }

    /// Whether its row in `waits` is there.
    pub fn is_waiting_at(&self, executor: usize) -> bool {
        self.record == Record::Open && self.executor == Some(executor)
    }

    pub fn close(&mut self, record: Record) {
        if self.record == Record::Open {
            self.record = record;
            if record == Record::Unknown {
                self.row.get_or_insert_default();
            }
        }
    }
}

#[derive(Default)]
pub struct World {
    pub now: usize,
    pub runs: Vec<Run>,
    /// By intent, which stands for its idempotency key.
    pub keys: std::collections::HashMap<Intent, usize>,
    /// The one that replicas choose. It may have died without their knowing.
    pub chosen_executor: usize,
    dead_executors: Vec<usize>,
    replica_lives: [usize; REPLICAS],
}

pub fn id(run: usize) -> ExecutionId {
    ExecutionId(Uuid::from_u128(run as u128))
}

pub fn place(id: ExecutionId) -> usize {
    id.0.as_u128() as usize
}

impl World {
    pub fn replica(&self, slot: usize) -> usize {
        self.replica_lives[slot] * REPLICAS + slot
    }

    /// Returns the one that died.
    pub fn replace_replica(&mut self, slot: usize) -> usize {
        let dead = self.replica(slot);
        self.replica_lives[slot] += 1;
        dead
    }

    pub fn is_alive(&self, executor: usize) -> bool {
        !self.dead_executors.contains(&executor)
    }

    /// The server's commands go to it from now on, and the others drain.
    pub fn add_executor(&mut self) {
        self.chosen_executor += 1;
    }

    pub fn crash_executor(&mut self) {
        self.dead_executors.push(self.chosen_executor);
    }

    pub fn break_links(&mut self) {
        for run in self.runs.iter_mut().filter(|run| run.order == Order::Running && run.executor.is_some()) {
            run.order = Order::Over(Record::Unknown);
        }
    }

    pub fn is_busy(&self) -> bool {
        self.runs.iter().any(|run| run.life == Life::Alive || run.record == Record::Open && run.executor.is_some())
    }

    /// One thing happens to one run: on its server, at its executor, or in a replica's chores.
    pub fn go_on(&mut self, random: &mut TestRng, is_calm: bool) {
        let is_moving = |run: &Run| run.life == Life::Alive || run.record == Record::Open;
        let moving: Vec<_> = (0..self.runs.len()).filter(|place| is_moving(&self.runs[*place])).collect();
        let Some(&place) = moving.get(random.random_range(0..moving.len().max(1))) else { return };
        let is_followed = self.runs[place].executor.is_none_or(|executor| self.is_alive(executor));
        let has_caller = (0..REPLICAS).any(|slot| self.replica(slot) == self.runs[place].replica);
        let run = &mut self.runs[place];
        match (random.random_range(0..4), run.order) {
            (0, _) if run.life == Life::Alive => {
                run.life = Life::Exited;
                if run.order == Order::Running {
                    run.order = Order::Over(Record::Finished);
                }
            }
            (1, _) if !is_followed => run.close(Record::Unknown),
            _ if !is_followed => {}
            (1, Order::LoggingIn) if !is_calm => run.order = Order::Over(Record::NotRun),
            (2 | 3, Order::LoggingIn) => (run.order, run.life) = (Order::Running, Life::Alive),
            (_, Order::Running) if run.executor.is_some() => run.process_is_stored = true,
            // The sweep withdraws an order that never came.
            (1, Order::NotReceived) if !has_caller && run.executor.is_some() => run.order = Order::Over(Record::NotRun),
            (_, Order::Over(record)) if run.executor.is_some() && !run.is_waited_for => {
                run.process_is_stored |= run.life != Life::Unstarted;
                if run.undelivered_at_executor && run.record == Record::Open {
                    run.row.get_or_insert(Row {
                        undelivered: true,
                        is_over: record != Record::Unknown,
                        ..Row::default()
                    });
                }
                run.close(record);
            }
            _ => {}
        }
    }
}
