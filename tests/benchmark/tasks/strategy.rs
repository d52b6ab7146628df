//! How a sensible model uses each product. It names no optional argument, unless a result hands it one.

use anyhow::{Context, Result, bail};
use longarm_tests::{Longarm, Mcp, merged, text_at};
use serde_json::{Value, json};

use super::servers::Servers;
use super::transcript::Transcript;
use crate::contender::Name;
use crate::peers::{Peer, PeerPrograms, one_line_patch};

pub struct Edit {
    pub path: &'static str,
    pub old: &'static str,
    pub new: &'static str,
}

/// A product that is set up for all the servers. The model knows how to address the first.
pub enum Product {
    Longarm {
        mcp: Mcp,
        first_id: String,
        _running: Box<Longarm>,
    },
    /// A process serves one host, so the client has one for each server, under that server's name.
    SshMcpRs(Vec<(String, Peer)>),
    SshMcp {
        peer: Box<Peer>,
        first_profile: String,
    },
}

impl Product {
    pub async fn start(name: Name, programs: &PeerPrograms, servers: &Servers) -> Result<Self> {
        Ok(match name {
            Name::SshMcpRs => {
                let mut peers = Vec::new();
                for member in &servers.members {
                    peers.push((member.name.clone(), Peer::ssh_mcp_rs(&programs.ssh_mcp_rs, &member.login).await?));
                }
                Self::SshMcpRs(peers)
            }
            Name::SshMcp => {
                let profiles = servers.members.iter().map(|member| (member.name.as_str(), &member.login));
                let peer = Box::new(Peer::ssh_mcp_with_profiles(&programs.ssh_mcp, profiles).await?);
                Self::SshMcp { peer, first_profile: servers.first().name.clone() }
            }
            _ => {
                let longarm = Box::new(Longarm::start().await);
                let (account, mut ids) = (longarm.account("bench").await, Vec::new());
                for member in &servers.members {
                    ids.push(account.server(&member.name, &member.host).await.id);
                }
                let mcp = account.token(&["servers:read", "servers:exec"]).await.mcp;
                Self::Longarm { mcp, first_id: ids.swap_remove(0), _running: longarm }
            }
        })
    }

    /// Runs a command on the first server, and goes on until one result holds all that is needed.
    pub async fn find_in_output(&self, transcript: &mut Transcript, command: &str, needed: &[&str]) -> Result<()> {
        let (peer, tool, server) = match self {
            Self::Longarm { mcp, first_id, .. } => {
                let arguments = json!({"server_id": first_id, "command": command});
                let first = transcript.call_longarm(mcp, "run_server_command", arguments).await?;
                return follow_job(mcp, transcript, first, needed).await;
            }
            Self::SshMcpRs(peers) => (&peers[0].1, "shell", json!({})),
            Self::SshMcp { peer, first_profile } => (&**peer, "run-command", json!({"profile": first_profile})),
        };
        transcript.call_peer(peer, tool, merged(json!({"command": command}), server.clone())).await?;
        if !transcript.shows(needed) {
            // Neither peer names a job for output that it has cut or given up on. ssh-mcp-rs suggests this very `tail`.
            let again = format!("{command} 2>&1 | tail -n 100");
            transcript.call_peer(peer, tool, merged(json!({"command": again}), server)).await?;
        }
        transcript.must_show(needed)
    }

    /// Reads the file on the first server to learn the old line, and then changes that line.
    pub async fn edit(&self, transcript: &mut Transcript, &Edit { path, old, new }: &Edit) -> Result<()> {
        match self {
            Self::Longarm { mcp, first_id, .. } => {
                let file = json!({"server_id": first_id, "path": path});
                transcript.call_longarm(mcp, "read_file", file.clone()).await?;
                transcript.must_show(&[old])?;
                let change = merged(file, json!({"old_text": old, "new_text": new}));
                transcript.call_longarm(mcp, "edit_file", change).await.map(drop)
            }
            Self::SshMcpRs(peers) => {
                let (_, peer) = &peers[0];
                transcript.call_peer(peer, "shell", json!({"command": format!("cat {path}")})).await?;
                transcript.must_show(&[old])?;
                transcript.call_peer(peer, "apply_patch", json!({"patch": one_line_patch(path, old, new)})).await
            }
            Self::SshMcp { peer, first_profile } => {
                let file = json!({"profile": first_profile, "remotePath": path});
                transcript.call_peer(peer, "sftp-download", file.clone()).await?;
                transcript.must_show(&[old])?;
                let upload = merged(file, json!({"content": transcript.last_text.replace(old, new)}));
                transcript.call_peer(peer, "sftp-upload", upload).await
            }
        }
    }

    /// The name of the server on which the command prints this text.
    pub async fn find_server(&self, transcript: &mut Transcript, command: &str, text: &str) -> Result<String> {
        match self {
            Self::Longarm { mcp, .. } => return find_in_fleet(mcp, transcript, command, text).await,
            Self::SshMcpRs(peers) => {
                for (name, peer) in peers {
                    transcript.call_peer(peer, "shell", json!({"command": command})).await?;
                    if transcript.shows(&[text]) {
                        return Ok(name.clone());
                    }
                }
            }
            Self::SshMcp { peer, .. } => {
                transcript.call_peer(peer, "list-connections", json!({})).await?;
                let list = transcript.last_text.clone();
                for (profile, _) in list.lines().filter_map(|line| line.split_once(':')) {
                    transcript.call_peer(peer, "run-command", json!({"profile": profile, "command": command})).await?;
                    if transcript.shows(&[text]) {
                        return Ok(profile.to_owned());
                    }
                }
            }
        }
        bail!("no server printed {text}")
    }
}

/// Reads on from each result's cursor. The command is never repeated, as Longarm's instructions say.
async fn follow_job(mcp: &Mcp, transcript: &mut Transcript, mut result: Value, needed: &[&str]) -> Result<()> {
    let job_id = result["job_id"].take();
    let mut has_more = !job_id.is_null();
    while has_more && !transcript.shows(needed) {
        result = transcript.call_longarm(mcp, "get_job", json!({"job_id": job_id, "cursor": result["cursor"]})).await?;
        has_more = result["state"] == "running" || result["more"] == true;
    }
    transcript.must_show(needed)
}

async fn find_in_fleet(mcp: &Mcp, transcript: &mut Transcript, command: &str, text: &str) -> Result<String> {
    let list = transcript.call_longarm(mcp, "list_servers", json!({})).await?;
    let servers = list["servers"].as_array().context("no list of servers")?;
    let ids: Vec<_> = servers.iter().map(|server| &server["id"]).collect();
    let result =
        transcript.call_longarm(mcp, "run_fleet_command", json!({"command": command, "server_ids": ids})).await?;
    transcript.must_show(&[text])?;
    let mut groups = result["groups"].as_array().into_iter().flatten();
    let group = groups.find(|group| text_at(group, "stdout").contains(text)).context("no group printed it")?;
    let server = servers.iter().find(|server| group["server_ids"] == json!([server["id"]]));
    Ok(text_at(server.with_context(|| format!("not exactly one of the servers: {group}"))?, "name"))
}
