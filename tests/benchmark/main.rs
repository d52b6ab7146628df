//! Longarm beside its peers and a bare SSH loop, against one server in one run. `tests/bench` builds and starts it.

mod agent;
mod cluster;
mod contender;
mod dashboard;
mod files;
mod fleet;
mod floor;
mod interfaces;
mod jobs;
mod longarm_up;
mod measure;
mod peers;
mod programs;
mod report;
mod script;
mod stage;
mod stdio;
mod tasks;
mod usage;
mod workloads;

use std::num::NonZeroUsize;
use std::time::Instant;

use anyhow::{Context, Result};
use clap::{Parser, ValueEnum};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use crate::contender::Name;
use crate::peers::PeerPrograms;
use crate::report::Report;
use crate::stage::Stage;
use crate::workloads::Workload;

/// Prints a Markdown report. It fails on a wrong reply from Longarm, and never on a missed target.
#[derive(Parser)]
#[command(bin_name = "tests/bench")]
struct Arguments {
    /// The workloads to run [default: all but `dashboard`]
    workloads: Vec<Workload>,
    /// The contenders to run, with commas between them; the cluster's workloads have none [default: all]
    #[arg(long, value_delimiter = ',')]
    only: Vec<Name>,
    /// Run this many times the usual rounds, for steadier figures
    #[arg(long, default_value = "1")]
    repeat: NonZeroUsize,
    /// How many records `dashboard` loads
    #[arg(long, default_value = "10000000", value_parser = clap::value_parser!(i64).range(100_000..))]
    records: i64,
    #[command(flatten)]
    programs: PeerPrograms,
}

fn chosen_or_all<T: ValueEnum + PartialEq>(chosen: &[T]) -> Vec<T> {
    T::value_variants().iter().filter(|item| chosen.is_empty() || chosen.contains(item)).cloned().collect()
}

// One thread, because the client shares its cores with everything that it measures.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let started = Instant::now();
    // Each waiting call holds a connection.
    let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files)?;
    let versions = arguments.programs.versions.clone();
    let stage = Stage::start(chosen_or_all(&arguments.only), arguments.programs).await?;
    let mut report = Report::new(&stage);
    let mut workloads = chosen_or_all(&arguments.workloads);
    workloads.retain(|workload| *workload != Workload::Dashboard || arguments.workloads.contains(workload));
    for workload in workloads {
        eprintln!("{:>3} s: {workload:?}", started.elapsed().as_secs());
        let run = workload.run(&stage, arguments.repeat.get(), arguments.records, &mut report);
        run.await.with_context(|| format!("{workload:?}"))?;
    }
    println!(
        "{report}\nMeasured in {} s on {} cores, with {versions}, against {}. For the peers' sake it allowed 100 \
         sessions a login and offered only AES-GCM (Longarm and the floor choose 128 bits, the peers 256), or as a \
         fleet only the curve25519 key exchange. \
         Timed contenders took turns, and only replies with the right content count.",
        started.elapsed().as_secs(),
        std::thread::available_parallelism()?,
        stage.host.sh("ssh -V 2>&1 | cut -d' ' -f1").await.trim(),
    );
    Ok(())
}
