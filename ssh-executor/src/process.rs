//! What every Longarm process sets up first: its command line, runtime, logs, signals and limits.

use std::process::ExitCode;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing::Level;
use tracing_subscriber::filter::{Targets, filter_fn};
use tracing_subscriber::prelude::*;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Logs")]
pub struct LogSettings {
    /// error, warn, info, debug or trace
    #[arg(long, env = "LONGARM_LOG_LEVEL", default_value = "info")]
    pub log_level: Level,
}

impl LogSettings {
    pub fn install(&self) {
        // Libraries log whole payloads at some levels, so only Longarm's own events pass, at any level.
        let own = Targets::new().with_target("longarm", self.log_level);
        let lines = tracing_subscriber::fmt::layer().json().flatten_event(true).with_writer(std::io::stderr);
        // Spans are for traces; with no taker they cost nothing.
        let events = filter_fn(|metadata| metadata.is_event());
        tracing_subscriber::registry().with(lines).with(own).with(events).init();
    }
}

/// A token that SIGTERM or SIGINT cancels.
pub fn stop_signal() -> std::io::Result<CancellationToken> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let stop = CancellationToken::new();
    let cancel = stop.clone().drop_guard();
    tokio::spawn(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        drop(cancel);
    });
    Ok(stop)
}

/// Each caller and each login takes a descriptor, and the usual soft limit is 1,024.
pub fn raise_descriptor_limit() -> nix::Result<()> {
    let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, hard, hard)
}

/// Reads the command line, and runs `main` on the main thread.
pub fn run<C: clap::Parser>(main: impl AsyncFnOnce(C) -> anyhow::Result<()>) -> ExitCode {
    let matches = without_empty_variables(C::command()).get_matches();
    let command = C::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    match runtime().and_then(|runtime| runtime.block_on(main(command))) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// Templates commonly leave a variable empty to mean that it is not set.
fn without_empty_variables(command: clap::Command) -> clap::Command {
    command.mut_subcommands(without_empty_variables).mut_args(|flag| {
        let is_empty = flag.get_env().and_then(std::env::var_os).is_some_and(|value| value.is_empty());
        if is_empty { flag.env(None) } else { flag }
    })
}

fn runtime() -> anyhow::Result<tokio::runtime::Runtime> {
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    // A call is a chain of short steps, and each hop to another thread costs more than the step. Half the cores also
    // leaves room for Postgres.
    if std::env::var_os("TOKIO_WORKER_THREADS").is_none() {
        runtime.worker_threads(std::thread::available_parallelism()?.get().div_ceil(2));
    }
    Ok(runtime.enable_all().build()?)
}
