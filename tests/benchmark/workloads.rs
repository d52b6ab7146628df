//! What is measured, and the targets. Each workload starts its own contenders, so it gives the same result alone.

use std::time::Duration;

use anyhow::Result;

use crate::contender::{CALLERS, Name};
use crate::measure::{Samples, Turn, in_rounds};
use crate::report::{Contest, Report, Results, Target, each};
use crate::script::Script;
use crate::stage::{Link, Stage};
use crate::usage::{peak_memory_mb, reset_peak_memory};
use crate::{agent, cluster, dashboard, files, fleet, interfaces, jobs, programs, tasks};

/// Long enough to log in, fill pools and let a JIT compiler settle.
pub const WARM_UP: Duration = Duration::from_millis(700);

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Workload {
    /// `echo`, 60 ms between calls, over a relay that adds 40 ms a round trip
    Relay,
    /// The same on loopback, with CPU per call
    Echo,
    /// The same with 60 kB of output
    Output,
    /// 8 callers at once, with CPU per call
    Callers,
    /// 1 GB of output: time against the floor, and peak memory
    Gigabyte,
    /// Reading, writing and editing a file, on the 40 ms link and on loopback
    Files,
    /// The delay from a job's end to a waiting `get_job`
    Jobs,
    /// The calls and result bytes that a failed build, a log search, an edit and a look at ten servers cost a model
    Tasks,
    /// One command on 200 servers on loopback, cold and warm
    Fleet,
    /// The same on the 40 ms link
    FleetRelay,
    /// What an agent adds to a paced `echo`, and its memory
    Agent,
    /// `cli_execute` beside `run_server_command`
    Programs,
    /// What the cluster adds to a paced `echo` over `longarm up`
    Cluster,
    /// One executor's memory while it holds 2,000 running commands
    Running,
    /// The cluster's recorded calls a second, and what a call, a record, an account and a login cost
    Capacity,
    /// A quiet tenant's p99 while another floods the cluster
    Flood,
    /// Each tool over MCP and REST, first calls, pages, sign-in, OAuth, the command line and start-up
    Interfaces,
    /// Every page and filter, and an export, in a very large account. It takes minutes and 6 GB of disk, so it runs
    /// only when named
    Dashboard,
}

impl Workload {
    /// `repeat` multiplies the number of rounds, and `records` is the size of the dashboard's account.
    pub async fn run(self, stage: &Stage, repeat: usize, records: i64, report: &mut Report) -> Result<()> {
        let contest = &mut report.commands;
        match self {
            Self::Relay => {
                let results = paced(stage, contest, Link::Delayed, 0, 4 * repeat).await?;
                add_latency(contest, "`echo`, 40 ms link", &results, &[Target::HalfOfPeer, Target::MsOverFloor(3.0)]);
            }
            Self::Echo => {
                let (work, results) = ("`echo`, loopback", paced(stage, contest, Link::Loopback, 0, 7 * repeat).await?);
                add_latency(contest, work, &results, &[Target::HalfOfPeer]);
                add_cpu(contest, work, &results, &[Target::HalfOfPeer]);
            }
            Self::Output => {
                let (work, results) =
                    ("60 kB of output", paced(stage, contest, Link::Loopback, 60_000, 4 * repeat).await?);
                add_latency(contest, work, &results, &[Target::HalfOfPeer]);
                add_cpu(contest, work, &results, &[Target::HalfOfPeer]);
            }
            Self::Callers => callers(stage, 5 * repeat, contest).await?,
            Self::Gigabyte => gigabyte(stage, 3 * repeat, contest).await?,
            Self::Files => report.others.push(files::measure(stage, 4 * repeat).await?),
            Self::Jobs => report.others.push(jobs::measure(stage, 10 * repeat).await?),
            Self::Tasks => report.others.push(tasks::measure(stage).await?),
            Self::Fleet => report.others.push(fleet::measure(stage, Link::Loopback, 3 * repeat).await?),
            Self::FleetRelay => report.others.push(fleet::measure(stage, Link::Delayed, 3 * repeat).await?),
            Self::Agent => agent::measure(&stage.host, 6 * repeat, &mut report.cluster).await?,
            Self::Programs => programs::measure(&stage.host, 6 * repeat, &mut report.cluster).await?,
            Self::Cluster => cluster::overhead::measure(&stage.host, 6 * repeat, &mut report.cluster).await?,
            Self::Running => cluster::running::measure(&mut report.cluster).await?,
            Self::Capacity => cluster::capacity::measure(5 * repeat, &mut report.cluster).await?,
            Self::Flood => cluster::flood::measure(&stage.host, 4 * repeat, &mut report.cluster).await?,
            Self::Interfaces => report.timings.extend(interfaces::measure(5 * repeat).await),
            Self::Dashboard => dashboard::measure(records, &mut report.cluster).await?,
        }
        Ok(())
    }
}

