//! A call that carries out the machine's steps, one statement or request at a time.

use proptest::prelude::*;
use proptest::test_runner::TestRng;

use super::super::Manner;
use super::super::machine::{Answer, Earlier, Event, Fate, Machine, Process, Rules, Step};
use super::Intent;
use super::world::{Life, Order, Record, Row, Run, World, id, place};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Heard {
    /// Its result, or its job's id.
    Ran,
    Replayed(usize),
    AlreadyRunning(usize),
    MayHaveRun,
    NothingRan,
}

pub struct Call {
    pub token: usize,
    pub replica: usize,
    intent: Intent,
    manner: Manner,
    has_key: bool,
    arrived_at: usize,
    machine: Machine,
    /// Every record that it has made. Only the last can still be sent.
    own: Vec<usize>,
    is_sent: bool,
    hung_up: bool,
    cancelled: bool,
    is_over: bool,
}

impl Call {
    pub fn new(intent: Intent, token: usize, replica: usize, manner: Manner, has_key: bool, arrived_at: usize) -> Self {
        let rules = Rules { has_key, claims: manner != Manner::Waited, joins_any_job: manner == Manner::AnsweredLater };
        let (own, is_sent, hung_up, cancelled, is_over) = Default::default();
        let machine = Machine::new(rules);
        Self { token, replica, intent, manner, has_key, arrived_at, machine, own, is_sent, hung_up, cancelled, is_over }
    }

    pub fn is_live(&self) -> bool {
        !self.is_over
    }

