//! The machine, in a simulated Longarm whose every step may be interleaved with any other, and with a fault. Clients send
//! one command to one server, resend it until they have an answer, and then want it run again.

mod calls;
mod world;

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, TestRng};

use self::calls::{Call, Heard};
use self::world::{Life, World};
use super::Manner;

const SEEDS: u64 = 5000;
const STEPS: usize = 300;
const REPLICAS: usize = 2;

/// One wish to run the command, however many calls it takes.
type Intent = usize;

#[derive(Default)]
struct Client {
    intent: Option<Intent>,
    /// The call whose answer it waits for.
    call: Option<usize>,
}

struct Simulation {
    random: TestRng,
    manner: Manner,
    has_keys: bool,
    world: World,
    calls: Vec<Call>,
    /// By token.
    clients: [Client; 2],
    intents: usize,
    heard: Vec<Heard>,
}

impl Simulation {
    fn new(seed: u64) -> Self {
        let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4));
        let manner =
            [Manner::Waited, Manner::Waited, Manner::AnsweredLater, Manner::Background][random.random_range(0..4)];
        let has_keys = manner != Manner::AnsweredLater && random.random_bool(0.3);
        let (world, calls, clients, heard) = Default::default();
        Self { random, manner, has_keys, world, calls, clients, intents: 0, heard }
    }

    fn send(&mut self, token: usize) {
        let intent = *self.clients[token].intent.get_or_insert_with(|| {
            self.intents += 1;
            self.intents
        });
        let replica = self.world.replica(self.random.random_range(0..REPLICAS));
        self.calls.push(Call::new(intent, token, replica, self.manner, self.has_keys, self.world.now));
        self.clients[token].call = Some(self.calls.len() - 1);
    }

    fn advance(&mut self, place: usize, is_calm: bool) {
        let Some(heard) = self.calls[place].advance(&mut self.world, &mut self.random, is_calm) else { return };
        self.calls[place].assert_true(heard, &self.world);
        let client = &mut self.clients[self.calls[place].token];
        if client.call == Some(place) {
            // Only "nothing ran, and it is safe to retry" leaves the wish open.
            *client = Client { intent: client.intent.filter(|_| heard == Heard::NothingRan), call: None };
            self.heard.push(heard);
        }
    }

    fn fault(&mut self) {
        let token = self.random.random_range(0..2);
        let waited_for = self.clients[token].call;
        match (self.random.random_range(0..9), waited_for) {
            (0 | 1, Some(call)) => self.calls[call].hang_up(&mut self.world),
            (2 | 3, Some(call)) => self.calls[call].cancel(&mut self.world),
            (4, _) => return self.crash_replica(),
            (5, _) => return self.world.crash_executor(),
            (6, _) => return self.world.add_executor(),
            (7, _) => return self.world.break_links(),
            // As `longarm up`.
            (8, _) => {
                (0..REPLICAS * 3).for_each(|_| self.crash_replica());
                return self.world.crash_executor();
            }
            _ => return,
        }
        self.clients[token].call = None;
    }

    fn crash_replica(&mut self) {
        let dead = self.world.replace_replica(self.random.random_range(0..REPLICAS));
        for (place, call) in self.calls.iter_mut().enumerate().filter(|(_, call)| call.replica == dead) {
            call.die(&mut self.world);
            self.clients[call.token].call.take_if(|waited_for| *waited_for == place);
        }
    }

    fn step(&mut self, is_calm: bool) {
        self.world.now += 1;
        let live: Vec<_> = (0..self.calls.len()).filter(|place| self.calls[*place].is_live()).collect();
        match self.random.random_range(0..20) {
            0..2 if !is_calm => self.fault(),
            2..5 => {
                let token = self.random.random_range(0..2);
                let client = &self.clients[token];
                if client.call.is_none() && (client.intent.is_some() || !is_calm) {
                    self.send(token);
                }
            }
            5..8 => self.world.go_on(&mut self.random, is_calm),
            _ if live.is_empty() => {}
            _ => {
                let place = live[self.random.random_range(0..live.len())];
                self.advance(place, is_calm);
            }
        }
        let started: Vec<_> =
            self.world.runs.iter().filter(|run| run.life != Life::Unstarted).map(|run| run.intent).collect();
        assert_eq!(started.len(), BTreeSet::from_iter(&started).len(), "a command ran twice unasked");
    }

    /// With no more faults, every client gets an answer, and everything ends.
    fn calm_down(&mut self) {
        let is_busy = |simulation: &Self| {
            simulation.clients.iter().any(|client| client.intent.is_some())
                || simulation.calls.iter().any(Call::is_live)
                || simulation.world.is_busy()
        };
        for _ in 0..100 * STEPS {
            if !is_busy(self) {
                return;
            }
            self.step(true);
        }
        panic!("it never came to rest");
    }

    /// A repeat after a delivered result is meant, and runs.
    fn assert_a_deliberate_repeat_runs(&mut self) {
        let mut run_once = || {
            self.send(0);
            self.calm_down();
            self.heard.last().copied()
        };
        // Each run that was lost or never delivered may be told of once.
        assert!((0..50).any(|_| run_once() == Some(Heard::Ran)), "no repeat ever ran");
        assert_eq!(run_once(), Some(Heard::Ran));
    }
}

#[test]
fn no_command_runs_twice_unasked_and_every_answer_is_true() {
    let mut kinds = BTreeSet::new();
    for seed in 0..SEEDS {
        let mut simulation = Simulation::new(seed);
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            (0..STEPS).for_each(|_| simulation.step(false));
            simulation.calm_down();
            simulation.assert_a_deliberate_repeat_runs();
        }));
        let runs: Vec<_> = simulation.world.runs.iter().map(|run| format!("{run:?}")).collect();
        assert!(
            outcome.is_ok(),
            "seed {seed}: {:?} after {runs:#?}",
            (simulation.manner, simulation.has_keys, simulation.heard)
        );
        kinds.extend(simulation.heard.iter().map(|heard| format!("{heard:?}").split('(').next().map(str::to_owned)));
    }
    assert_eq!(kinds.len(), 5, "some kind of answer was never given: {kinds:?}");
}
