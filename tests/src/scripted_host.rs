//! An SSH server that reports a command's end in ways that a real one cannot be made to.
//!
//! It lets any key in, so it runs commands only as `nobody`, on a throw-away machine.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use anyhow::{Context, Result};
use russh::keys::ssh_key::private::Ed25519Keypair;
use russh::server::{Auth, ChannelOpenHandle, Config, Handle, Handler, Msg, Session, VerifiedPublicKey};
use russh::{Channel, ChannelMsg, Disconnect, Sig};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use crate::machine::Machine;

/// Something that the server sends once the command has ended.
#[derive(Clone, Copy, Debug)]
pub enum Step {
    Output,
    Status,
    Signal(&'static str),
    Eof,
    Close,
    HangUp,
}

pub struct ScriptedHost {
    addr: SocketAddr,
    _accepting: AbortOnDropHandle<()>,
}

impl ScriptedHost {
    pub async fn ending_with(steps: &'static [Step]) -> Self {
        let script = Script { steps, machine: Arc::new(Machine::start().await) };
        let mut config = Config::default();
        config.keys.push(Ed25519Keypair::from_seed(&[1; 32]).into());
        let config = Arc::new(config);
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.expect("a free port");
        let addr = listener.local_addr().expect("the server's address");
        let accepting = tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(russh::server::run_stream(config.clone(), socket, script.clone()));
            }
        });
        Self { addr, _accepting: AbortOnDropHandle::new(accepting) }
    }

    pub fn addr(&self) -> SocketAddr {
        self.addr
    }
}

#[derive(Clone)]
struct Script {
    steps: &'static [Step],
    machine: Arc<Machine>,
}

impl Handler for Script {
    type Error = russh::Error;

    async fn auth_publickey(&mut self, _: &str, _: VerifiedPublicKey<'_>) -> Result<Auth, russh::Error> {
        Ok(Auth::Accept)
    }

    async fn channel_open_session(
        &mut self,
        channel: Channel<Msg>,
        reply: ChannelOpenHandle,
        session: &mut Session,
    ) -> Result<(), russh::Error> {
        reply.accept().await;
        tokio::spawn(self.clone().serve(channel, session.handle()));
        Ok(())
    }
}

impl Script {
    async fn serve(self, mut channel: Channel<Msg>, connection: Handle) -> Result<()> {
        let Some(ChannelMsg::Exec { command, .. }) = channel.wait().await else { return Ok(()) };
        let _ = connection.channel_success(channel.id()).await;
        let as_nobody = r#"cd /; exec setpriv --reuid 65534 --regid 65534 --clear-groups bash --norc -c "$1""#;
        let mut shell = self.machine.spawn(as_nobody, &[str::from_utf8(&command)?]);
        let (mut stdin, stdout) = shell.stdin.take().zip(shell.stdout.as_mut()).context("pipes")?;

        // Output flows freely until the client speaks, and is then kept for its step.
        let (mut buffer, mut flowing) = ([0; 4096], true);
        loop {
            tokio::select! {
                Ok(length @ 1..) = stdout.read(&mut buffer), if flowing => channel.data(&buffer[..length]).await?,
                message = channel.wait() => match message {
                    Some(ChannelMsg::Data { data }) => {
                        flowing = false;
                        stdin.write_all(&data).await?;
                    }
                    Some(ChannelMsg::Eof) | None => break,
                    Some(_) => {}
                },
            }
        }
        drop(stdin);
        let output = shell.wait_with_output().await?;

        for step in self.steps {
            match *step {
                Step::Output => {
                    channel.data(&output.stdout[..]).await?;
                    channel.extended_data(1, &output.stderr[..]).await?;
                }
                Step::Status => channel.exit_status(output.status.code().context("a status")?.cast_unsigned()).await?,
                Step::Signal(name) => {
                    let signal = Sig::Custom(name.to_owned());
                    let _ =
                        connection.exit_signal_request(channel.id(), signal, false, String::new(), String::new()).await;
                }
                Step::Eof => channel.eof().await?,
                Step::Close => channel.close().await?,
                Step::HangUp => connection.disconnect(Disconnect::ByApplication, String::new(), String::new()).await?,
            }
        }
        Ok(())
    }
}
