//! The other SSH servers for MCP, each in its fastest configuration.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use futures::future::LocalBoxFuture;
use russh::keys::{HashAlg, PublicKey};
use serde_json::json;
use tempfile::TempDir;
use tokio::process::Command;

use crate::contender::Contender;
use crate::stage::Login;
use crate::stdio::StdioServer;

/// What `tests/bench` installed.
#[derive(clap::Args)]
pub struct PeerPrograms {
    #[arg(long, hide = true)]
    pub ssh_mcp_rs: PathBuf,
    #[arg(long, hide = true)]
    pub ssh_mcp: PathBuf,
    #[arg(long, hide = true)]
    pub python_programs: PathBuf,
    #[arg(long, hide = true)]
    pub versions: String,
}

pub struct Peer {
    pub server: StdioServer,
    /// Also its working directory.
    pub home: TempDir,
    tool: &'static str,
    shared_shells: bool,
}

impl Peer {
    pub async fn ssh_mcp_rs(program: &Path, login: &Login) -> Result<Self> {
        let home = home_in_memory()?;
        let (host, port) = (login.address.ip(), login.address.port());
        fs::write(home.path().join("known_hosts"), format!("[{host}]:{port} {}\n", login.host_key))?;
        let arguments = [
            format!("--host={host}"),
            format!("--port={port}"),
            format!("--user={}", login.user),
            format!("--key={}", login.key_file.display()),
            format!("--known-hosts={}/known_hosts", home.path().display()),
            format!("--spool-dir={}/spool", home.path().display()),
            "--strict-host-key-checking=yes".to_owned(),
            "--log-level=error".to_owned(),
        ];
        Self::start(program, &arguments, home, "shell").await
    }

    pub async fn ssh_mcp(program: &Path, login: &Login) -> Result<Self> {
        Self::ssh_mcp_with_profiles(program, [("bench", login)]).await
    }

    pub async fn ssh_mcp_with_profiles(
        program: &Path,
        profiles: impl IntoIterator<Item = (&str, &Login)>,
    ) -> Result<Self> {
        let home = home_in_memory()?;
        let config = home.path().join("config.toml");
        let profiles = profiles.into_iter().map(|(name, login)| ssh_mcp_profile(name, login));
        fs::write(&config, profiles.collect::<Result<String>>()?)?;
        fs::set_permissions(&config, Permissions::from_mode(0o600))?;
        Self::start(program, &[format!("--config={}", config.display())], home, "run-command").await
    }

    /// Gives each caller of `ssh-mcp` a terminal session that all its commands share.
    pub async fn with_shared_shells(self, callers: usize) -> Result<Self> {
        for caller in 0..callers {
            self.server.call("open-session", json!({"name": caller.to_string(), "type": "interactive"})).await?;
        }
        Ok(Self { shared_shells: true, ..self })
    }

    async fn start(program: &Path, arguments: &[String], home: TempDir, tool: &'static str) -> Result<Self> {
        let log = home.path().join("stderr");
        let server = StdioServer::start(isolated(program, &home).args(arguments).stderr(File::create(&log)?))
            .await
            .with_context(|| format!("{}: {}", program.display(), fs::read_to_string(&log).unwrap_or_default()))?;
        Ok(Self { server, tool, shared_shells: false, home })
    }
}

fn ssh_mcp_profile(name: &str, login: &Login) -> Result<String> {
    Ok(format!(
        r#"
        [[profiles]]
        name = "{name}"
        host = "{host}"
        port = {port}
        user = "{user}"
        auth = "key"
        keyRef = "{key}"
        trustedHostKey = "{pin}"
        role = "admin"
        group = "dev"
        approvalPolicy = "auto"
        announceAgent = false
        sessionMaxPerConnection = 10
        "#,
        host = login.address.ip(),
        port = login.address.port(),
        user = login.user,
        key = login.key_file.display(),
        pin = PublicKey::from_openssh(&login.host_key)?.fingerprint(HashAlg::Sha256),
    ))
}

/// For `apply_patch` of `ssh-mcp-rs`.
pub fn one_line_patch(path: &str, old: &str, new: &str) -> String {
    format!("*** Begin Patch\n*** Update File: {path}\n@@\n-{old}\n+{new}\n*** End Patch")
}

/// Nothing inherited may lead a peer to the user's own servers, keys or agent.
pub fn isolated(program: &Path, home: &TempDir) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("HOME", home.path()).envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    command.current_dir(home);
    command
}

pub fn home_in_memory() -> Result<TempDir> {
    Ok(tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir_in("/dev/shm")?)
}

impl Contender for Peer {
    fn run<'a>(&'a self, caller: usize, command: &'a str) -> LocalBoxFuture<'a, Result<String>> {
        let mut arguments = json!({"command": command});
        if self.shared_shells {
            arguments["session"] = caller.to_string().into();
        }
        Box::pin(self.server.call(self.tool, arguments))
    }

    fn pid(&self) -> u32 {
        self.server.pid
    }
}
