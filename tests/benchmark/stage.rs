//! The one SSH server, and the contenders that are started against it.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::{LocalBoxFuture, try_join_all};
use longarm_tests::{Longarm, Mcp, Relay, Server, SshHost, SshHostBuilder};
use tempfile::TempDir;

use crate::contender::{Contender, Label, Name};
use crate::floor::{LoginEach, WaitingShell};
use crate::peers::{Peer, PeerPrograms};

const DELAY_EACH_WAY: Duration = Duration::from_millis(20);

const SSHD_SETTINGS: [&str; 4] = [
    // Both peers prefer a slower cipher and cannot be told otherwise, and ssh-mcp-rs lacks the first of these.
    "Ciphers aes128-gcm@openssh.com,aes256-gcm@openssh.com",
    // Under the default of 10, ssh-mcp's channels are refused under load and it loses half its rate to back-off.
    "MaxSessions 100",
    // Contenders start together, and their logins must not be turned away.
    "MaxStartups 100",
    "LogLevel INFO",
];

pub type Field<L = Name> = Vec<(L, Box<dyn Contender>)>;

#[derive(Clone, Copy)]
pub enum Link {
    Loopback,
    Delayed,
}

pub struct Login {
    pub address: SocketAddr,
    pub user: String,
    pub key_file: PathBuf,
    pub host_key: String,
}

pub struct Stage {
    pub contenders: Vec<Name>,
    pub host: SshHost,
    relay: Relay,
    programs: PeerPrograms,
    key_file: PathBuf,
    _key_directory: TempDir,
}

impl Stage {
    pub async fn start(contenders: Vec<Name>, programs: PeerPrograms) -> Result<Self> {
        let host = SSHD_SETTINGS.into_iter().fold(SshHost::builder(), SshHostBuilder::sshd_setting).start().await;
        let key_directory = TempDir::new()?;
        let key_file = key_directory.path().join("key");
        host.issue_client_key(&key_file).await;
        let relay = Relay::delayed(host.addr(), DELAY_EACH_WAY);
        Ok(Self { contenders, host, relay, programs, key_file, _key_directory: key_directory })
    }

    /// Starts these contenders afresh, ready for so many callers at once.
    pub async fn field(&self, names: &[Name], link: Link, callers: usize) -> Result<Field> {
        let address = match link {
            Link::Loopback => self.host.addr(),
            Link::Delayed => self.relay.addr(),
        };
        let host_key = self.host.host_keys().swap_remove(0);
        let login = Login { address, user: "root".to_owned(), key_file: self.key_file.clone(), host_key };
        let start = async |&name: &Name| Ok((name, self.contender(name, &login, callers).await.context(name.title())?));
        try_join_all(names.iter().map(start)).await
    }

    async fn contender(&self, name: Name, login: &Login, callers: usize) -> Result<Box<dyn Contender>> {
        Ok(match name {
            Name::Longarm => Box::new(LongarmUp::start(&self.host, login.address).await),
            Name::SshMcpRs => Box::new(Peer::ssh_mcp_rs(&self.programs.ssh_mcp_rs, login).await?),
            Name::SshMcp => Box::new(Peer::ssh_mcp(&self.programs.ssh_mcp, login).await?),
            Name::SshMcpSharedShell => {
                Box::new(Peer::ssh_mcp(&self.programs.ssh_mcp, login).await?.with_shared_shells(callers).await?)
            }
            Name::Floor if callers == 1 => Box::new(WaitingShell::start(login).await?),
            Name::Floor => Box::new(LoginEach::start(login, callers).await?),
        })
    }
}

pub struct LongarmUp {
    longarm: Longarm,
    mcp: Mcp,
    server: Server,
}

impl LongarmUp {
    pub async fn start(host: &SshHost, address: SocketAddr) -> Self {
        let longarm = Longarm::start().await;
        let account = longarm.account("bench").await;
        host.authorize(&account.management_key).await;
        let server = account.server_at("bench", address).await;
        Self { mcp: account.token(&["servers:exec"]).await.mcp, longarm, server }
    }
}

impl Contender for LongarmUp {
    fn run<'a>(&'a self, _caller: usize, command: &'a str) -> LocalBoxFuture<'a, Result<String>> {
        Box::pin(async move { Ok(self.mcp.run(&self.server, command).await.stdout()) })
    }

    fn pid(&self) -> u32 {
        self.longarm.process.pid()
    }
}
