//! One server's kept logins and its spare shells.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use tracing::{Instrument, debug, info_span};

use super::dial::Dialer;
use super::login::{Login, Miss, Slot};
use super::shell::Shell;
use super::spare::Spare;
use crate::protocol::{Failure, Next, Question, Target};
use crate::{HostKey, Settings};

const TEND_EVERY: Duration = Duration::from_secs(1);
const RENEW_BEFORE: Duration = Duration::from_secs(4);
/// Nothing has been sent yet, so giving up early on a kept login costs only a new one.
const SILENT_SECONDS: usize = 3;
/// With a second channel open, a tool of two steps can start the shell for its second during its first.
const SPARES: usize = 2;
/// Work ahead of time waits this long, so that it does not compete with a quick command or with its reply.
const STAND_BACK: Duration = Duration::from_millis(2);
const STAND_BACK_FOR_FLEET: Duration = Duration::from_millis(400);

pub struct Server {
    target: Target,
    pin: HostKey,
    dialer: Arc<Dialer>,
    settings: Arc<Settings>,
    state: Mutex<State>,
    /// Callers share one login attempt, and its failure: the value is the last one, with its time.
    dialing: tokio::sync::Mutex<Option<(Instant, Failure)>>,
}

#[derive(Default)]
struct State {
    /// Oldest first.
    logins: Vec<Arc<Login>>,
    /// Only the first has its shell started ahead of time.
    spares: VecDeque<Spare>,
    next: Next,
    visits: usize,
    /// When a command last started. `None` turns off all work ahead of time.
    used_at: Option<Instant>,
}

/// One caller's wait on a server. When the last visit ends, the next shell is started.
pub struct Visit(Arc<Server>);

impl Server {
    pub fn new(target: Target, pin: HostKey, dialer: Arc<Dialer>, settings: Arc<Settings>) -> Self {
        Self { target, pin, dialer, settings, state: Mutex::default(), dialing: tokio::sync::Mutex::default() }
    }

    pub fn visit(self: &Arc<Self>) -> Visit {
        self.state.lock().visits += 1;
        Visit(self.clone())
    }

    pub fn is_idle(&self) -> bool {
        let state = self.state.lock();
        state.visits == 0 && state.logins.is_empty()
    }

    pub fn forget(&self) {
        let mut state = self.state.lock();
        *state = State { visits: state.visits, ..State::default() };
    }

    /// One round of upkeep: drops expired logins, and makes the next one while the server is in use.
    pub async fn tend(&self) {
        let reuse = self.settings.login_reuse;
        sleep(TEND_EVERY).await;
        let due = {
            let state = self.current();
            let renew_at = reuse - RENEW_BEFORE.min(reuse / 2);
            state.used_at.is_some_and(|at| at.elapsed() < self.settings.keep_warm)
                && state.logins.last().is_some_and(|newest| newest.authenticated_at.elapsed() >= renew_at)
        };
        if !due {
            return;
        }
        let login = self.dialer.log_in(&self.target, &self.pin).await;
        let mut state = self.current();
        match login {
            Ok(login) if state.used_at.is_some() => {
                state.logins.push(Arc::new(login));
                state.spares.clear();
                self.prepare(&mut state);
            }
            Ok(_) => {}
            Err(failure) => {
                debug!(server.id = %self.target.server, ?failure, "could not log in ahead of time");
                state.used_at = None;
            }
        }
    }

