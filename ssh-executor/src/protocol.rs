//! What the control plane may ask of an executor, whether it is linked in or remote.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use secrecy::{SecretSlice, SecretString};
use tokio::time::Instant;
use uuid::Uuid;

use crate::{HostKey, Process};

#[async_trait]
pub trait Executor: Send + Sync {
    /// Names one life of one executor process.
    fn boot_id(&self) -> Uuid;

    /// The public half of a management key, as an `authorized_keys` line.
    async fn management_key(&self, key: KeyId) -> Result<String, Failure>;

    /// Shakes hands without logging in, and returns the key that the server proved.
    async fn learn_host_key(&self, assignment: Assignment) -> Result<HostKey, Failure>;

    /// Runs a command at most once. Dropping the future does not stop it, and leaves a job's output to `look`.
    async fn run(&self, order: Order) -> Result<Reply, Failure>;

    /// Waits for a job, and reads its output. `None` if this executor does not hold it.
    async fn look(&self, look: Look) -> Result<Option<Reply>, Failure>;

    /// Notes that a waiting caller may never take its result, as if it had hung up. False if it has been answered already.
    async fn mark_undelivered(&self, job: JobId) -> Result<bool, Failure>;

    /// Takes back that mark, or a hang-up's: the same command is now a deliberate repeat.
    async fn mark_delivered(&self, job: JobId) -> Result<(), Failure>;

    /// Stops an execution from being sent, if that is still possible. True means that it never will be.
    async fn withdraw(&self, execution: Uuid) -> Result<bool, Failure>;

    /// Hands over the outcomes that no replica has stored yet, and the processes of commands that have just started.
    async fn settle(&self, request: Settle) -> Result<News, Failure>;

    /// Lets go of the kept logins of a server and those behind it, or of all an account's servers. Running commands go on.
    async fn forget_logins(&self, server_or_owner: Uuid) -> Result<(), Failure>;

    /// Takes what comes from an agent, and gives what is to go to it. The end of either stream ends the tunnel.
    async fn tunnel(
        &self,
        agent: Uuid,
        frames: BoxStream<'static, Frame>,
    ) -> Result<BoxStream<'static, Bytes>, Failure>;
}

