//! One command from admission to its real end, which may come long after its caller was answered.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures::FutureExt;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, info_span, warn};

use crate::errand;
use crate::holdings::Holding;
use crate::ledger::Entry;
use crate::protocol::{CHILD_GRACE, Effect, End, Failure, FailureKind, LAST_START, Order, Outcome, Reply, Stage};
use crate::ssh::{Channel, Event, Pool, Session, StartError, Status, Visit};

/// How long the channel is kept for a child that still holds the output.
const CHILD_KEPT_FOR: Duration = Duration::from_secs(3600);
/// What a deadline leaves for `kill_on_timeout`: SIGKILL follows SIGTERM after 4 s at most.
const KILL_TIME: Duration = Duration::from_secs(6);
const LINK_BROKE: &str = "the connection to the server broke while it was running";

pub struct Execution {
    pub entry: Entry,
    pub pool: Arc<Pool>,
    pub holding: Arc<Holding>,
    /// Cancelled when the executor must let go of everything.
    pub let_go: CancellationToken,
}

/// How an attempt to start a command failed.
enum Attempt {
    NotStarted,
    /// With the cause, and the time at which the command was sent.
    Unconfirmed(&'static str, Instant),
}

/// How far a session has got.
struct Progress {
    channel: Channel,
    holding: Arc<Holding>,
    sent_at: Instant,
    exit: Option<(Status, Instant)>,
    output_ended: bool,
    gone: Option<Gone>,
}

#[derive(PartialEq)]
enum Gone {
    Closed,
    Broken,
}

impl Progress {
    fn note(&mut self, event: &Event) {
        match event {
            Event::Exit(status) => self.exit = self.exit.or(Some((*status, Instant::now()))),
            Event::Eof => self.output_ended = true,
            Event::Closed => (self.output_ended, self.gone) = (true, Some(Gone::Closed)),
            Event::Broken => self.gone = Some(Gone::Broken),
            Event::Stdout(packet) => return self.holding.change(|state| state.output.stdout.push(packet)),
            Event::Stderr(packet) => return self.holding.change(|state| state.output.push_stderr(packet)),
            Event::RequestAccepted | Event::RequestRefused => return,
        }
        self.holding.change(|state| {
            state.end = self.end().unwrap_or(self.exit_code().map_or(End::Lost, End::Exited));
            state.duration = (self.exit.is_some() || self.is_over()).then(|| self.duration());
            if self.is_over() {
                state.output.stdout.end();
                state.output.stderr.end();
                state.over_at = Some(Instant::now());
            }
        });
    }

    /// One unread channel would stall its whole connection, so it is read whatever else is waited for.
    async fn meanwhile<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = Box::pin(work);
        loop {
            tokio::select! {
                done = &mut work => return done,
                event = self.channel.next(), if !self.is_over() => self.note(&event),
            }
        }
    }

    async fn until_over(&mut self) {
        while !self.is_over() {
            let event = self.channel.next().await;
            self.note(&event);
        }
    }

    /// The status and the end of the output arrive in either order.
    fn is_over(&self) -> bool {
        self.gone.is_some() || (self.exit.is_some() && self.output_ended)
    }

    /// What is known of the end so far. `None` if that is lost, or may lack some output.
    fn end(&self) -> Option<End> {
        let broken = self.gone == Some(Gone::Broken);
        match self.exit {
            Some((Some(code), _)) if self.output_ended => Some(End::Exited(code)),
            Some((None, _)) if self.output_ended => Some(End::Unreported),
            _ if broken => None,
            Some((status, _)) => Some(End::ChildHoldsOutput(status.unwrap_or(-1))),
            None if self.gone.is_some() => Some(End::Unreported),
            None => Some(End::TimedOut),
        }
    }

    fn exit_code(&self) -> Option<i32> {
        self.exit.map(|(status, _)| status.unwrap_or(-1)).or_else(|| self.end()?.exit_code())
    }

    fn duration(&self) -> Duration {
        self.exit.map_or_else(Instant::now, |(_, at)| at) - self.sent_at
    }
}

