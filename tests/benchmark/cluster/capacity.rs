//! Recorded calls a second when the servers cost nothing, and the figures that sizing a cluster needs.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use longarm_tests::{Cluster, Node};

use super::findings::{Bound, Findings};
use super::footprint::{Records, account_in_redis, kept_login};
use super::no_op::NoOpHost;
use super::{Line, Tenant};
use crate::contender::Contender;
use crate::measure::nearest_rank;
use crate::usage::{Cpu, CpuMeter};
use crate::workloads::WARM_UP;

const ACCOUNTS: usize = 8;
const SERVERS_EACH: usize = 64;
const CALLERS: usize = 64;
const ROUND: Duration = Duration::from_secs(2);

pub async fn measure(rounds: usize, findings: &mut Findings) -> Result<()> {
    let (cluster, host) = (Cluster::start().await, NoOpHost::start().await?);
    let [after_one_command, at_its_limits] = account_in_redis(&cluster, &host).await?;
    let mut lines = Vec::new();
    for _ in 0..ACCOUNTS {
        let tenant = Tenant::of(cluster.account("bench").await).await;
        lines.extend(tenant.lines(&cluster, host.addr, SERVERS_EACH).await);
    }
    let kb_a_login = kept_login(&cluster, &host, &lines).await?;
    rush(&lines, WARM_UP).await?;

    let mut records = Records::of(&cluster).await;
    let earlier_calls = host.commands();
    records.verify(earlier_calls).await?;
    let logged_before = records.logged_bytes().await?;
    let meters = start_meters(&cluster)?;
    let started = Instant::now();
    let latencies = rush(&lines, ROUND * rounds.try_into()?).await?;
    let calls = latencies.len();
    // The clock runs until the last outcome is stored, so that a backlog cannot pass for speed.
    records.verify(earlier_calls + calls).await?;
    let seconds = started.elapsed().as_secs_f64();
    ensure!(host.commands() == earlier_calls + calls, "the server was not sent one command for each call");

    let section = findings.section(
        "Recorded calls",
        format!(
            "{CALLERS} callers made {calls} calls in {seconds:.1} s to `/mcp` of two replicas, with no proxy, and \
             each call left one closed record. {ACCOUNTS} accounts have {} servers, all of which are one SSH server \
             inside the load generator that runs nothing. Postgres commits durably, and everything shares the same \
             cores. A kept login has a shell waiting",
            lines.len()
        ),
    );
    section.judge("calls a second", calls as f64 / seconds, Bound::AtLeast(2000.0));
    section.add("median ms", nearest_rank(&latencies, 50).as_secs_f64() * 1e3);
    section.add("p99 ms", nearest_rank(&latencies, 99).as_secs_f64() * 1e3);
    for Tier { name, meters, with_children } in meters {
        let mut cpu = Cpu::default();
        meters.into_iter().try_for_each(|meter| meter.add_to(&mut cpu))?;
        let spent = if with_children { cpu.own + cpu.descendants } else { cpu.own };
        section.add(&format!("CPU µs a call: {name}"), spent.as_secs_f64() * 1e6 / calls as f64);
    }
    let logged = records.logged_bytes().await? - logged_before;
    section.add("Postgres bytes a call in the write-ahead log", logged as f64 / calls as f64);
    let all = host.commands() as f64;
    section.add("Postgres bytes a record, with indexes, as written", records.bytes().await? as f64 / all);
    records.compact().await?;
    section.add("the same after `VACUUM FULL`", records.bytes().await? as f64 / all);
    section.add("Redis bytes for an account after one command", after_one_command);
    section.add("Redis bytes for an account at its default limits", at_its_limits);
    section.add("executor's kB a kept idle login", kb_a_login);
    Ok(())
}

/// Each caller goes round servers of its own. Returns the latencies, sorted.
async fn rush(lines: &[Line], lasting: Duration) -> Result<Vec<Duration>> {
    let end = Instant::now() + lasting;
    let caller = async |own: &[Line]| -> Result<Vec<Duration>> {
        let mut latencies = Vec::new();
        for line in own.iter().cycle().take_while(|_| Instant::now() < end) {
            let started = Instant::now();
            line.run(0, "true").await?;
            latencies.push(started.elapsed());
        }
        Ok(latencies)
    };
    let mut latencies = try_join_all(lines.chunks(lines.len() / CALLERS).map(caller)).await?.concat();
    latencies.sort();
    Ok(latencies)
}

struct Tier {
    name: &'static str,
    meters: Vec<CpuMeter>,
    with_children: bool,
}

fn start_meters(cluster: &Cluster) -> Result<Vec<Tier>> {
    let pids = |nodes: &[Node]| nodes.iter().map(|node| node.process().pid()).collect();
    let tier = |name, pids: Vec<u32>, with_children| {
        Ok(Tier { name, meters: pids.into_iter().map(CpuMeter::start).collect::<Result<_>>()?, with_children })
    };
    [
        tier("replicas", pids(&cluster.replicas), false),
        tier("executors", pids(&cluster.executors), false),
        tier("Postgres", vec![cluster.postgres.process().pid()], true),
        tier("Redis", vec![cluster.redis.process().pid()], false),
        tier("load generator and SSH server", vec![std::process::id()], false),
    ]
    .into_iter()
    .collect()
}
