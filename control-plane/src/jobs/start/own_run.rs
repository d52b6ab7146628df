//! Claiming and sending a call's own run.

use std::time::Duration;

use longarm_executor::protocol::{
    Command, End, Failure, FailureKind, HELD_AFTER_END, JobTerms, PAGED_FOR, Reading, Reply,
};
use secrecy::ExposeSecret;
use tokio::time::{Instant, sleep, timeout};

use super::machine::{Event, Machine};
use super::{Begun, Manner, Request, hung_up};
use crate::error::{Code, Error, Result};
use crate::executions::Closing;
use crate::fields::ExecutionId;
use crate::gate::{Permit, Ran};
use crate::jobs::delivery::was_given_up;
use crate::jobs::job::ASK_AGAIN;
use crate::jobs::notes::{self, Claim, Facts, note};
use crate::jobs::{Delivery, Seen, report_loss, spool};
use crate::script::{compact, evaluating};

/// Less than a call has left after its deadline.
const NOTE_AWAITED_FOR: Duration = Duration::from_millis(700);
const NOTE_TRIED_FOR: Duration = Duration::from_secs(600);

pub enum Sent {
    Ran(Box<Begun>),
    /// Nothing was sent, because of this earlier run.
    Repeats(ExecutionId),
}

impl Request<'_> {
    pub(super) async fn claim(&self, permit: &Permit, machine: &Machine) -> Result<Event> {
        let (id, start) = (permit.execution(), &self.start);
        let claim = Claim {
            digests: &self.digests,
            passed: machine.passed(),
            plain_text: start.command.reading == Reading::Plain,
            answered_within: start.command.wait,
        };
        let is_ours = async {
            if let Some(key) = &self.key
                && !key.claim(id, machine.free_key()).await?
            {
                return Ok(false);
            }
            if machine.claims() { notes::claim(self.call, id, claim).await } else { Ok(true) }
        };
        if is_ours.await.inspect_err(|error: &Error| permit.close(Closing::now(Err(error.code))))? {
            return Ok(Event::Done);
        }
        permit.close(Closing::now(Err(Code::AlreadyRunning)));
        Ok(Event::Outrun)
    }

    pub(super) async fn send(&self, permit: Permit, machine: &Machine) -> Result<Sent> {
        let id = permit.execution();
        self.require_wanted(id, machine).await.inspect_err(|error| permit.close(Closing::now(Err(error.code))))?;
        let sent = match self.start.manner {
            Manner::Background => Box::pin(self.launch(permit)).await,
            _ => self.run(permit, machine.passed()).await,
        };
        if let Err(error) = &sent
            && matches!(error.code, Code::OutcomeUnknown | Code::AccessRevoked)
        {
            Box::pin(self.note_loose_end(id, error.code)).await;
        }
        let is_delivered = match (&sent, self.start.manner) {
            (_, Manner::AnsweredLater) | (Ok(Sent::Repeats(_)), _) => false,
            (Ok(Sent::Ran(begun)), _) => begun.seen.has_output,
            // A retry of a launch that was never confirmed must find out what became of it.
            (Err(error), manner) => manner != Manner::Background || error.code != Code::OutcomeUnknown,
        };
        if machine.claims() && is_delivered {
            Box::pin(Delivery { jobs: vec![id], ..Delivery::default() }.note(self.call)).await;
        }
        sent
    }

    async fn require_wanted(&self, id: ExecutionId, machine: &Machine) -> Result<()> {
        if !machine.claims() && self.key.is_none() && was_given_up(self.call).await? {
            if !self.call.clearance.as_ref().is_some_and(|clearance| clearance.has_approval()) {
                return Err(Code::Unavailable.with(
                    "a call with this id was cancelled before this one began, so nothing ran. It is safe to retry.",
                ));
            }
            // It has spent the approval, so its retry cannot run, and wants this run's result.
            Box::pin(self.note_undelivered(id)).await?;
        }
        if self.call.hang_up.is_cancelled() { Err(hung_up()) } else { Ok(()) }
    }

    fn command(&self) -> Command {
        let mut command = self.start.command.clone();
        if self.start.login_shell {
            let login: String = compact(include_str!("login_shell.sh")).collect();
            command.text = (login + &evaluating(command.text.expose_secret())).into();
        }
        command
    }

    async fn launch(&self, permit: Permit) -> Result<Sent> {
        let id = permit.execution();
        let seen = spool::launch(self.call, permit, &self.command()).await?;
        let _ = note(self.call, id, Facts { process: seen.reply.process.as_ref(), ..Facts::default() }).await;
        Ok(Sent::Ran(Begun { id, seen, replayed: false }.into()))
    }

    async fn run(&self, permit: Permit, passed: &[ExecutionId]) -> Result<Sent> {
        let (call, start, id) = (self.call, &self.start, permit.execution());
        let kept_for = match start.manner {
            _ if self.key.is_some() => Duration::MAX,
            Manner::AnsweredLater => start.command.wait + PAGED_FOR,
            _ => Duration::ZERO,
        };
        let outlasts_call = start.manner == Manner::OutlastsCall;
        let permit = if outlasts_call { permit.without_deadline() } else { permit };
        let command = Command {
            job: Some(JobTerms {
                digest: self.digests[0].clone(),
                kept_for,
                passed: passed.iter().map(|run| run.0).collect(),
            }),
            wait: if outlasts_call { start.command.wait } else { call.end_of(start.command.wait) - Instant::now() },
            ..self.command()
        };
        // Dropping the wait is what tells the executor that the result is undelivered.
        let ran = tokio::select! {
            biased;
            () = call.hang_up.cancelled() => None,
            ran = call.act(permit, command) => Some(ran),
            () = call.nears_deadline(Duration::ZERO), if outlasts_call => None,
        };
        match ran {
            Some(Ok(Ran { reply: Err(Failure { kind: FailureKind::Repeats, message }), .. })) => {
                let earlier = ExecutionId(message.parse().map_err(Error::internal)?);
                Box::pin(self.note_undelivered(earlier)).await.map(|()| Sent::Repeats(earlier))
            }
            Some(Err(Error { code: Code::AlreadyRunning, execution: Some(earlier), .. })) => Ok(Sent::Repeats(earlier)),
            Some(ran) => {
                let reply = ran?.reply()?;
                if reply.end.is_running() || call.hang_up.is_cancelled() {
                    Box::pin(self.note_job(id, &reply)).await;
                }
                Ok(Sent::Ran(Begun { id, seen: Seen { reply, has_output: true }, replayed: false }.into()))
            }
            None => {
                let reply = Reply::without_output(End::TimedOut, call.caller.age());
                // A person may have to allow the call that collects the result.
                let collected_within = if call.hang_up.is_cancelled() { Duration::ZERO } else { HELD_AFTER_END };
                let undelivered = Some((start.command.wait + collected_within) * u32::from(outlasts_call));
                // If this fails, the executor still knows.
                let _ = Box::pin(note(call, id, Facts { undelivered, ..self.facts() })).await;
                match call.hang_up.is_cancelled() {
                    true => Err(hung_up()),
                    false => {
                        Ok(Sent::Ran(Begun { id, seen: Seen { reply, has_output: false }, replayed: false }.into()))
                    }
                }
            }
        }
    }

    pub(super) fn facts(&self) -> Facts<'_> {
        Facts { digest: Some(&self.digests[0]), ..Facts::default() }
    }

    /// For an earlier run that only its executor knows to be undelivered, as after the death of a replica.
    pub(super) async fn note_undelivered(&self, run: ExecutionId) -> Result<()> {
        note(self.call, run, Facts { undelivered: Some(Duration::ZERO), unless_noted: true, ..self.facts() }).await
    }

    /// The command has run, so a stalled database must neither keep the answer back nor let a repeat overlook the job.
    async fn note_job(&self, id: ExecutionId, reply: &Reply) {
        let undelivered = self.call.hang_up.is_cancelled().then_some(Duration::ZERO);
        let (call, digest) = (self.call.clone(), self.digests[0].clone());
        let (process, cancels) = (reply.process.clone(), reply.cancelled.into());
        let noted = tokio::spawn(timeout(NOTE_TRIED_FOR, async move {
            let facts =
                || Facts { digest: Some(&digest), process: process.as_ref(), cancels, undelivered, ..Facts::default() };
            while note(&call, id, facts()).await.is_err() {
                sleep(ASK_AGAIN).await;
            }
        }));
        let _ = timeout(NOTE_AWAITED_FOR, noted).await;
    }

    /// The command may be running although its call has failed, so a repeat must find it.
    async fn note_loose_end(&self, id: ExecutionId, code: Code) {
        let _ = note(self.call, id, self.facts()).await;
        if code == Code::OutcomeUnknown {
            report_loss(self.call, id).await;
        }
    }
}