    /// The state, without whatever may take no more commands.
    fn current(&self) -> parking_lot::MutexGuard<'_, State> {
        let mut state = self.state.lock();
        state.logins.retain(|login| login.takes_commands(self.settings.login_reuse));
        state.spares.retain(|spare| spare.login.takes_commands(self.settings.login_reuse));
        state
    }

    /// Opens the spare channels. A launcher starts only while nobody waits: under load that would cost throughput,
    /// and it must see what the last command did to the start-up files.
    fn prepare(&self, state: &mut State) {
        if state.used_at.is_none() {
            return;
        }
        let pause = if state.next == Next::Later { STAND_BACK_FOR_FLEET } else { STAND_BACK };
        while state.spares.len() < SPARES
            && let Some(slot) = state.free_slot()
        {
            state.spares.push_back(Spare::open(slot, self.settings.session_timeout, pause));
        }
        if (state.visits == 0 || state.next == Next::AtOnce)
            && let Some(spare) = state.spares.front()
        {
            spare.launch(pause);
        }
    }

    async fn kept_shell(&self) -> Result<Option<Shell>, Failure> {
        loop {
            let (spare, slot) = {
                let mut state = self.current();
                let spare = state.spares.pop_front();
                let slot = if spare.is_none() { state.free_slot() } else { None };
                (spare, slot)
            };
            let (login, attempt) = match (spare, slot) {
                (Some(spare), _) => (spare.login.clone(), spare.claim().left_future()),
                (None, Some(slot)) => (slot.0.clone(), self.shell_in(slot).right_future()),
                (None, None) => return Ok(None),
            };
            let attempt = tokio::select! {
                biased;
                attempt = attempt => attempt,
                () = login.falls_silent(SILENT_SECONDS) => Err(Miss::Broken),
            };
            match attempt {
                Ok(shell) => return Ok(Some(shell)),
                Err(Miss::Stale | Miss::NoRoom) => {}
                Err(Miss::Broken) => self.forget(),
                Err(miss @ Miss::NoShell(_)) => {
                    self.forget();
                    return Err(miss.into());
                }
            }
        }
    }

    async fn shell_in(&self, slot: Slot) -> Result<Shell, Miss> {
        let deadline = self.settings.session_timeout;
        Shell::launch(slot.open(deadline).await?, deadline).await
    }

    async fn fresh_slot(&self, replace: bool) -> Result<Slot, Failure> {
        Ok(self.adopt(self.dialer.log_in(&self.target, &self.pin).await?, replace))
    }

    fn adopt(&self, login: Login, replace: bool) -> Slot {
        let slot = login.first_slot();
        let mut state = self.current();
        if replace {
            (state.logins, state.spares) = Default::default();
        }
        state.logins.push(slot.0.clone());
        slot
    }

    async fn first_shell(&self, slot: Slot) -> Result<Shell, Failure> {
        let login = slot.0.clone();
        self.shell_in(slot).instrument(info_span!("ssh.launch")).await.map_err(|miss| {
            login.retire();
            miss.into()
        })
    }
}

impl Visit {
    /// After `new_login`, later commands use the new login too.
    pub async fn shell(&self, new_login: bool) -> Result<Shell, Failure> {
        let server = &self.0;
        if new_login || server.settings.login_reuse.is_zero() {
            return server.first_shell(Box::pin(server.fresh_slot(true)).await?).await;
        }
        let arrived_at = Instant::now();
        loop {
            if let Some(shell) = server.kept_shell().await? {
                return Ok(shell);
            }
            let mut last_failure = server.dialing.lock().await;
            if let Some((_, failure)) = last_failure.as_ref().filter(|(at, _)| *at > arrived_at) {
                return Err(failure.clone());
            }
            if server.current().logins.iter().any(|login| login.has_room()) {
                continue;
            }
            let slot = Box::pin(server.fresh_slot(false)).await;
            *last_failure = slot.as_ref().err().map(|failure| (Instant::now(), failure.clone()));
            drop(last_failure);
            return server.first_shell(slot?).await;
        }
    }

    pub async fn shell_after_asking(&self, question: &Question) -> Result<Shell, Failure> {
        let server = &self.0;
        let login = server.dialer.ask_and_log_in(&server.target, &server.pin, question).await?;
        server.first_shell(server.adopt(login, true)).await
    }

    /// The server gives shells, so it is worth getting the next one ready while this command runs.
    pub fn expect_more(&self, next: Next) {
        if next == Next::NotSoon {
            return;
        }
        let mut state = self.0.current();
        (state.used_at, state.next) = (Some(Instant::now()), next);
        self.0.prepare(&mut state);
    }

    /// A link that died silently has probably taken its siblings with it.
    pub fn distrust_logins(&self) {
        self.0.forget();
    }

    /// The waiting shell started before a job ended, and may have missed its changes.
    pub fn discard_spare(&self) {
        self.0.state.lock().spares.pop_front();
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        let mut state = self.0.current();
        state.visits -= 1;
        self.0.prepare(&mut state);
    }
}

impl State {
    fn free_slot(&self) -> Option<Slot> {
        self.logins.iter().rev().find_map(Login::slot)
    }
}
