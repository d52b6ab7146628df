//! What every Longarm process sets up first: logs, signals and limits.

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing::Level;
use tracing_subscriber::filter::Targets;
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
        tracing_subscriber::registry().with(lines).with(own).init();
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
