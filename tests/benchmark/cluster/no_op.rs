//! An SSH server that lets any key in and runs nothing: it prints the launcher's marks and reports exit status 0.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use russh::keys::ssh_key::private::Ed25519Keypair;
use russh::server::{Auth, ChannelOpenHandle, Config, Handler, Msg, Session, VerifiedPublicKey};
use russh::{Channel, ChannelId};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

#[derive(Default)]
struct Counts {
    open_logins: AtomicUsize,
    commands: AtomicUsize,
}

pub struct NoOpHost {
    pub addr: SocketAddr,
    counts: Arc<Counts>,
    _accepting: AbortOnDropHandle<()>,
}

impl NoOpHost {
    pub async fn start() -> Result<Self> {
        let mut config = Config::default();
        config.keys.push(Ed25519Keypair::from_seed(&[1; 32]).into());
        let (config, counts) = (Arc::new(config), Arc::<Counts>::default());
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let (addr, shared) = (listener.local_addr()?, counts.clone());
        let accepting = tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let _ = socket.set_nodelay(true);
                let connection = Connection { counts: shared.clone(), logged_in: false };
                tokio::spawn(russh::server::run_stream(config.clone(), socket, connection));
            }
        });
        Ok(Self { addr, counts, _accepting: AbortOnDropHandle::new(accepting) })
    }

    pub fn open_logins(&self) -> usize {
        self.counts.open_logins.load(Ordering::Relaxed)
    }

    /// How many commands it has been sent.
    pub fn commands(&self) -> usize {
        self.counts.commands.load(Ordering::Relaxed)
    }
}

struct Connection {
    counts: Arc<Counts>,
    logged_in: bool,
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.counts.open_logins.fetch_sub(self.logged_in.into(), Ordering::Relaxed);
    }
}

impl Handler for Connection {
    type Error = russh::Error;

    async fn auth_publickey(&mut self, _: &str, _: VerifiedPublicKey<'_>) -> Result<Auth, russh::Error> {
        self.logged_in = true;
        self.counts.open_logins.fetch_add(1, Ordering::Relaxed);
        Ok(Auth::Accept)
    }

    async fn channel_open_session(
        &mut self,
        _: Channel<Msg>,
        reply: ChannelOpenHandle,
        _: &mut Session,
    ) -> Result<(), russh::Error> {
        reply.accept().await;
        Ok(())
    }

    async fn exec_request(&mut self, channel: ChannelId, _: &[u8], session: &mut Session) -> Result<(), russh::Error> {
        session.channel_success(channel)?;
        session.extended_data(channel, 1, "\x1elongarm ready\n")?;
        session.data(channel, "\x1elongarm ready 2 bash\n")
    }

    /// The end of input follows each command.
    async fn channel_eof(&mut self, channel: ChannelId, session: &mut Session) -> Result<(), russh::Error> {
        self.counts.commands.fetch_add(1, Ordering::Relaxed);
        session.data(channel, "\x1elongarm started\n")?;
        session.exit_status_request(channel, 0)?;
        session.eof(channel)?;
        session.close(channel)
    }
}
