//! One authenticated connection, and the sessions that it has room for.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use futures::FutureExt;
use russh::client::Handle;
use tokio::time::{Instant, sleep, timeout};

use tokio_util::sync::CancellationToken;

use super::channel::Channel;
use super::handshake::Client;
use super::link::{Carrier, LinkGuard};
use crate::protocol::{Failure, Stage};

const FAREWELL_WAIT: Duration = Duration::from_secs(2);

pub struct Login {
    /// Taken only by `drop`.
    connection: Option<(Handle<Client>, LinkGuard)>,
    pub authenticated_at: Instant,
    /// Its shells are root's, through sudo.
    pub sudo: bool,
    /// The answer to the question that was put before it, if any.
    pub sshd_said: String,
    sessions: AtomicUsize,
    /// A refusal lowers it.
    most_sessions: AtomicUsize,
    retired: AtomicBool,
    silent: AtomicBool,
}

/// Room for one session. It keeps its login open.
pub struct Slot(pub Arc<Login>);

/// Why a login gave no shell. Nothing of a command has been sent.
pub enum Miss {
    NoRoom,
    /// The server closed a channel or a shell that was not in use yet; that says nothing about the next one.
    Stale,
    Broken,
    /// The cause, quoting the server.
    NoShell(String),
}

impl From<Miss> for Failure {
    fn from(miss: Miss) -> Self {
        let cause = match &miss {
            Miss::NoRoom => "the server allows no session for this user (see its MaxSessions)",
            Miss::Stale => "the server closed the session before a shell could start",
            Miss::Broken => "the connection broke before a shell started",
            Miss::NoShell(cause) if cause.contains("fork") => return Self::cannot_fork(cause),
            Miss::NoShell(cause) if cause.contains("sudo") => {
                let remedy = "With sudo set, that user needs sudo for any command, with no password and no terminal: \
                              `USER ALL=(ALL) NOPASSWD: ALL`.";
                return Self::with_remedy(Stage::Session, cause, remedy);
            }
            Miss::NoShell(cause) => cause,
        };
        Self::at(Stage::Session, cause)
    }
}

impl Login {
    pub fn new(handle: Handle<Client>, link: LinkGuard, most_sessions: usize, sudo: bool, sshd_said: String) -> Self {
        Self {
            connection: Some((handle, link)),
            authenticated_at: Instant::now(),
            sudo,
            sshd_said,
            sessions: AtomicUsize::new(0),
            most_sessions: AtomicUsize::new(most_sessions),
            retired: AtomicBool::new(false),
            silent: AtomicBool::new(false),
        }
    }

    fn connection(&self) -> &(Handle<Client>, LinkGuard) {
        self.connection.as_ref().expect("present until dropped")
    }

    pub fn about_to_be_cut(&self) -> CancellationToken {
        self.connection().1.about_to_be_cut()
    }

    /// Makes this login the way to another server.
    pub async fn jump_to(self, host: &str, port: u16) -> Result<Carrier, Failure> {
        let (handle, link) = self.connection();
        link.acknowledge_at_once();
        let channel = handle.channel_open_direct_tcpip(host, port.into(), "127.0.0.1", 0).await.map_err(|error| {
            let remedy = "Check the address as the jump host sees it, and that its sshd has AllowTcpForwarding.";
            let cause = format!("the jump host does not connect to {host} port {port} ({:.200})", error.to_string());
            Failure::with_remedy(Stage::Connect, cause, remedy)
        })?;
        Ok(Carrier::Indirect {
            stream: Box::new(channel.into_stream()),
            about_to_be_cut: self.about_to_be_cut(),
            keeps: Arc::new(self),
        })
    }

    pub fn takes_commands(&self, reuse: Duration) -> bool {
        !self.retired.load(Ordering::Relaxed)
            && !self.connection().0.is_closed()
            && self.authenticated_at.elapsed() < reuse
    }

    pub fn retire(&self) {
        self.retired.store(true, Ordering::Relaxed);
    }

    pub fn first_slot(self) -> Slot {
        self.sessions.store(1, Ordering::Relaxed);
        Slot(Arc::new(self))
    }

    pub fn has_room(&self) -> bool {
        self.sessions.load(Ordering::Relaxed) < self.most_sessions.load(Ordering::Relaxed)
    }

    pub fn slot(self: &Arc<Self>) -> Option<Slot> {
        let most = self.most_sessions.load(Ordering::Relaxed);
        let taken = self.sessions.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |n| (n < most).then_some(n + 1));
        taken.ok().map(|_| Slot(self.clone()))
    }

    /// Completes once the server has answered nothing, not even pings, for that many seconds.
    pub async fn falls_silent(&self, seconds: usize) {
        let (handle, link) = self.connection();
        let (mut reads, mut quiet) = (link.reads(), 0);
        while quiet < seconds {
            sleep(Duration::from_secs(1)).await;
            let before = std::mem::replace(&mut reads, link.reads());
            quiet = if reads == before { quiet + 1 } else { 0 };
            let _ = handle.send_keepalive(true).now_or_never();
        }
        self.silent.store(true, Ordering::Relaxed);
        self.retire();
    }
}

impl Drop for Login {
    fn drop(&mut self) {
        if let Some((handle, link)) = self.connection.take()
            && !*self.silent.get_mut()
        {
            tokio::spawn(timeout(FAREWELL_WAIT, async move {
                let _ = handle.disconnect(russh::Disconnect::ByApplication, "", "").await;
                let _ = handle.await;
                drop(link);
            }));
        }
    }
}

impl Slot {
    pub async fn open(self, deadline: Duration) -> Result<Channel, Miss> {
        let login = &self.0;
        match timeout(deadline, login.connection().0.channel_open_session()).await {
            Ok(Ok(channel)) => Ok(Channel::new(channel, self)),
            Ok(Err(russh::Error::ChannelOpenFailure(_))) => {
                // Each refusal lowers the bound, so trying again ends on another login at the latest.
                let others = login.sessions.load(Ordering::Relaxed) - 1;
                login.most_sessions.fetch_min(others, Ordering::Relaxed);
                if others == 0 {
                    login.retire();
                }
                Err(Miss::NoRoom)
            }
            Ok(Err(_)) | Err(_) => Err(Miss::Broken),
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.0.sessions.fetch_sub(1, Ordering::Relaxed);
    }
}