    fn waited_run<'a>(&self, world: &'a mut World) -> Option<&'a mut Run> {
        self.own.last().filter(|_| self.is_sent && self.is_live()).map(|own| &mut world.runs[*own])
    }

    /// Its executor notices at once, and its replica at the call's next step.
    pub fn hang_up(&mut self, world: &mut World) {
        self.hung_up = true;
        self.waited_run(world)
            .into_iter()
            .for_each(|run| (run.undelivered_at_executor, run.is_waited_for) = (true, false));
    }

    pub fn die(&mut self, world: &mut World) {
        self.hang_up(world);
        self.is_over = true;
    }

    pub fn cancel(&mut self, world: &mut World) {
        self.cancelled = true;
        if let Some(run) = self.waited_run(world) {
            run.undelivered_at_executor = true;
            run.row.get_or_insert_default().undelivered = true;
        }
    }

    pub fn assert_true(&self, heard: Heard, world: &World) {
        let has_run = |run: &usize| world.runs[*run].life != Life::Unstarted;
        let may_yet_run = |run: &usize| world.runs[*run].order == Order::LoggingIn;
        let own_ran = self.own.iter().any(|run| has_run(run) || may_yet_run(run));
        let is_true = match heard {
            Heard::Ran => self.own.iter().any(has_run),
            Heard::Replayed(run) | Heard::AlreadyRunning(run) => !own_ran && has_run(&run),
            Heard::NothingRan => !own_ran || self.hung_up,
            Heard::MayHaveRun => true,
        };
        assert!(is_true, "{heard:?} is false of the call with the records {:?}", self.own);
    }

    /// Returns the answer, once there is one.
    pub fn advance(&mut self, world: &mut World, random: &mut TestRng, is_calm: bool) -> Option<Heard> {
        let step = match self.machine.step() {
            Step::ReadKey => Ok(Event::KeyHeldBy(world.keys.get(&self.intent).copied().map(id))),
            Step::Record => Ok(self.record(world)),
            Step::Claim => Ok(self.claim(world)),
            Step::Send if self.is_sent => Err(self.wait_for_own(world, random)?),
            Step::Send => self.send(world, random, is_calm)?,
            Step::Inspect(run) => Ok(self.inspect(place(run), world, random)?),
            Step::Await(_) if self.hung_up => Err(Heard::NothingRan),
            Step::Await(run) => match self.inspect(place(run), world, random)? {
                Event::Found(Earlier { fate: Fate::Running, .. }) if random.random_bool(0.8) => return None,
                found => Ok(found),
            },
            Step::AskServer(_) if !is_calm && random.random_bool(0.1) => Ok(Event::Process(Process::Unreachable)),
            Step::AskServer(run) => {
                let run = &world.runs[place(run)];
                Ok(Event::Process(if run.process_is_stored && run.life == Life::Alive {
                    Process::Alive
                } else {
                    Process::Gone
                }))
            }
            Step::Pass(run) => Ok(self.pass(place(run), world)),
            Step::Answer(answer) => Err(self.answer(answer, world)),
        };
        self.is_over = step.is_err();
        step.map(|event| self.machine.advance(event)).err()
    }

    fn unpassed<'a>(&self, world: &'a World) -> impl Iterator<Item = (usize, &'a Run)> {
        world.runs.iter().enumerate().filter(|(run, _)| !self.machine.passed().contains(&id(*run)))
    }

    fn earlier_run(&self, world: &World, executor: Option<usize>) -> Option<usize> {
        let is_in_the_way = |run: &Run| {
            let waits_elsewhere = run.executor.is_some_and(|at| Some(at) != executor && run.is_waiting_at(at));
            run.row.is_some_and(|row| !row.is_over || row.claimed && run.token == self.token)
                || run.is_owed_to(self.token, self.arrived_at)
                || run.token == self.token && waits_elsewhere
        };
        let is_own = |place: usize, run: &Run| self.own.last() == Some(&place) && run.record == Record::Open;
        self.unpassed(world).find(|(place, run)| !is_own(*place, run) && is_in_the_way(run)).map(|(place, _)| place)
    }

    fn record(&mut self, world: &mut World) -> Event {
        let executor = (self.manner != Manner::Background).then_some(world.chosen_executor);
        if let Some(earlier) = self.earlier_run(world, executor) {
            return Event::Earlier(id(earlier));
        }
        self.own.push(world.runs.len());
        world.runs.push(Run {
            intent: self.intent,
            token: self.token,
            replica: self.replica,
            executor,
            life: Life::Unstarted,
            record: Record::Open,
            order: Order::NotReceived,
            row: None,
            process_is_stored: false,
            undelivered_at_executor: false,
            is_waited_for: false,
        });
        Event::Done
    }

    fn own(&self) -> usize {
        self.own[self.own.len() - 1]
    }

    fn give_up_record(&self, world: &mut World) {
        world.runs[self.own()].order = Order::Over(Record::NotRun);
        world.runs[self.own()].close(Record::NotRun);
    }

    fn claim(&self, world: &mut World) -> Event {
        let key_is_free =
            world.keys.get(&self.intent).is_none_or(|holder| Some(id(*holder)) == self.machine.free_key());
        if self.has_key && key_is_free {
            world.keys.insert(self.intent, self.own());
        }
        let is_taken = world.runs.iter().any(|run| run.token == self.token && run.row.is_some_and(|row| row.claimed))
            || self.unpassed(world).any(|(_, run)| run.is_owed_to(self.token, self.arrived_at));
        if self.has_key && !key_is_free || self.machine.claims() && is_taken {
            self.give_up_record(world);
            return Event::Outrun;
        }
        if self.machine.claims() {
            world.runs[self.own()].row = Some(Row { undelivered: true, claimed: true, ..Row::default() });
        }
        Event::Done
    }

    fn send(&mut self, world: &mut World, random: &mut TestRng, is_calm: bool) -> Option<Result<Event, Heard>> {
        let own = self.own();
        let is_given_up = self.cancelled && !self.machine.claims() && !self.has_key;
        if self.hung_up
            || is_given_up
            || world.runs[own].order != Order::NotReceived
            || world.runs[own].record != Record::Open
        {
            self.give_up_record(world);
            return Some(Err(Heard::NothingRan));
        }
        let Some(executor) = world.runs[own].executor else { return Some(Err(self.launch(world, random, is_calm))) };
        let earlier = if world.is_alive(executor) {
            let is_undelivered = |run: &Run| run.executor == Some(executor) && run.undelivered_at_executor;
            let earlier = self.unpassed(world).find(|(_, run)| is_undelivered(run)).map(|(run, _)| run);
            if let Some(earlier) = earlier {
                world.runs[earlier].row.get_or_insert(Row { undelivered: true, ..Row::default() });
            } else {
                (world.runs[own].order, world.runs[own].is_waited_for, self.is_sent) = (Order::LoggingIn, true, true);
            }
            earlier
        } else {
            world.chosen_executor = world.chosen_executor.max(executor + 1);
            world.runs[own].executor = Some(world.chosen_executor);
            self.earlier_run(world, Some(world.chosen_executor))
        }?;
        self.give_up_record(world);
        Some(Ok(Event::Earlier(id(earlier))))
    }

    /// The link may break before the launch or after it.
    fn launch(&self, world: &mut World, random: &mut TestRng, is_calm: bool) -> Heard {
        let (arrives, is_confirmed) = (is_calm || random.random_bool(0.8), is_calm || random.random_bool(0.7));
        let run = &mut world.runs[self.own()];
        if arrives {
            (run.order, run.life, run.process_is_stored) = (Order::Running, Life::Alive, is_confirmed);
        }
        if !(arrives && is_confirmed) {
            return Heard::MayHaveRun;
        }
        self.deliver(self.own(), world);
        Heard::Ran
    }

    /// Answering and delivering are one step: a crash between the two cannot be told from a delivery.
    fn wait_for_own(&self, world: &mut World, random: &mut TestRng) -> Option<Heard> {
        let own = self.own();
        let is_followed = world.runs[own].executor.is_some_and(|executor| world.is_alive(executor));
        let run = &mut world.runs[own];
        let heard = match run.order {
            _ if self.hung_up => {
                run.row.get_or_insert_default().undelivered = true;
                return Some(Heard::NothingRan);
            }
            _ if !is_followed => Heard::MayHaveRun,
            Order::Over(Record::Unknown) => Heard::MayHaveRun,
            Order::Over(record) => {
                run.close(record);
                if record == Record::NotRun { Heard::NothingRan } else { Heard::Ran }
            }
            Order::Running if random.random_bool(0.15) => {
                run.process_is_stored = true;
                run.row.get_or_insert_default();
                Heard::Ran
            }
            _ => return None,
        };
        run.is_waited_for = false;
        if heard == Heard::MayHaveRun {
            run.row.get_or_insert_default().loss_reported[self.token] |= !self.cancelled;
        }
        if self.machine.claims() {
            self.deliver(own, world);
        }
        Some(heard)
    }

    /// `None` while an open record has no answer yet.
    fn inspect(&self, run: usize, world: &mut World, random: &mut TestRng) -> Option<Event> {
        let is_followed = world.runs[run].executor.is_none_or(|executor| world.is_alive(executor));
        let run = &mut world.runs[run];
        let fate_of = |record| match record {
            Record::NotRun => Fate::NeverRan,
            Record::Finished => Fate::Ended,
            Record::Unknown | Record::Open => Fate::Lost,
        };
        let fate = match run.order {
            _ if run.record != Record::Open => fate_of(run.record),
            Order::LoggingIn if is_followed => Fate::Starting,
            Order::Running if is_followed => Fate::Running,
            Order::Over(record) if is_followed => fate_of(record),
            _ if random.random_bool(0.7) => return None,
            _ if !is_followed => Fate::Lost,
            // Withdrawn at its executor, or forbidden on the server.
            _ => {
                run.order = Order::Over(Record::NotRun);
                run.close(Record::NotRun);
                Fate::NeverRan
            }
        };
        run.process_is_stored |= is_followed && run.life != Life::Unstarted;
        if is_followed && run.undelivered_at_executor {
            run.row.get_or_insert(Row { undelivered: true, ..Row::default() });
        }
        run.row.iter_mut().for_each(|row| row.is_over |= matches!(fate, Fate::Ended | Fate::NeverRan));
        let (is_owed, loss_reported) = (
            run.is_owed_to(self.token, self.arrived_at),
            run.row.is_some_and(|row| row.loss_reported[self.token] || row.loss_reported[run.token]),
        );
        Some(Event::Found(Earlier { fate, is_job: run.row.is_some(), is_owed, loss_reported }))
    }

    fn pass(&self, run: usize, world: &mut World) -> Event {
        let is_followed = world.runs[run].executor.is_none_or(|executor| world.is_alive(executor));
        let run = &mut world.runs[run];
        let is_running = is_followed && matches!(run.order, Order::LoggingIn | Order::Running);
        if let Some(row) = &mut run.row {
            row.claimed &= run.token != self.token;
            row.is_over |= !is_running && (run.token == self.token || row.loss_reported[run.token]);
        }
        Event::Done
    }

    fn deliver(&self, run: usize, world: &mut World) {
        let run = &mut world.runs[run];
        if let Some(row) = run.row.as_mut().filter(|_| run.token == self.token && !self.hung_up && !self.cancelled) {
            (row.delivered_at, row.claimed, run.undelivered_at_executor) = (Some(world.now), false, false);
        }
    }

    fn answer(&self, answer: Answer, world: &mut World) -> Heard {
        match answer {
            Answer::Replay(run) => {
                self.deliver(place(run), world);
                Heard::Replayed(place(run))
            }
            Answer::Lost(run) | Answer::RunningUnwatched(run) => {
                world.runs[place(run)].row.get_or_insert_default().loss_reported[self.token] |=
                    !self.hung_up && !self.cancelled;
                self.deliver(place(run), world);
                if answer == Answer::Lost(run) { Heard::MayHaveRun } else { Heard::AlreadyRunning(place(run)) }
            }
            Answer::AlreadyRunning(run) => Heard::AlreadyRunning(place(run)),
            Answer::Unreadable(_) => Heard::MayHaveRun,
            Answer::CannotTell | Answer::TooCrowded => Heard::NothingRan,
            Answer::Sent => unreachable!("a call's own run is answered where it is waited for"),
        }
    }
}