async fn paced(stage: &Stage, contest: &Contest, link: Link, bytes: usize, rounds: usize) -> Result<Results> {
    let field = stage.field(&contest.names(), link, 1).await?;
    let script = Script::printing(bytes, &stage.host).await;
    in_rounds(&field, &script, Turn::Rush { callers: 1, lasting: WARM_UP }, 1).await?;
    in_rounds(&field, &script, Turn::Paced { calls: 10 }, rounds).await
}

async fn callers(stage: &Stage, rounds: usize, contest: &mut Contest) -> Result<()> {
    let field = stage.field(&contest.names(), Link::Loopback, CALLERS).await?;
    let script = Script::printing(0, &stage.host).await;
    let turn = Turn::Rush { callers: CALLERS, lasting: WARM_UP };
    in_rounds(&field, &script, turn, 1).await?;
    let results = in_rounds(&field, &script, turn, rounds).await?;

    let work = format!("`echo`, {CALLERS} callers");
    contest.add(&work, "calls a second", each(&results, Samples::median_calls_a_second), &[Target::TwicePeer]);
    add_latency(contest, &work, &results, &[]);
    add_cpu(contest, &work, &results, &[Target::HalfOfPeer]);
    Ok(())
}

async fn gigabyte(stage: &Stage, rounds: usize, contest: &mut Contest) -> Result<()> {
    let mut names = contest.names();
    names.retain(|name| matches!(name, Name::Longarm | Name::Floor));
    let field = stage.field(&names, Link::Loopback, 1).await?;
    let longarm = field.iter().find(|(name, _)| *name == Name::Longarm).map(|(_, longarm)| longarm.pid());

    let small = Script::printing(60_000, &stage.host).await;
    in_rounds(&field, &small, Turn::Paced { calls: 2 }, 1).await?;
    longarm.map(reset_peak_memory).transpose()?;
    in_rounds(&field, &small, Turn::Paced { calls: 2 }, 1).await?;
    let baseline = longarm.map(peak_memory_mb).transpose()?;
    let results =
        in_rounds(&field, &Script::printing(1_000_000_000, &stage.host).await, Turn::Paced { calls: 1 }, rounds)
            .await?;

    let work = "1 GB of output";
    let times = each(&results, |samples| samples.latency_ms(50));
    contest.add(work, &format!("median ms of {rounds}"), times, &[Target::PercentOverFloor(10.0)]);
    add_cpu(contest, work, &results, &[]);
    if let Some((pid, baseline)) = longarm.zip(baseline) {
        contest.add(work, "peak MB with 60 kB of output", [(Name::Longarm, baseline)].into(), &[]);
        let flat = Target::MbOver { baseline, allowed: 10.0 };
        contest.add(work, "peak MB", [(Name::Longarm, peak_memory_mb(pid)?)].into(), &[flat]);
    }
    Ok(())
}

fn add_latency(contest: &mut Contest, work: &str, results: &Results, targets: &[Target]) {
    let fewest = results.values().map(Samples::calls).min().unwrap_or_default();
    contest.add(work, "median ms", each(results, |samples| samples.latency_ms(50)), targets);
    contest.add(work, &format!("p99 ms, of {fewest}+ calls"), each(results, |samples| samples.latency_ms(99)), &[]);
    contest.add_failures(work, results);
}

fn add_cpu(contest: &mut Contest, work: &str, results: &Results, targets: &[Target]) {
    contest.add(work, "CPU ms a call", each(results, |samples| samples.ms_per_call(samples.cpu.own)), targets);
    let mut postgres = each(results, |samples| samples.ms_per_call(samples.cpu.descendants));
    postgres.retain(|name, _| *name == Name::Longarm);
    contest.add(work, "Postgres CPU ms a call", postgres, &[]);
}
