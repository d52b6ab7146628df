//! One contender's ten servers, each a throw-away machine. Tasks for a single server use the first.

use anyhow::Result;
use longarm_tests::SshHost;
use tempfile::TempDir;

use crate::stage::{Login, start_host};

const SERVERS: usize = 10;

pub struct Member {
    pub name: String,
    pub host: SshHost,
    pub login: Login,
}

pub struct Servers {
    pub members: Vec<Member>,
    _key_directory: TempDir,
}

impl Servers {
    pub async fn start() -> Result<Self> {
        let (key_directory, mut members) = (TempDir::new()?, Vec::new());
        for number in 1..=SERVERS {
            let (name, host) = (format!("web-{number}"), start_host().await);
            let key_file = key_directory.path().join(&name);
            host.issue_client_key(&key_file).await;
            members.push(Member { login: Login::as_root(&host, host.addr(), &key_file), name, host });
        }
        Ok(Self { members, _key_directory: key_directory })
    }

    pub fn first(&self) -> &Member {
        &self.members[0]
    }
}
