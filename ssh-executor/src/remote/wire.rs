//! The protocol's types to and from their protobuf form. Reading gives `None` for a malformed message.

use std::time::{Duration, SystemTime};

use prost::Message;
use secrecy::ExposeSecret;
use tokio::time::Instant;
use tonic::{Code, Status};
use uuid::Uuid;

use super::proto::{self, end::How, run_event::Event, tunnel_frame};
use crate::protocol::{
    Assignment, Captured, Command, Effect, End, Environment, Failure, FailureKind, Frame, JobId, JobTerms, KeyId,
    KeySource, Look, News, Next, Order, Outcome, Question, Reading, Reply, Route, Settle, Stage, Target, View,
};

/// Of `executor.proto`.
pub const REVISION: u32 = 1;
const PIECE_BYTES: usize = 32 << 10;
const KINDS: [(FailureKind, proto::FailureKind); 11] = [
    (FailureKind::Connection(Stage::Lookup), proto::FailureKind::Lookup),
    (FailureKind::Connection(Stage::Connect), proto::FailureKind::Connect),
    (FailureKind::Connection(Stage::Handshake), proto::FailureKind::Handshake),
    (FailureKind::Connection(Stage::KeyRefused), proto::FailureKind::KeyRefused),
    (FailureKind::Connection(Stage::Session), proto::FailureKind::Session),
    (FailureKind::HostKeyChanged, proto::FailureKind::HostKeyChanged),
    (FailureKind::AddressNotAllowed, proto::FailureKind::AddressNotAllowed),
    (FailureKind::Unavailable, proto::FailureKind::Unavailable),
    (FailureKind::Busy, proto::FailureKind::Busy),
    (FailureKind::Withdrawn, proto::FailureKind::Withdrawn),
    (FailureKind::Repeats, proto::FailureKind::Repeats),
];

pub trait Wire: Sized {
    type Form: Message + Default;

    fn write(self) -> Self::Form;
    fn read(form: Self::Form) -> Option<Self>;
}

pub fn id(bytes: &[u8]) -> Option<Uuid> {
    Uuid::from_slice(bytes).ok()
}

impl Wire for Uuid {
    type Form = proto::Id;

    fn write(self) -> proto::Id {
        proto::Id { id: self.into() }
    }

    fn read(form: proto::Id) -> Option<Self> {
        id(&form.id)
    }
}

impl Wire for KeyId {
    type Form = proto::KeyId;

    fn write(self) -> proto::KeyId {
        let line_digest = if let KeySource::MasterOf(digest) = self.source { digest.into() } else { Vec::new() };
        proto::KeyId {
            owner: self.owner.into(),
            generation: self.generation,
            line_digest,
            provider: self.source == KeySource::Provider,
        }
    }

    fn read(form: proto::KeyId) -> Option<Self> {
        let source = match (form.provider, &form.line_digest[..]) {
            (true, _) => KeySource::Provider,
            (_, []) => KeySource::FirstMaster,
            (_, digest) => KeySource::MasterOf(digest.try_into().ok()?),
        };
        Some(Self { owner: id(&form.owner)?, generation: form.generation, source })
    }
}

impl Wire for Option<KeyId> {
    type Form = proto::DescribeRequest;

    fn write(self) -> Self::Form {
        proto::DescribeRequest { probe: self.map(KeyId::write) }
    }

    fn read(form: Self::Form) -> Option<Self> {
        Some(form.probe.and_then(KeyId::read))
    }
}

impl Wire for Target {
    type Form = proto::Assignment;

    fn write(self) -> Self::Form {
        let Self { server, key, host, port, user, sudo, route } = self;
        let route = match route {
            Route::Direct => None,
            Route::Agent(agent) => Some(proto::assignment::Route::Agent(agent.into())),
            Route::Jump(jump) => {
                let jump = proto::Jump { host: Some(jump.0.clone().write().into()), pin: jump.1.to_string() };
                Some(proto::assignment::Route::Jump(jump.into()))
            }
        };
        let (server, key, port) = (server.into(), Some(key.write()), port.into());
        proto::Assignment { server, key, host, port, user, sudo, route, ..Default::default() }
    }

