//! One executor's memory while it holds many running commands.

use anyhow::{Result, bail, ensure};
use longarm_tests::{Cluster, SshHost};
use serde_json::json;
use tokio::task::JoinSet;

use super::findings::{Bound, Findings};
use super::{Line, Tenant};
use crate::usage::{memory_mb, peak_memory_mb};

// Spread so that the default caps allow them all.
const ACCOUNTS: usize = 4;
const SERVERS_EACH: usize = 25;
const COMMANDS_A_SERVER: usize = 20;

const COMMAND: &str = "echo started | tee -a started; exec sleep 300";

pub async fn measure(findings: &mut Findings) -> Result<()> {
    // A machine of its own, as the commands end only with it.
    let host = SshHost::builder().sshd_setting("MaxStartups 1000").start();
    let (host, cluster) = tokio::join!(host, Cluster::builder().executors(1).start());
    let mut lines = Vec::new();
    for _ in 0..ACCOUNTS {
        lines.extend(Tenant::welcome_on(&host, &cluster).await.lines(&cluster, host.addr(), SERVERS_EACH).await);
    }
    let executor = &cluster.executors[0];
    let pid = executor.process().pid();
    let idle = memory_mb(pid)?;

    // In waves, or the server would start some shells too late.
    let mut calls = JoinSet::new();
    for _ in 0..COMMANDS_A_SERVER {
        for Line { mcp, server, .. } in lines.clone() {
            calls.spawn(async move { mcp.run_with(&server, COMMAND, json!({"timeout_seconds": 300})).await });
        }
        tokio::select! {
            () = host.gets_lines("started", calls.len()) => {}
            Some(ended) = calls.join_next() => bail!("a call ended early: {}", ended?.text()),
        }
    }
    let commands = calls.len();
    executor.reports("longarm_executor_running", commands).await;
    let (resident, peak) = (memory_mb(pid)?, peak_memory_mb(pid)?);
    ensure!(calls.try_join_next().is_none(), "a call ended early");
    let replicas = cluster.replicas.iter().map(|replica| memory_mb(replica.process().pid())).sum::<Result<f64>>()?;

    let section = findings.section(
        "Running commands",
        format!(
            "{commands} real `sleep` commands, each with its caller still waiting, through one executor with its \
             default caps. They belong to {ACCOUNTS} accounts and {} servers, all of which are one OpenSSH, and took \
             {} logins",
            lines.len(),
            host.logins()
        ),
    );
    section.add("executor's MB before any", idle);
    section.judge(&format!("executor's MB with {commands}"), resident, Bound::AtMost(200.0));
    section.add("executor's peak MB", peak);
    section.add("executor's kB a command", (resident - idle) * 1e3 / commands as f64);
    section.add("MB of both replicas together", replicas);
    Ok(())
}