pub enum Frame {
    Data(Bytes),
    /// End the tunnel once nothing runs through it.
    Retire,
    /// It is about to be cut: leave the jobs that run through it to readers on their servers.
    LetGo,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct KeyId {
    /// The account that owns the server.
    pub owner: Uuid,
    pub generation: u32,
    pub source: KeySource,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum KeySource {
    FirstMaster,
    /// Whichever master secret gives the `authorized_keys` line that has this digest.
    MasterOf([u8; 8]),
    Provider,
}

impl KeyId {
    pub fn new(owner: Uuid, generation: i32) -> Self {
        Self { owner, generation: generation.unsigned_abs(), source: KeySource::FirstMaster }
    }

    /// The key that was handed out as this line.
    pub fn handed_out(self, line: &str) -> Self {
        let digest = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, line.as_bytes());
        Self { source: KeySource::MasterOf(std::array::from_fn(|place| digest.as_ref()[place])), ..self }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Route {
    Direct,
    Agent(Uuid),
    /// A jump host, and its pin.
    Jump(Arc<(Target, HostKey)>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    pub server: Uuid,
    pub key: KeyId,
    pub host: String,
    pub port: u16,
    pub user: String,
    pub sudo: bool,
    pub route: Route,
}

impl Target {
    /// Whether this id is its own, its owner's, or that of an agent or jump host on the way to it.
    pub fn depends_on(&self, id: Uuid) -> bool {
        let on_the_way = match &self.route {
            Route::Direct => false,
            Route::Agent(agent) => *agent == id,
            Route::Jump(jump) => jump.0.depends_on(id),
        };
        on_the_way || id == self.server || id == self.key.owner
    }
}

#[derive(Clone, Debug)]
pub struct Assignment {
    pub execution: Uuid,
    /// The calling account, whose caps apply. On a shared server it is not the owner.
    pub account: Uuid,
    pub target: Target,
}

#[derive(Clone, Debug)]
pub struct Order {
    pub assignment: Assignment,
    pub pin: HostKey,
    pub command: Arc<Command>,
    /// When the answer is due. The login, the command's wait and any kill all fit before it.
    pub deadline: Option<Instant>,
}

#[derive(Clone, Debug)]
pub struct Command {
    pub text: SecretString,
    pub stdin: Option<SecretSlice<u8>>,
    /// It checks for itself that all its input came, so that may follow its start, which is much quicker.
    pub checks_stdin: bool,
    pub wait: Duration,
    pub new_login: bool,
    pub environment: Environment,
    /// Put to sshd on a new login, before Longarm's key is offered. A script finds the answer in `$sshd_said`.
    pub question: Option<Question>,
    pub max_output_chars: usize,
    /// Cut the two streams to their starts and ends, within this many bytes of JSON. A job's rest is held for `PAGED_FOR`.
    pub room: Option<usize>,
    pub reading: Reading,
    pub effect: Effect,
    pub kill_on_timeout: bool,
    /// Also kill what still holds the output shortly after the shell has exited.
    pub kill_children: bool,
    pub next: Next,
    /// `None` for Longarm's own scripts, which nobody comes back for.
    pub job: Option<JobTerms>,
}

impl Command {
    pub fn new(text: impl Into<SecretString>, wait: Duration) -> Self {
        Self {
            text: text.into(),
            stdin: None,
            checks_stdin: false,
            wait,
            new_login: false,
            environment: Environment::Customers,
            question: None,
            max_output_chars: MOST_OUTPUT_CHARS,
            room: None,
            reading: Reading::Text,
            effect: Effect::Anything,
            kill_on_timeout: false,
            kill_children: false,
            next: Next::Perhaps,
            job: None,
        }
    }

    /// One of Longarm's own.
    pub fn script(text: impl Into<SecretString>, wait: Duration) -> Self {
        Self { environment: Environment::Clean, ..Self::new(text, wait) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Environment {
    /// Whatever the login user's start-up files have made of the shell.
    Customers,
    /// A new shell that has read no start-up file and inherits no variable. `$login_path` is the customer's `PATH`.
    Clean,
    /// The same, with the customer's variables and functions as shell text on descriptor 8.
    CleanBesideCustomers,
}

/// The answer is empty if sshd would not be asked.
#[derive(Clone, Debug, PartialEq)]
pub enum Question {
    /// Answered by the names of the ways to log in that it offers, with spaces between.
    Methods,
    /// Whether it would take this public key: `accepted` or `refused`.
    Key(String),
}

/// How long after a lost result the same call counts as sent again.
pub const RESENT_WITHIN: Duration = Duration::from_secs(60);
/// How long the whole output of a result that was cut to its `room` is held.
pub const PAGED_FOR: Duration = Duration::from_secs(600);
/// How long a job's output is held once it has ended.
pub const HELD_AFTER_END: Duration = Duration::from_secs(3600);
/// No command is sent later than this before its deadline, since its start could not be confirmed in time.
pub const LAST_START: Duration = Duration::from_secs(1);
/// How long a call waits for a child that holds the output after the shell has exited.
pub const CHILD_GRACE: Duration = Duration::from_secs(2);
/// Past this many bytes, parsing input as shell takes longer than starting a program to take it.
pub const LONGEST_QUOTED_INPUT: usize = 16 << 10;
pub const MOST_OUTPUT_CHARS: usize = 64_000;

/// What a second run would do, and so whether the command may be sent again when its start was never confirmed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    /// It is sent again only on proof that it did not start.
    Anything,
    /// It changes something, but finds out for itself whether an earlier run did.
    Idempotent,
    ReadsOnly,
}

/// When the server's next command is expected, and so when its shell is started.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Next {
    /// As soon as this one has ended.
    #[default]
    Perhaps,
    /// While this one runs: it is the first step of two.
    AtOnce,
    /// After a pause, in which the rest of a fleet has the executor to itself.
    Later,
    /// Nobody is at work on the server, so no login or shell is kept ready.
    NotSoon,
}

/// How output becomes text.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reading {
    Text,
    /// Without escape sequences and redrawn lines.
    Plain,
    /// Each byte is the character of that number; `Captured::bytes` gives them back.
    Bytes,
}

#[derive(Clone, Debug)]
pub struct JobTerms {
    /// The same for a repeat of this command.
    pub digest: Vec<u8>,
    /// How long to hold the output even if its caller got it; an hour at most.
    pub kept_for: Duration,
    /// Earlier runs that are no reason not to run it, even if their results are undelivered.
    pub passed: Vec<Uuid>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct JobId {
    pub account: Uuid,
    pub execution: Uuid,
}

#[derive(Clone, Debug)]
pub struct Look {
    pub job: JobId,
    pub view: View,
}

/// What to wait for, and which part of a job's output to read.
#[derive(Clone, Debug, Default)]
pub struct View {
    /// The place in stdout and in stderr.
    pub from: [u64; 2],
    pub most_chars: usize,
    /// Read the last `most_chars`, and not the first.
    pub from_end: bool,
    /// As a command's `room`.
    pub room: Option<usize>,
    /// The reader has seen the ends of the streams as they were at this total length. Until more comes, the starts get
    /// all the room.
    pub ends_seen_at: u64,
    pub wait: Duration,
    pub wait_for: Option<SecretString>,
}

pub struct Reply {
    pub end: End,
    pub stdout: Captured,
    pub stderr: Captured,
    pub duration: Duration,
    /// What `Process::cancel` needs, if the server is Linux.
    pub process: Option<Process>,
    /// `kill_on_timeout` ended all its processes.
    pub cancelled: bool,
    /// The text that a look waited for has come.
    pub matched: bool,
    /// Only from a look: its caller hung up or cancelled, and has had no result since.
    pub undelivered: bool,
    /// Only from a look: its start is not confirmed yet, and may still fail.
    pub is_starting: bool,
}

impl Reply {
    pub fn without_output(end: End, duration: Duration) -> Self {
        let (stdout, stderr) = Default::default();
        Self {
            end,
            stdout,
            stderr,
            duration,
            process: None,
            cancelled: false,
            matched: false,
            undelivered: false,
            is_starting: false,
        }
    }

    pub fn is_cut(&self) -> bool {
        self.stdout.omitted_chars + self.stderr.omitted_chars > 0
    }
}

/// How a wait ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Exited(i32),
    /// The session closed with neither a status nor a known signal.
    Unreported,
    /// The shell exited, and a child still holds its output.
    ChildHoldsOutput(i32),
    /// The process keeps running.
    TimedOut,
    /// Only from a look: nobody saw the job's end, and nobody will.
    Lost,
}

impl End {
    pub fn exit_code(self) -> Option<i32> {
        match self {
            Self::Exited(code) | Self::ChildHoldsOutput(code) => Some(code),
            Self::Unreported => Some(-1),
            Self::TimedOut | Self::Lost => None,
        }
    }

    pub fn is_running(self) -> bool {
        matches!(self, Self::TimedOut | Self::ChildHoldsOutput(_))
    }
}

/// One output stream, capped. It has no `Debug`, so that it cannot reach a log.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Captured {
    /// What a buffer dropped, between the place that was asked for and the head.
    pub skipped_chars: u64,
    pub head: String,
    /// All that came, the head included.
    pub total_chars: u64,
    /// What follows the head.
    pub omitted_chars: u64,
    /// The end of the stream; empty unless something was omitted.
    pub tail: String,
}

impl Captured {
    /// The head, as it came under `Reading::Bytes`.
    pub fn bytes(&self) -> Vec<u8> {
        self.head.chars().map(|byte| byte as u8).collect()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Settle {
    /// Executions whose outcomes are now in the database.
    pub stored: Vec<Uuid>,
    /// Old open records that name this executor. Any that it never received is withdrawn and reported as not run.
    pub open: Vec<Uuid>,
}

#[derive(Default)]
pub struct News {
    pub outcomes: Vec<Outcome>,
    /// By execution. Each is told once, so that the server can be asked after it if this executor dies.
    pub processes: Vec<(Uuid, Process)>,
}

/// What an execution's record is closed with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outcome {
    pub execution: Uuid,
    pub ended_at: SystemTime,
    pub duration: Option<Duration>,
    pub timed_out: bool,
    /// As in `Reply`.
    pub undelivered: bool,
    pub result: Result<i32, FailureKind>,
}

impl Outcome {
    pub fn failed(execution: Uuid, kind: FailureKind) -> Self {
        Self {
            execution,
            ended_at: SystemTime::now(),
            duration: None,
            timed_out: false,
            undelivered: false,
            result: Err(kind),
        }
    }
}

/// The message is for the caller and may quote the server, so only the kind may be logged.
#[derive(Clone, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
}

/// Every kind but `OutcomeUnknown` proves that the command did not run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum FailureKind {
    Connection(Stage),
    HostKeyChanged,
    AddressNotAllowed,
    /// This executor took no part; another may be tried.
    Unavailable,
    /// The account has too many commands running.
    Busy,
    Withdrawn,
    /// The same command was ordered before, by a caller who never got its result. The message is that execution's id.
    Repeats,
    OutcomeUnknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Stage {
    #[strum(to_string = "name look-up")]
    Lookup,
    #[strum(to_string = "connect")]
    Connect,
    #[strum(to_string = "handshake")]
    Handshake,
    #[strum(to_string = "key refused")]
    KeyRefused,
    #[strum(to_string = "session")]
    Session,
}

impl Stage {
    fn remedy(self) -> &'static str {
        match self {
            Self::Lookup => "Check the spelling of the server's host name, and its DNS record.",
            Self::Connect => {
                "Check that the server is up, that sshd listens on that port, and that its firewall lets Longarm in."
            }
            Self::Handshake => {
                "Check that this is an SSH port, and look in sshd's log for bans, limits or unsupported algorithms."
            }
            Self::KeyRefused => {
                "Add the account's management key to that user's ~/.ssh/authorized_keys; for root, also check \
                 PermitRootLogin. The key is Ed25519, which PubkeyAcceptedAlgorithms or FIPS mode may forbid."
            }
            Self::Session => {
                "Check that `ssh HOST true` works for that user: look for a forced command, an expired password, \
                 or a start-up file that waits or exits."
            }
        }
    }
}

pub const FORK_REMEDY: &str =
    "It has too many processes or too little memory: see ulimit -u, its cgroup's pids.max, and free memory.";

/// The line in which a shell says that it gave up on starting a process.
pub fn fork_complaint(said: &str) -> Option<&str> {
    // bash's, dash's and BusyBox's words. bash says "fork: retry:" while it is still trying.
    let gave_up = |line: &&str| ["fork: ", "Cannot fork", "can't fork"].iter().any(|words| line.contains(words));
    said.lines().filter(gave_up).find(|line| !line.contains("retry: "))
}

impl Failure {
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    pub(crate) fn at(stage: Stage, cause: impl std::fmt::Display) -> Self {
        Self::with_remedy(stage, cause, stage.remedy())
    }

    pub fn with_remedy(stage: Stage, cause: impl std::fmt::Display, remedy: &str) -> Self {
        Self::new(FailureKind::Connection(stage), format!("failed at stage '{stage}': {cause}. {remedy}"))
    }

    pub fn cannot_fork(said: &str) -> Self {
        Self::with_remedy(Stage::Session, format_args!("the server cannot start a process ({said:.200})"), FORK_REMEDY)
    }

    pub fn agent_offline() -> Self {
        let remedy = "Check that longarm-agent runs beside the server, and that an owner has approved it.";
        Self::with_remedy(Stage::Connect, "the server's agent is not connected", remedy)
    }

    pub fn at_jump_host(self) -> Self {
        Self { message: format!("at the jump host: {}", self.message), ..self }
    }

    pub fn unknown(cause: &str) -> Self {
        Self::new(FailureKind::OutcomeUnknown, cause)
    }
}

impl std::fmt::Debug for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.kind.fmt(f)
    }
}