    fn read(form: Self::Form) -> Option<Self> {
        let route = match form.route {
            None => Route::Direct,
            Some(proto::assignment::Route::Agent(agent)) => Route::Agent(id(&agent)?),
            Some(proto::assignment::Route::Jump(jump)) => {
                Route::Jump((Self::read(*jump.host?)?, jump.pin.parse().ok()?).into())
            }
        };
        let (server, key, port) = (id(&form.server)?, KeyId::read(form.key?)?, form.port.try_into().ok()?);
        Some(Self { server, key, host: form.host, port, user: form.user, sudo: form.sudo, route })
    }
}

impl Wire for Assignment {
    type Form = proto::Assignment;

    fn write(self) -> Self::Form {
        proto::Assignment { execution: self.execution.into(), account: self.account.into(), ..self.target.write() }
    }

    fn read(form: Self::Form) -> Option<Self> {
        Some(Self { execution: id(&form.execution)?, account: id(&form.account)?, target: Target::read(form)? })
    }
}

impl Wire for Frame {
    type Form = proto::TunnelFrame;

    fn write(self) -> Self::Form {
        let frame = match self {
            Self::Data(bytes) => tunnel_frame::Frame::Data(bytes.into()),
            Self::Retire => tunnel_frame::Frame::Retire(proto::Nothing {}),
            Self::LetGo => tunnel_frame::Frame::LetGo(proto::Nothing {}),
        };
        proto::TunnelFrame { frame: Some(frame) }
    }

    fn read(form: Self::Form) -> Option<Self> {
        match form.frame? {
            tunnel_frame::Frame::Data(bytes) => Some(Self::Data(bytes.into())),
            tunnel_frame::Frame::Retire(_) => Some(Self::Retire),
            tunnel_frame::Frame::LetGo(_) => Some(Self::LetGo),
            tunnel_frame::Frame::Open(_) => None,
        }
    }
}

/// Until the stream ends or fails.
pub fn frames(stream: tonic::Streaming<proto::TunnelFrame>) -> impl futures::Stream<Item = Frame> {
    futures::stream::unfold(stream, async |mut stream| Some((Frame::read(stream.message().await.ok()??)?, stream)))
}

impl Wire for Order {
    type Form = proto::Order;

    fn write(self) -> Self::Form {
        let command = proto::Command {
            text: self.command.text.expose_secret().to_owned(),
            stdin: self.command.stdin.as_ref().map(|stdin| stdin.expose_secret().to_owned()),
            checks_stdin: self.command.checks_stdin,
            wait_ms: self.command.wait.as_millis() as u64,
            new_login: self.command.new_login,
            clean: self.command.environment != Environment::Customers,
            beside_customers: self.command.environment == Environment::CleanBesideCustomers,
            question: self.command.question.clone().map(|question| match question {
                Question::Methods => String::new(),
                Question::Key(key) => key,
            }),
            max_output_chars: self.command.max_output_chars as u32,
            plain_text: self.command.reading == Reading::Plain,
            raw_bytes: self.command.reading == Reading::Bytes,
            next_at_once: self.command.next == Next::AtOnce,
            next_later: self.command.next == Next::Later,
            next_not_soon: self.command.next == Next::NotSoon,
            room: self.command.room.map(|room| room as u32),
            idempotent: self.command.effect == Effect::Idempotent,
            reads_only: self.command.effect == Effect::ReadsOnly,
            kill_on_timeout: self.command.kill_on_timeout,
            kill_children: self.command.kill_children,
            job: self.command.job.clone().map(|terms| proto::JobTerms {
                digest: terms.digest,
                kept_for_s: terms.kept_for.as_secs(),
                passed: terms.passed.into_iter().map(Into::into).collect(),
            }),
        };
        let answer_within_ms = self.deadline.map(|deadline| (deadline - Instant::now()).as_millis() as u64);
        proto::Order {
            assignment: Some(self.assignment.write()),
            pin: self.pin.to_string(),
            command: Some(command),
            answer_within_ms,
        }
    }

