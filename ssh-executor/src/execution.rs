//! One command from admission to its real end, which may come long after its caller was answered.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, info_span, warn};

use crate::handover::hand_over;
use crate::ledger::Entry;
use crate::protocol::{End, Failure, FailureKind, Order, Outcome, Reply, Stage};
use crate::ssh::{Event, Pool, Session, StartError, Status, Visit};

/// How long a call waits for the output to end after the shell has exited.
const CHILD_GRACE: Duration = Duration::from_secs(2);
/// How long the channel is then kept for a child that still holds the output.
const CHILD_KEPT_FOR: Duration = Duration::from_secs(3600);
const LINK_BROKE: &str = "the connection to the server broke while it was running";

pub struct Execution {
    pub entry: Entry,
    pub pool: Arc<Pool>,
    /// Cancelled when the executor must let go of everything.
    pub let_go: CancellationToken,
}

/// How far a session has got.
#[derive(Default)]
struct Progress {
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
            Event::Stdout(_) | Event::Stderr(_) | Event::RequestAccepted | Event::RequestRefused => {}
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

    fn duration(&self, sent_at: Instant) -> Duration {
        self.exit.map_or_else(Instant::now, |(_, at)| at) - sent_at
    }
}

impl Execution {
    pub async fn run(mut self, order: Order, caller: oneshot::Sender<Result<Reply, Failure>>) {
        let visit = self.pool.visit(&order.assignment.target, &order.pin);
        let mut session = match self.start(&visit, &order).await {
            Ok(session) => session,
            Err(failure) => {
                self.entry.close(Outcome::failed(self.entry.execution, failure.kind));
                let _ = caller.send(Err(failure));
                return;
            }
        };
        let Order { assignment, pin, command } = order;
        let wait = command.wait;
        drop(command);

        let mut progress =
            Progress { exit: session.early_exit.map(|status| (status, Instant::now())), ..Progress::default() };
        self.capture(&mut session, &mut progress, wait).instrument(info_span!("ssh.command")).await;
        let Session { mut channel, shell, sent_at, output, .. } = session;
        let timed_out = progress.end() == Some(End::TimedOut);
        self.record(&progress, sent_at, timed_out);
        if !progress.is_over() {
            self.let_go = self.let_go.child_token();
            self.entry.becomes_job(self.let_go.clone());
        }
        let _ = caller.send(progress.end().ok_or_else(|| Failure::unknown(LINK_BROKE)).map(|end| Reply {
            end,
            stdout: output.stdout.finish(progress.output_ended),
            stderr: output.stderr.finish(progress.output_ended),
            duration: progress.duration(sent_at),
        }));
        if progress.is_over() {
            // In this order, so that the next shell has room on a login that takes only one session.
            drop(channel);
            return drop(visit);
        }
        drop(visit);

        // One unread channel would stall its whole connection, so a job is drained to its end.
        while !progress.is_over() {
            let child_kept = async {
                match progress.exit {
                    Some((_, at)) => sleep_until(at + CHILD_KEPT_FOR).await,
                    None => std::future::pending().await,
                }
            };
            let event = tokio::select! {
                event = channel.next() => event,
                () = child_kept => break,
                () = self.let_go.cancelled() => break,
            };
            if matches!(event, Event::Exit(_)) {
                self.pool.visit(&assignment.target, &pin).discard_spare();
            }
            progress.note(&event);
            self.record(&progress, sent_at, timed_out);
        }
        if progress.is_over() {
            return;
        }
        let visit = self.pool.visit(&assignment.target, &pin);
        let mut handing_over = Box::pin(hand_over(&visit, &shell));
        let handed_over = loop {
            tokio::select! {
                done = &mut handing_over => break done,
                event = channel.next(), if !progress.is_over() => progress.note(&event),
            }
        };
        if !handed_over && !progress.is_over() {
            warn!(execution.id = %self.entry.execution, "could not hand a command over; it may die at its next write");
        }
        progress.gone.get_or_insert(Gone::Broken);
        self.record(&progress, sent_at, timed_out);
    }

    async fn start(&self, visit: &Visit, order: &Order) -> Result<Session, Failure> {
        for _ in 0..2 {
            let shell = tokio::select! {
                biased;
                shell = visit.shell(order.command.new_login).instrument(info_span!("ssh.shell")) => shell?,
                () = self.let_go.cancelled() => return Err(Failure::new(FailureKind::Busy, "Longarm is restarting.")),
            };
            self.entry.sending()?;
            visit.expect_more();
            match shell.start(&order.command).await {
                Ok(session) => return Ok(session),
                Err(StartError::NotStarted) => self.entry.proven_unsent(),
                // Never retried: the server may be running it, and two upgrades at once can wreck it.
                Err(StartError::Unknown(cause)) => {
                    visit.distrust_logins();
                    return Err(Failure::unknown(cause));
                }
            }
        }
        visit.distrust_logins();
        Err(Failure::at(Stage::Session, "the shell ended before it had read the command"))
    }

    /// Reads output until the command is over or its caller's wait is.
    async fn capture(&self, session: &mut Session, progress: &mut Progress, wait: Duration) {
        let mut deadline = std::pin::pin!(sleep(Duration::ZERO));
        let mut let_go = std::pin::pin!(self.let_go.cancelled());
        deadline.as_mut().reset(progress.exit.map_or(session.sent_at + wait, |(_, at)| at + CHILD_GRACE));
        while !progress.is_over() {
            let event = tokio::select! {
                biased;
                // First, so that a flood cannot outlast the wait.
                () = &mut deadline => return,
                event = session.channel.next() => event,
                () = &mut let_go => return,
            };
            match &event {
                Event::Stdout(packet) => session.output.stdout.push(packet),
                Event::Stderr(packet) => session.output.push_stderr(packet),
                Event::Exit(_) if progress.exit.is_none() && !progress.output_ended => {
                    deadline.as_mut().reset(Instant::now() + CHILD_GRACE);
                }
                _ => {}
            }
            progress.note(&event);
        }
    }

    /// Closes the record as soon as the exit is known, or can no longer be.
    fn record(&mut self, progress: &Progress, sent_at: Instant, timed_out: bool) {
        if progress.exit.is_some() || progress.gone.is_some() {
            self.entry.close(Outcome {
                execution: self.entry.execution,
                ended_at: SystemTime::now(),
                duration: Some(progress.duration(sent_at)),
                timed_out,
                result: progress.exit_code().ok_or(FailureKind::OutcomeUnknown),
            });
        }
    }
}