impl Execution {
    pub async fn run(mut self, order: Order, caller: oneshot::Sender<Result<Reply, Failure>>) {
        let visit = self.pool.visit(&order.assignment.target, &order.pin);
        let Session { channel, shell, sent_at, output, early_exit } = match self.start(&visit, &order).await {
            Ok(session) => session,
            Err(failure) => {
                self.entry.close(Outcome::failed(self.entry.execution, failure.kind));
                self.holding.change(|state| state.fail(failure.kind));
                let _ = caller.send(Err(failure));
                return;
            }
        };
        let Order { assignment, pin, command, deadline } = order;
        let (wait, kill_on_timeout, kill_children) = (command.wait, command.kill_on_timeout, command.kill_children);
        drop(command);
        self.holding.change(|state| state.begin(output, sent_at));
        let holding = self.holding.clone();
        let mut progress = Progress { channel, holding, sent_at, exit: None, output_ended: false, gone: None };
        if let Some(status) = early_exit {
            progress.note(&Event::Exit(status));
        }

        let kill_time = if kill_on_timeout { KILL_TIME } else { Duration::ZERO };
        let last = deadline.map(|deadline| deadline - kill_time.min((deadline - sent_at) / 2));
        self.capture(&mut progress, wait, last).instrument(info_span!("ssh.command")).await;
        let timed_out = progress.end() == Some(End::TimedOut);
        let left_children = matches!(progress.end(), Some(End::ChildHoldsOutput(_)));
        if (timed_out && kill_on_timeout || left_children && kill_children) && !self.let_go.is_cancelled() {
            self.holding.change(|state| state.cancelled = true);
            let kill = async {
                let cancellation = progress.meanwhile(errand::cancel(&visit, shell.process.as_ref())).await;
                cancellation.is_confirmed() && timeout(CHILD_GRACE, progress.until_over()).await.is_ok()
            };
            let ended = before(deadline, kill).await.unwrap_or(false);
            self.holding.change(|state| state.cancelled = ended);
        }
        self.record(&progress, timed_out);
        if !progress.is_over() {
            self.let_go = self.let_go.child_token();
            self.entry.becomes_job(self.let_go.clone());
        }
        let _ = caller.send(progress.end().ok_or_else(|| Failure::unknown(LINK_BROKE)).map(|end| {
            self.holding.change(|state| {
                let [stdout, stderr] = state.output.so_far();
                Reply {
                    end: if state.cancelled && timed_out { End::TimedOut } else { end },
                    stdout,
                    stderr,
                    ..state.reply()
                }
            })
        }));
        if progress.is_over() {
            // In this order, so that the next shell has room on a login that takes only one session.
            drop(progress);
            return drop(visit);
        }
        drop(visit);

        let about_to_be_cut = progress.channel.login.about_to_be_cut();
        while !progress.is_over() {
            let child_kept = async {
                match progress.exit {
                    Some((_, at)) => sleep_until(at + CHILD_KEPT_FOR).await,
                    None => std::future::pending().await,
                }
            };
            let event = tokio::select! {
                event = progress.channel.next() => event,
                () = child_kept => break,
                () = self.let_go.cancelled() => break,
                () = about_to_be_cut.cancelled() => break,
            };
            if matches!(event, Event::Exit(_)) {
                self.pool.visit(&assignment.target, &pin).discard_spare();
            }
            progress.note(&event);
            self.record(&progress, timed_out);
        }
        if progress.is_over() {
            return;
        }
        let visit = self.pool.visit(&assignment.target, &pin);
        let handed_over = progress.meanwhile(errand::hand_over(&visit, &shell)).await;
        if !progress.is_over() {
            if !handed_over {
                warn!(execution.id = %self.entry.execution, "could not hand a command over; it may die at its next write");
            }
            progress.note(&Event::Broken);
        }
        self.record(&progress, timed_out);
    }

    /// Two attempts, of which the second follows only where it can do no harm.
    async fn start(&self, visit: &Visit, order: &Order) -> Result<Session, Failure> {
        let first = match self.attempt(visit, order).await? {
            Ok(session) => return Ok(session),
            Err(first) => first,
        };
        let may_have_started = match first {
            Attempt::NotStarted => None,
            Attempt::Unconfirmed(cause, sent_at) => match order.command.effect {
                Effect::ReadsOnly => None,
                Effect::Idempotent => Some(cause),
                Effect::Anything if Box::pin(self.is_proven_unstarted(visit, order, sent_at)).await => None,
                // The server may be running it, and two upgrades at once can wreck it.
                Effect::Anything => return Err(Failure::unknown(cause)),
            },
        };
        if may_have_started.is_none() {
            self.entry.proven_unsent();
        }
        let failure = match Box::pin(self.attempt(visit, order)).await {
            Ok(Ok(session)) => return Ok(session),
            Ok(Err(Attempt::Unconfirmed(cause, _))) => Failure::unknown(cause),
            Ok(Err(Attempt::NotStarted)) => {
                visit.distrust_logins();
                Failure::at(Stage::Session, "the shell ended before it had read the command")
            }
            Err(failure) => failure,
        };
        Err(may_have_started.map_or(failure, Failure::unknown))
    }

