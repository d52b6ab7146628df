//! Servers that do not keep to SSH's manners. None of them runs anything.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use russh::keys::ssh_key::private::Ed25519Keypair;
use russh::server::{Auth, ChannelOpenHandle, Config, Handler, Msg, Session, VerifiedPublicKey};
use russh::{Channel, Error};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::task::AbortOnDropHandle;

/// For each channel that a client has answered, whether it accepted.
type Answers = Arc<Mutex<Vec<bool>>>;

pub struct RudeHost {
    addr: SocketAddr,
    answers: Answers,
    _accepting: AbortOnDropHandle<()>,
}

impl RudeHost {
    /// Sends these bytes again and again, and never its version.
    pub async fn repeating(bytes: Vec<u8>, pause: Duration) -> Self {
        Self::serving(move |mut socket, _| {
            let bytes = bytes.clone();
            tokio::spawn(async move {
                while socket.write_all(&bytes).await.is_ok() {
                    tokio::time::sleep(pause).await;
                }
            });
        })
        .await
    }

    /// Lets any key in, and then opens channels of every kind at the client. Those with an address name `target`.
    pub async fn opening_channels(target: SocketAddr) -> Self {
        let mut config = Config::default();
        config.keys.push(Ed25519Keypair::from_seed(&[2; 32]).into());
        let config = Arc::new(config);
        Self::serving(move |socket, answers| {
            tokio::spawn(russh::server::run_stream(config.clone(), socket, Opener { target, answers }));
        })
        .await
    }

    pub fn addr(&self) -> SocketAddr {
        self.addr
    }

    /// How many of its channels were accepted, and how many were not.
    pub fn channels(&self) -> (usize, usize) {
        let answers = self.answers.lock();
        let accepted = answers.iter().filter(|accepted| **accepted).count();
        (accepted, answers.len() - accepted)
    }

    async fn serving(serve: impl Fn(TcpStream, Answers) + Send + 'static) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.expect("a free port");
        let (addr, answers) = (listener.local_addr().expect("the server's address"), Answers::default());
        let shared = answers.clone();
        let accepting = tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                serve(socket, shared.clone());
            }
        });
        Self { addr, answers, _accepting: AbortOnDropHandle::new(accepting) }
    }
}

struct Opener {
    target: SocketAddr,
    answers: Answers,
}

impl Handler for Opener {
    type Error = Error;

    async fn auth_publickey(&mut self, _: &str, _: VerifiedPublicKey<'_>) -> Result<Auth, Error> {
        Ok(Auth::Accept)
    }

    async fn channel_open_session(
        &mut self,
        _: Channel<Msg>,
        reply: ChannelOpenHandle,
        session: &mut Session,
    ) -> Result<(), Error> {
        reply.accept().await;
        let (client, answers) = (session.handle(), self.answers.clone());
        let (host, port) = (self.target.ip().to_string(), self.target.port().into());
        tokio::spawn(async move {
            for _ in 0..20 {
                let opened = [
                    client.channel_open_session().await,
                    client.channel_open_agent().await,
                    client.channel_open_x11(&host, port).await,
                    client.channel_open_direct_tcpip(&host, port, &host, port).await,
                    client.channel_open_forwarded_tcpip(&host, port, &host, port).await,
                ];
                answers.lock().extend(opened.iter().map(Result::is_ok));
            }
        });
        Ok(())
    }
}
