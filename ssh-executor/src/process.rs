//! What every Longarm process sets up first: its command line, runtime, signals and listeners.

use std::io::IsTerminal;
use std::net::{IpAddr, SocketAddr};
use std::process::ExitCode;

use anyhow::Context;
use ipnet::IpNet;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// Reads the command line, and runs `main` on the main thread.
pub fn run<C: clap::Parser>(main: impl AsyncFnOnce(C) -> anyhow::Result<()>) -> ExitCode {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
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

/// Returns a token that SIGTERM, SIGINT or the loss of the terminal cancels.
pub fn prepare_to_serve() -> anyhow::Result<CancellationToken> {
    // Each caller and each login takes a descriptor, and the usual soft limit is 1,024.
    let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, hard, hard)?;
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    // A core dump would put commands, output and keys on disk.
    nix::sys::prctl::set_dumpable(false)?;
    // Under nohup there is no terminal, and a handler would undo its work.
    let mut hang_up = std::io::stderr().is_terminal().then(|| signal(SignalKind::hangup())).transpose()?;
    let stop = CancellationToken::new();
    let cancel = stop.clone().drop_guard();
    tokio::spawn(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            Some(()) = async { hang_up.as_mut()?.recv().await } => {}
        }
        drop(cancel);
    });
    Ok(stop)
}

pub fn some_time(text: &str) -> anyhow::Result<std::time::Duration> {
    Some(humantime::parse_duration(text)?).filter(|time| !time.is_zero()).context("must be more than 0")
}

pub fn at_least_one(text: &str) -> anyhow::Result<usize> {
    Ok(text.trim().parse::<std::num::NonZeroUsize>().ok().context("expected a number of 1 or more")?.get())
}

pub fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let address = text.trim().replace("localhost:", "127.0.0.1:").parse();
    address.map_err(|_| "expected an address and port, such as 127.0.0.1:8080")
}

pub fn network(text: &str) -> Result<IpNet, &'static str> {
    let text = text.trim();
    text.parse()
        .or_else(|_| text.parse::<IpAddr>().map(IpNet::from))
        .map_err(|_| "expected a network such as 10.0.0.0/8, or one address")
}

pub async fn bind(address: SocketAddr, flag: &str) -> anyhow::Result<TcpListener> {
    TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address} ({flag})"))
}

/// Collects what is wrong with a configuration, so that one start names it all.
#[derive(Default)]
pub struct Mistakes(Vec<String>);

impl Mistakes {
    pub fn add(&mut self, mistake: impl std::fmt::Display) {
        self.0.push(format!("\n- {mistake:#}"));
    }

    pub fn note<T>(&mut self, result: anyhow::Result<T>) -> Option<T> {
        result.map_err(|mistake| self.add(mistake)).ok()
    }

    /// Fails with all the mistakes, or else gives the values that were noted.
    pub fn or_else<T>(self, values: impl FnOnce() -> Option<T>) -> anyhow::Result<T> {
        values()
            .filter(|_| self.0.is_empty())
            .with_context(|| format!("the configuration has mistakes:{}", self.0.concat()))
    }
}