    fn read(form: Self::Form) -> Option<Self> {
        let command = form.command?;
        let command = Command {
            text: command.text.into(),
            stdin: command.stdin.map(Into::into),
            checks_stdin: command.checks_stdin,
            wait: Duration::from_millis(command.wait_ms),
            new_login: command.new_login,
            environment: match (command.beside_customers, command.clean) {
                (true, _) => Environment::CleanBesideCustomers,
                (_, true) => Environment::Clean,
                _ => Environment::Customers,
            },
            question: command.question.map(|key| if key.is_empty() { Question::Methods } else { Question::Key(key) }),
            max_output_chars: command.max_output_chars as usize,
            reading: match (command.raw_bytes, command.plain_text) {
                (true, _) => Reading::Bytes,
                (_, true) => Reading::Plain,
                _ => Reading::Text,
            },
            next: match (command.next_at_once, command.next_later, command.next_not_soon) {
                (true, ..) => Next::AtOnce,
                (_, true, _) => Next::Later,
                (.., true) => Next::NotSoon,
                _ => Next::Perhaps,
            },
            room: command.room.map(|room| room as usize),
            effect: match (command.idempotent, command.reads_only) {
                (true, _) => Effect::Idempotent,
                (_, true) => Effect::ReadsOnly,
                _ => Effect::Anything,
            },
            kill_on_timeout: command.kill_on_timeout,
            kill_children: command.kill_children,
            job: command.job.map(|terms| JobTerms {
                digest: terms.digest,
                kept_for: Duration::from_secs(terms.kept_for_s),
                passed: terms.passed.iter().filter_map(|bytes| id(bytes)).collect(),
            }),
        };
        Some(Self {
            assignment: Assignment::read(form.assignment?)?,
            pin: form.pin.parse().ok()?,
            command: command.into(),
            deadline: form.answer_within_ms.map(|ms| Instant::now() + Duration::from_millis(ms)),
        })
    }
}

impl Wire for JobId {
    type Form = proto::JobId;

    fn write(self) -> Self::Form {
        proto::JobId { execution: self.execution.into(), account: self.account.into() }
    }

    fn read(form: Self::Form) -> Option<Self> {
        Some(Self { execution: id(&form.execution)?, account: id(&form.account)? })
    }
}

impl Wire for News {
    type Form = proto::News;

    fn write(self) -> Self::Form {
        let processes = self.processes.into_iter().map(|(execution, process)| proto::NewProcess {
            execution: execution.into(),
            process: process.as_str().to_owned(),
        });
        proto::News { outcomes: self.outcomes.into_iter().map(Wire::write).collect(), processes: processes.collect() }
    }

    fn read(form: Self::Form) -> Option<Self> {
        let processes = form.processes.iter().filter_map(|new| Some((id(&new.execution)?, new.process.parse().ok()?)));
        Some(Self {
            processes: processes.collect(),
            outcomes: form.outcomes.into_iter().filter_map(Outcome::read).collect(),
        })
    }
}

impl Wire for Look {
    type Form = proto::LookRequest;

    fn write(self) -> Self::Form {
        let View { from: [stdout_from, stderr_from], most_chars, from_end, room, ends_seen_at, wait, wait_for } =
            self.view;
        proto::LookRequest {
            execution: self.job.execution.into(),
            account: self.job.account.into(),
            room: room.map(|room| room as u32),
            ends_seen_at,
            stdout_from,
            stderr_from,
            most_chars: most_chars as u32,
            from_end,
            wait_ms: wait.as_millis() as u64,
            wait_for: wait_for.map(|text| text.expose_secret().to_owned()),
        }
    }

    fn read(form: Self::Form) -> Option<Self> {
        let view = View {
            from: [form.stdout_from, form.stderr_from],
            most_chars: form.most_chars as usize,
            from_end: form.from_end,
            room: form.room.map(|room| room as usize),
            ends_seen_at: form.ends_seen_at,
            wait: Duration::from_millis(form.wait_ms),
            wait_for: form.wait_for.map(Into::into),
        };
        Some(Self { job: JobId { execution: id(&form.execution)?, account: id(&form.account)? }, view })
    }
}

impl Wire for Settle {
    type Form = proto::SettleRequest;

    fn write(self) -> Self::Form {
        let bytes = |ids: Vec<Uuid>| ids.into_iter().map(Into::into).collect();
        proto::SettleRequest { stored: bytes(self.stored), open: bytes(self.open) }
    }

    fn read(form: Self::Form) -> Option<Self> {
        let ids = |all: &[Vec<u8>]| all.iter().map(|bytes| id(bytes)).collect::<Option<_>>();
        Some(Self { stored: ids(&form.stored)?, open: ids(&form.open)? })
    }
}

impl Wire for Outcome {
    type Form = proto::Outcome;

    fn write(self) -> Self::Form {
        proto::Outcome {
            execution: self.execution.into(),
            ended_at_unix_us: micros(self.ended_at.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()),
            duration_us: self.duration.map(micros),
            timed_out: self.timed_out,
            undelivered: self.undelivered,
            result: Some(match self.result {
                Ok(code) => proto::outcome::Result::ExitCode(code),
                Err(kind) => proto::outcome::Result::Failure(write_kind(kind)),
            }),
        }
    }

