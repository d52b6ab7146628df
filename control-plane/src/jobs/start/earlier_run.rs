//! Finding out how an earlier run of the same request stands, and answering from it.

use std::time::Duration;

use longarm_executor::protocol::{CHILD_GRACE, End, View};
use tokio::time::{Instant, sleep};

use super::machine::{Answer, Earlier, Event, Fate, Process};
use super::{Begun, Manner, Request, hung_up};
use crate::error::{Code, Error, Result};
use crate::executions::Closing;
use crate::fields::ExecutionId;
use crate::jobs::job::ASK_AGAIN;
use crate::jobs::notes::{self, note};
use crate::jobs::{Delivery, Job, Seen, report_loss};

/// How long an open record may go without its executor knowing of it. Its order may be on its way, or its outcome.
const SILENCE_BORNE_FOR: Duration = Duration::from_secs(4);

pub struct EarlierRun<'a> {
    request: &'a Request<'a>,
    job: Job,
    seen: Option<Seen>,
    /// Why it could not be read, or its server not asked.
    trouble: Option<Error>,
}

impl<'a> EarlierRun<'a> {
    pub async fn find(request: &'a Request<'a>, run: ExecutionId) -> Result<Self> {
        Ok(Self { request, job: Job::find_any(request.call, run).await?, seen: None, trouble: None })
    }

    pub async fn inspect(&mut self) -> Result<Event> {
        let fate = self.look(View::default()).await?;
        if self.seen.as_ref().is_some_and(|seen| seen.reply.undelivered) && !self.job.owes_result {
            self.request.note_undelivered(self.job.id).await?;
            self.job = Job::find_any(self.request.call, self.job.id).await?;
        }
        Ok(self.found(fate))
    }

    pub async fn wait(&mut self) -> Result<Event> {
        let start = &self.request.start;
        let end = self.request.call.end_of(start.command.wait * u32::from(start.manner != Manner::Background));
        loop {
            // In short waits, since a look does not end for a shell that has exited and left a child behind.
            let (wait, command) = (CHILD_GRACE.min(end - Instant::now()), &start.command);
            let view = View { most_chars: command.max_output_chars, room: command.room, wait, ..View::default() };
            let fate = self.look(view).await?;
            let has_exited = self.seen.as_ref().is_some_and(|seen| seen.reply.end.exit_code().is_some());
            if fate != Fate::Running || has_exited || Instant::now() >= end {
                return Ok(self.found(fate));
            }
        }
    }

    pub async fn ask_server(&mut self) -> Result<Event> {
        let Some(process) = self.job.process() else { return Ok(Event::Process(Process::Gone)) };
        let call = self.request.call.as_job_tool("get_job");
        let asked = async {
            let permit = call.permit(self.job.server_id, &self.job.id.to_string()).await?;
            match &*call.act(permit, process.ask_if_alive()).await?.reply()?.stdout.head {
                "alive\n" => Ok(Process::Alive),
                "gone\n" => Ok(Process::Gone),
                _ => Err(crate::script::unreadable()),
            }
        };
        let process = asked.await;
        Ok(Event::Process(self.unless_trouble(process)?.unwrap_or(Process::Unreachable)))
    }

    pub async fn pass(self) -> Result<Event> {
        let is_over = self.seen.as_ref().is_none_or(|seen| !seen.has_output || !seen.reply.end.is_running());
        if self.job.is_noted {
            notes::release(self.request.call, self.job.id, is_over).await?;
        }
        Ok(Event::Done)
    }

    fn found(&self, fate: Fate) -> Event {
        // A background job that was seen to start can end unseen only by a reboot or a kill, which is no fault of Longarm's.
        let loss_reported = self.job.loss_reported || self.job.is_background() && self.job.process.is_some();
        Event::Found(Earlier { fate, is_job: self.job.is_noted, is_owed: self.job.owes_result, loss_reported })
    }

    /// An open record alone proves nothing, so this looks until an executor or the server has an answer.
    async fn look(&mut self, view: View) -> Result<Fate> {
        let call = self.request.call;
        // A server is asked about a launch until that is confirmed or forbidden, which `spool` bounds.
        let patience =
            if self.job.is_background() { crate::jobs::spool::LONGEST_LAUNCH * 2 } else { SILENCE_BORNE_FOR };
        let (give_up_at, mut pause) = (call.end_of(patience + view.wait), ASK_AGAIN);
        loop {
            let looked = call.hang_up.run_until_cancelled(self.job.look_if_it_ran(call, view.clone())).await;
            let Some(seen) = self.unless_trouble(looked.ok_or_else(hung_up)?)? else { return Ok(Fate::Unreadable) };
            self.seen = seen;
            match self.seen.as_ref().map(|seen| (seen.reply.end, seen.has_output)) {
                None => return Ok(Fate::NeverRan),
                Some((End::Lost, _)) => return Ok(Fate::Lost),
                Some((End::TimedOut, true)) => return Ok(self.running_or_starting().await),
                Some((End::TimedOut, false)) if Instant::now() + pause < give_up_at => sleep(pause).await,
                Some((End::TimedOut, false)) => return Ok(self.withdraw().await),
                Some((End::ChildHoldsOutput(_), true)) if self.job.is_a_command => return Ok(Fate::Running),
                Some(_) => return Ok(Fate::Ended),
            }
            // Each look at a server leaves a record.
            pause *= 1 + u32::from(self.job.is_background());
        }
    }

