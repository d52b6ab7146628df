//! Starting a caller's command, unless it repeats one that has been started. `machine` decides, and the rest carries out
//! its steps: `own_run` those of this call's run, and `earlier_run` those that concern an earlier call's.

mod earlier_run;
mod machine;
#[cfg(test)]
mod model;
mod own_run;

use longarm_executor::protocol::Command;
use secrecy::ExposeSecret;

use self::earlier_run::EarlierRun;
use self::machine::{Answer, Event, Machine, Rules, Step};
use self::own_run::Sent;
use super::Seen;
use super::keys::Key;
use crate::error::{Code, Error, Result};
use crate::executions::fingerprint;
use crate::fields::{ExecutionId, ServerId};
use crate::gate::{Call, Intent, Permit, Recorded};

pub struct Start<'a> {
    pub server: ServerId,
    pub command: Command,
    pub manner: Manner,
    /// With the variables of an interactive login.
    pub login_shell: bool,
    pub label: Option<&'a str>,
    pub idempotency_key: Option<&'a str>,
    /// For Longarm's own scripts: what the record's fingerprint is made of, and what a resent call would have the same.
    pub stands_for: Option<(&'a str, &'a [u8])>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Manner {
    /// The call waits for the command, and returns its result.
    Waited,
    /// The same, but the call's deadline does not shorten the command's own wait. If it passes first, the result stays
    /// owed, and the same call made again collects it.
    OutlastsCall,
    /// The call goes on afterwards, so the result counts as undelivered until its `Delivery`.
    AnsweredLater,
    Background,
}

impl Start<'_> {
    pub fn new(server: ServerId, command: Command) -> Self {
        Self {
            server,
            command,
            manner: Manner::Waited,
            login_shell: false,
            label: None,
            idempotency_key: None,
            stands_for: None,
        }
    }
}

pub struct Begun {
    pub id: ExecutionId,
    pub seen: Seen,
    /// This is the outcome of an earlier call, and nothing new ran.
    pub replayed: bool,
}

/// A call's request, and what tells a repeat of it.
struct Request<'a> {
    call: &'a Call,
    start: Start<'a>,
    /// One under each fingerprint key, the newest first.
    digests: Vec<Vec<u8>>,
    key: Option<Key<'a>>,
}

pub async fn start(call: &Call, start: Start<'_>) -> Result<Begun> {
    let request = Request::new(call, start);
    let begun = request.follow_machine().await;
    // No executor answers for a background job, so only its record can tell a retry that it never ran.
    if request.start.manner == Manner::Background && begun.is_err() {
        let _ = Box::pin(call.caller.app.outcomes.store(&call.caller.app.db)).await;
    }
    begun
}

impl<'a> Request<'a> {
    fn new(call: &'a Call, start: Start<'a>) -> Self {
        let input = start.command.stdin.as_ref().map(ExposeSecret::expose_secret).unwrap_or_default();
        let (text, input) = start.stands_for.unwrap_or((start.command.text.expose_secret(), input));
        // No command starts with a NUL.
        let options: &[u8] = if start.login_shell { b"\0login_shell\0" } else { b"" };
        let (whole, keys) = ([options, text.as_bytes(), b"\0", input].concat(), call.caller.app.keys.fingerprint.all());
        let digests = keys.iter().map(|key| fingerprint(key, call.caller.account(), &whole)).collect();
        let in_background = [u8::from(start.manner == Manner::Background)];
        let key = |key| Key::new(call, key, &[start.server.0.as_bytes(), &in_background[..], &whole].concat());
        Self { call, digests, key: start.idempotency_key.map(key), start }
    }

    /// Steps that most calls never take are boxed, so that a waiting call does not carry their state.
    async fn follow_machine(&self) -> Result<Begun> {
        let manner = self.start.manner;
        let mut machine = Machine::new(Rules {
            has_key: self.key.is_some(),
            claims: matches!(manner, Manner::Background | Manner::AnsweredLater),
            joins_any_job: manner == Manner::AnsweredLater,
        });
        let (mut permit, mut own_result, mut earlier) = (None, None, None::<Box<EarlierRun>>);
        let out_of_order = || Error::internal("a step came before the one that it needs");
        loop {
            let event = match machine.step() {
                Step::ReadKey => {
                    Event::KeyHeldBy(Box::pin(self.key.as_ref().ok_or_else(out_of_order)?.holder()).await?)
                }
                Step::Record => match self.record(machine.passed()).await? {
                    Recorded::Earlier(run) => Event::Earlier(run),
                    Recorded::Permit(granted) => {
                        permit = Some(granted);
                        Event::Done
                    }
                },
                Step::Claim => Box::pin(self.claim(permit.as_deref().ok_or_else(out_of_order)?, &machine)).await?,
                Step::Send => match self.send(*permit.take().ok_or_else(out_of_order)?, &machine).await? {
                    Sent::Repeats(run) => Event::Earlier(run),
                    Sent::Ran(begun) => {
                        own_result = Some(begun);
                        Event::Done
                    }
                },
                Step::Inspect(run) => {
                    Box::pin(earlier.insert(Box::pin(EarlierRun::find(self, run)).await?.into()).inspect()).await?
                }
                Step::Await(_) => Box::pin(earlier.as_mut().ok_or_else(out_of_order)?.wait()).await?,
                Step::AskServer(_) => Box::pin(earlier.as_mut().ok_or_else(out_of_order)?.ask_server()).await?,
                Step::Pass(_) => Box::pin(earlier.take().ok_or_else(out_of_order)?.pass()).await?,
                Step::Answer(Answer::Sent) => return own_result.map(|begun| *begun).ok_or_else(out_of_order),
                Step::Answer(answer) => return Box::pin(earlier_run::answer(earlier, answer)).await,
            };
            machine.advance(event);
        }
    }

    async fn record(&self, passed: &[ExecutionId]) -> Result<Recorded> {
        let Start { server, command, manner, label, stands_for, .. } = &self.start;
        let subject = stands_for.map_or(command.text.expose_secret(), |(subject, _)| subject);
        let background = *manner == Manner::Background;
        let intent = Intent { server: *server, subject, background, label: *label, digests: &self.digests, passed };
        Permit::record(self.call, intent).await
    }
}

fn hung_up() -> Error {
    Code::Unavailable.with("the caller hung up.")
}