    fn read(form: Self::Form) -> Option<Self> {
        Some(Self {
            execution: id(&form.execution)?,
            ended_at: SystemTime::UNIX_EPOCH + Duration::from_micros(form.ended_at_unix_us),
            duration: form.duration_us.map(Duration::from_micros),
            timed_out: form.timed_out,
            undelivered: form.undelivered,
            result: match form.result? {
                proto::outcome::Result::ExitCode(code) => Ok(code),
                proto::outcome::Result::Failure(kind) => Err(read_kind(kind)),
            },
        })
    }
}

impl From<Failure> for Status {
    fn from(Failure { kind, message }: Failure) -> Self {
        Self::with_details(Code::Aborted, "", proto::Failure { kind: write_kind(kind), message }.encode_to_vec().into())
    }
}

/// The executor's own answer, as opposed to a fault on the way.
pub fn failure_in(status: &Status) -> Option<Failure> {
    let failure = proto::Failure::decode(status.details()).ok().filter(|_| status.code() == Code::Aborted)?;
    Some(Failure::new(read_kind(failure.kind), failure.message))
}

pub fn write_reply(reply: Reply) -> Vec<proto::RunEvent> {
    let mut events = Vec::new();
    let mut send = |captured: Captured, piece: fn(String) -> Event| {
        let mut rest = captured.head.as_str();
        while !rest.is_empty() {
            let first;
            (first, rest) = rest.split_at(rest.floor_char_boundary(PIECE_BYTES));
            events.push(piece(first.to_owned()));
        }
        Some(proto::Captured {
            total_chars: captured.total_chars,
            omitted_chars: captured.omitted_chars,
            tail: captured.tail,
            skipped_chars: captured.skipped_chars,
        })
    };
    let (stdout, stderr) = (send(reply.stdout, Event::Stdout), send(reply.stderr, Event::Stderr));
    let how = match reply.end {
        End::Exited(code) => How::Exited(code),
        End::Unreported => How::Unreported(proto::Nothing {}),
        End::ChildHoldsOutput(code) => How::ChildHoldsOutput(code),
        End::TimedOut => How::TimedOut(proto::Nothing {}),
        End::Lost => How::Lost(proto::Nothing {}),
    };
    events.push(Event::End(proto::End {
        how: Some(how),
        stdout,
        stderr,
        duration_us: micros(reply.duration),
        process: reply.process.map(|process| process.as_str().to_owned()).unwrap_or_default(),
        cancelled: reply.cancelled,
        matched: reply.matched,
        undelivered: reply.undelivered,
        is_starting: reply.is_starting,
    }));
    events.into_iter().map(|event| proto::RunEvent { event: Some(event) }).collect()
}

pub fn read_reply(end: proto::End, stdout: String, stderr: String) -> Option<Reply> {
    let captured = |head, form: proto::Captured| Captured {
        head,
        total_chars: form.total_chars,
        omitted_chars: form.omitted_chars,
        tail: form.tail,
        skipped_chars: form.skipped_chars,
    };
    Some(Reply {
        end: match end.how? {
            How::Exited(code) => End::Exited(code),
            How::Unreported(_) => End::Unreported,
            How::ChildHoldsOutput(code) => End::ChildHoldsOutput(code),
            How::TimedOut(_) => End::TimedOut,
            How::Lost(_) => End::Lost,
        },
        stdout: captured(stdout, end.stdout?),
        stderr: captured(stderr, end.stderr?),
        duration: Duration::from_micros(end.duration_us),
        process: end.process.parse().ok(),
        cancelled: end.cancelled,
        matched: end.matched,
        undelivered: end.undelivered,
        is_starting: end.is_starting,
    })
}

fn write_kind(kind: FailureKind) -> i32 {
    KINDS.iter().find(|(ours, _)| *ours == kind).map_or(proto::FailureKind::OutcomeUnknown, |(_, form)| *form).into()
}

fn read_kind(number: i32) -> FailureKind {
    KINDS.iter().find(|(_, form)| i32::from(*form) == number).map_or(FailureKind::OutcomeUnknown, |(ours, _)| *ours)
}

fn micros(duration: Duration) -> u64 {
    duration.as_micros() as u64
}
