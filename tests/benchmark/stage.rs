//! The one SSH server, and the contenders that are started against it.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::future::try_join_all;
use longarm_tests::{Relay, SshHost, SshHostBuilder};
use tempfile::TempDir;

use crate::contender::{Contender, Label, Name};
use crate::floor::{LoginEach, WaitingShell};
use crate::longarm_up::LongarmUp;
use crate::peers::{Peer, PeerPrograms};

pub const ROUND_TRIP: Duration = Duration::from_millis(40);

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

#[derive(Clone, Copy, PartialEq)]
pub enum Link {
    Loopback,
    Delayed,
}

impl Link {
    pub fn title(self) -> &'static str {
        match self {
            Self::Loopback => "loopback",
            Self::Delayed => "40 ms link",
        }
    }
}

#[derive(Clone)]
pub struct Login {
    pub address: SocketAddr,
    pub user: String,
    pub key_file: PathBuf,
    pub host_key: String,
}

impl Login {
    pub fn as_root(host: &SshHost, address: SocketAddr, key_file: &Path) -> Self {
        Self {
            address,
            user: "root".to_owned(),
            key_file: key_file.to_owned(),
            host_key: host.host_keys().swap_remove(0),
        }
    }
}

pub async fn start_host() -> SshHost {
    SSHD_SETTINGS.into_iter().fold(SshHost::builder(), SshHostBuilder::sshd_setting).start().await
}

pub struct Stage {
    pub contenders: Vec<Name>,
    pub host: SshHost,
    pub programs: PeerPrograms,
    relay: Relay,
    key_file: PathBuf,
    _key_directory: TempDir,
}

impl Stage {
    pub async fn start(contenders: Vec<Name>, programs: PeerPrograms) -> Result<Self> {
        let host = start_host().await;
        let key_directory = TempDir::new()?;
        let key_file = key_directory.path().join("key");
        host.issue_client_key(&key_file).await;
        let relay = Relay::delayed(host.addr(), ROUND_TRIP / 2);
        Ok(Self { contenders, host, relay, programs, key_file, _key_directory: key_directory })
    }

    pub fn login(&self, link: Link) -> Login {
        let address = match link {
            Link::Loopback => self.host.addr(),
            Link::Delayed => self.relay.addr(),
        };
        Login::as_root(&self.host, address, &self.key_file)
    }

    /// Starts these contenders afresh, ready for so many callers at once.
    pub async fn field(&self, names: &[Name], link: Link, callers: usize) -> Result<Field> {
        let login = self.login(link);
        let start = async |&name: &Name| Ok((name, self.contender(name, &login, callers).await.context(name.title())?));
        try_join_all(names.iter().map(start)).await
    }

    async fn contender(&self, name: Name, login: &Login, callers: usize) -> Result<Box<dyn Contender>> {
        Ok(match name {
            Name::Longarm => Box::new(LongarmUp::start(name, &self.host, login.address).await),
            Name::SshMcpRs => Box::new(Peer::ssh_mcp_rs(&self.programs.ssh_mcp_rs, login).await?),
            Name::SshMcp => Box::new(Peer::ssh_mcp(&self.programs.ssh_mcp, login).await?),
            Name::SshMcpSharedShell => {
                Box::new(Peer::ssh_mcp(&self.programs.ssh_mcp, login).await?.with_shared_shells(callers).await?)
            }
            Name::Floor if callers == 1 => Box::new(WaitingShell::start(login).await?),
            Name::Floor => Box::new(LoginEach::start(login, callers).await?),
            Name::LongarmRest | Name::ParallelSsh | Name::Pssh | Name::Ansible => {
                bail!("it has no part in this workload")
            }
        })
    }
}