    async fn running_or_starting(&self) -> Fate {
        if !self.seen.as_ref().is_some_and(|seen| seen.reply.is_starting) {
            return Fate::Running;
        }
        // It will be inspected again, if there is time.
        tokio::select! {
            biased;
            () = self.request.call.nears_deadline(ASK_AGAIN) => Fate::Unreadable,
            () = sleep(ASK_AGAIN) => Fate::Starting,
        }
    }

    /// For an open record that no executor owns up to. If its executor is there, the order never reached it.
    async fn withdraw(&mut self) -> Fate {
        let (app, job) = (&self.request.call.caller.app, &self.job);
        let Some(executor) = app.executors.named(job.executor_boot_id) else { return Fate::Lost };
        if !executor.withdraw(job.id.0).await.unwrap_or(false) {
            return Fate::Lost;
        }
        app.outcomes.queue(job.id, job.executor_boot_id, Closing::now(Err(Code::Unavailable)));
        self.seen = None;
        Fate::NeverRan
    }

    /// Keeps an error for the answer, unless it ends the call whatever the earlier run has done.
    fn unless_trouble<T>(&mut self, result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(error) if error.code == Code::AccessRevoked => Err(error),
            result => Ok(result.map_err(|error| self.trouble = Some(error)).ok()),
        }
    }
}

/// Any answer but `Answer::Sent`.
pub async fn answer(earlier: Option<Box<EarlierRun<'_>>>, answer: Answer) -> Result<Begun> {
    let crowded = || {
        Code::Unavailable.with("too many calls with this command are under way, so nothing ran. It is safe to retry.")
    };
    let EarlierRun { request, seen, trouble, .. } = *earlier.ok_or_else(crowded)?;
    let (call, manner) = (request.call, request.start.manner);
    let trouble = || trouble.map_or(Code::Unavailable, |error| error.code);
    let (run, code, message) = match answer {
        Answer::Sent | Answer::TooCrowded => return Err(crowded()),
        Answer::Replay(id) => {
            let seen = seen.ok_or_else(crowded)?;
            let is_still_owed = manner == Manner::OutlastsCall && seen.reply.end == End::TimedOut && !seen.reply.cancelled;
            if manner != Manner::AnsweredLater && !is_still_owed {
                Delivery::of_earlier(id).note(call).await;
            }
            return Ok(Begun { id, seen, replayed: true });
        }
        Answer::CannotTell => {
            let code = Some(trouble()).filter(|code| *code == Code::SshConnectionFailed || *code == Code::HostKeyChanged);
            return Err(code.unwrap_or(Code::Unavailable).with(
                "an earlier run of this command may still go on, and its server could not be asked, so nothing ran. It is \
                 safe to retry; get_server shows what is wrong.",
            ));
        }
        Answer::AlreadyRunning(run) => (run, Code::AlreadyRunning, format!(
            "this command is still running on that server, as job {run}, so it was not started again. Follow it with \
             get_job, or end it with cancel_job."
        )),
        Answer::RunningUnwatched(run) => (run, Code::AlreadyRunning, format!(
            "this command is still running on that server, as job {run}, so it was not started again. Longarm has lost \
             touch with it, as at a restart, so its output and exit code cannot be read. Check its effects on the server, \
             or end it with cancel_job."
        )),
        Answer::Lost(run) => (run, Code::OutcomeUnknown,
            "an earlier call sent this command, and it may have run, but Longarm lost touch with it. Nothing new ran. Check \
             its effects on the server before sending it again.".to_owned(),
        ),
        Answer::Unreadable(run) => (run, Code::OutcomeUnknown, format!(
            "an earlier call may have run this command, and its outcome cannot be read now ({}). Nothing new ran. Try get_job.",
            trouble()
        )),
    };
    if matches!(answer, Answer::Lost(_) | Answer::RunningUnwatched(_)) {
        let _ = note(call, run, request.facts()).await;
        report_loss(call, run).await;
        if manner != Manner::AnsweredLater {
            Delivery::of_earlier(run).note(call).await;
        }
    }
    Err(code.with(message).of(run))
}
