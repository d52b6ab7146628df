//! What the workloads need of anything they measure.

use anyhow::Result;
use futures::future::LocalBoxFuture;

/// The most callers that any workload has at once.
pub const CALLERS: usize = 8;

/// How many characters of output every contender returns before it cuts the rest.
pub const OUTPUT_CAP: usize = 64_000;

pub trait Contender {
    /// Runs a command and returns its output. Anything but a clean exit is an error.
    ///
    /// `caller` is below [`CALLERS`], and each caller makes one call at a time.
    fn run<'a>(&'a self, caller: usize, command: &'a str) -> LocalBoxFuture<'a, Result<String>>;

    /// Like [`Self::run`], but asks for [`OUTPUT_CAP`] characters where the contender's default is fewer.
    fn run_large<'a>(&'a self, caller: usize, command: &'a str) -> LocalBoxFuture<'a, Result<String>> {
        self.run(caller, command)
    }

    /// The process whose CPU time and memory count as this contender's own.
    fn pid(&self) -> u32;
}

/// Tells apart the contenders that take turns in one workload.
pub trait Label: Copy + Ord {
    fn title(self) -> &'static str;

    /// A peer's occasional failure is its own affair, and is reported. One of ours voids the run.
    fn may_fail(self) -> bool {
        false
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Name {
    Longarm,
    LongarmRest,
    SshMcpRs,
    SshMcp,
    SshMcpSharedShell,
    ParallelSsh,
    Pssh,
    Ansible,
    Floor,
}

impl Label for Name {
    fn title(self) -> &'static str {
        match self {
            Self::Longarm => "Longarm",
            Self::LongarmRest => "Longarm, REST",
            Self::SshMcpRs => "ssh-mcp-rs",
            Self::SshMcp => "ssh-mcp",
            Self::SshMcpSharedShell => "ssh-mcp, shared shell",
            Self::ParallelSsh => "parallel-ssh",
            Self::Pssh => "pssh",
            Self::Ansible => "Ansible",
            Self::Floor => "Floor",
        }
    }

    fn may_fail(self) -> bool {
        !matches!(self, Self::Longarm | Self::LongarmRest | Self::Floor)
    }
}

impl Name {
    /// Those that do Longarm's job, a fresh session for each command, and so set its targets.
    pub const PEERS: [Self; 2] = [Self::SshMcpRs, Self::SshMcp];
}

/// Those that run single commands, each with its configuration.
pub const COMMAND_RUNNERS: [(Name, &str); 5] = [
    (
        Name::Longarm,
        "`longarm up` with its own Postgres and durable commits; `/mcp` over kept HTTP connections; \
         default settings, with the account's rate limits raised; for large output, `max_output_chars` of 64,000",
    ),
    (
        Name::SshMcpRs,
        "`shell` over stdio on a kept login, built with its own release profile; its spool in memory, so \
         that its syncs cost nothing; errors only in its log",
    ),
    (
        Name::SshMcp,
        "`run-command` over stdio on a kept login; no approvals, quota or agent announcement; its audit log \
         in memory",
    ),
    (
        Name::SshMcpSharedShell,
        "the same, in one lasting terminal session for each caller. It sets no target: it starts no \
         session for a command, state carries over, and both output streams are mixed",
    ),
    (
        Name::Floor,
        "a bare russh loop inside the benchmark, on a kept login with a shell already waiting; for many \
         callers, a login each and a plain exec request",
    ),
];