    /// The outer error proves that this attempt started nothing, and that another would do no better.
    async fn attempt(&self, visit: &Visit, order: &Order) -> Result<Result<Session, Attempt>, Failure> {
        let shell = match &order.command.question {
            Some(question) => Box::pin(visit.shell_after_asking(question)).left_future(),
            None => visit.shell(order.command.new_login).right_future(),
        };
        let shell = shell.instrument(info_span!("ssh.shell"));
        let too_late = || Failure::new(FailureKind::Busy, "the call's time ran out before the server gave a shell.");
        let shell = tokio::select! {
            biased;
            shell = before(order.deadline.map(|deadline| deadline - LAST_START), shell) => shell.ok_or_else(too_late)??,
            () = self.let_go.cancelled() => return Err(Failure::new(FailureKind::Busy, "Longarm is restarting.")),
        };
        self.entry.sending()?;
        visit.expect_more(order.command.next);
        self.holding.change(|state| state.process = shell.process().cloned());
        let sent_at = Instant::now();
        match shell.start(&order.command, order.deadline).await {
            Ok(session) => Ok(Ok(session)),
            Err(StartError::NotStarted) => Ok(Err(Attempt::NotStarted)),
            Err(StartError::CannotFork(said)) => Err(Failure::cannot_fork(&said)),
            Err(StartError::Unknown(cause)) => {
                visit.distrust_logins();
                Ok(Err(Attempt::Unconfirmed(cause, sent_at)))
            }
        }
    }

    async fn is_proven_unstarted(&self, visit: &Visit, order: &Order, sent_at: Instant) -> bool {
        let Some(process) = self.holding.change(|state| state.process.clone()) else { return false };
        let proof = before(order.deadline, errand::prove_unstarted(visit, &process, sent_at));
        self.let_go.run_until_cancelled(proof).await == Some(Some(true))
    }

    /// Reads output until the command is over or its caller's wait is, which is at `last` at the latest.
    async fn capture(&self, progress: &mut Progress, wait: Duration, last: Option<Instant>) {
        let at_most = |end: Instant| last.map_or(end, |last| last.min(end));
        let mut deadline = std::pin::pin!(sleep(Duration::ZERO));
        let mut let_go = std::pin::pin!(self.let_go.cancelled());
        deadline.as_mut().reset(at_most(progress.exit.map_or(progress.sent_at + wait, |(_, at)| at + CHILD_GRACE)));
        while !progress.is_over() {
            let event = tokio::select! {
                biased;
                // First, so that a flood cannot outlast the wait.
                () = &mut deadline => return,
                event = progress.channel.next() => event,
                () = &mut let_go => return,
            };
            if matches!(event, Event::Exit(_)) && progress.exit.is_none() && !progress.output_ended {
                deadline.as_mut().reset(at_most(Instant::now() + CHILD_GRACE));
            }
            progress.note(&event);
        }
    }

    /// Closes the record as soon as the exit is known, or can no longer be.
    fn record(&mut self, progress: &Progress, timed_out: bool) {
        if progress.exit.is_some() || progress.gone.is_some() {
            self.entry.close(Outcome {
                execution: self.entry.execution,
                ended_at: SystemTime::now(),
                duration: Some(progress.duration()),
                timed_out,
                undelivered: false,
                result: progress.exit_code().ok_or(FailureKind::OutcomeUnknown),
            });
        }
    }
}

async fn before<T>(deadline: Option<Instant>, work: impl Future<Output = T>) -> Option<T> {
    match deadline {
        Some(deadline) if deadline <= Instant::now() => None,
        Some(deadline) => timeout_at(deadline, work).await.ok(),
        None => Some(work.await),
    }
}
