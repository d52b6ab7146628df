//! A launcher waiting on the server, and the step that turns it into a running command.

use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::FusedFuture;
use tokio::time::{Instant, sleep, sleep_until};

use super::channel::{Channel, Event};
use super::login::Miss;
use crate::Process;
use crate::capture::{self, Capture};
use crate::clean_shell::CleanShell;
use crate::launcher::{GAVE_UP, LAUNCHER, MarkSearch, READY_MARK, Ready, STARTED_MARK, STDERR_MARK, SUDO_LAUNCHER};
use crate::protocol::{Captured, Command, Reading, fork_complaint};

/// Of each stream, besides its head, in case the command becomes a job.
const RECENT_BYTES: usize = 256 << 10;
/// A model sees little of the head, and is meant to page through the rest.
const RECENT_BYTES_FOR_PAGING: usize = 1 << 20;
const MOST_QUOTED_BYTES: usize = 600;
const LONGEST_READY_LINE: usize = 1400;
/// How long a link may be silent after a command was sent. Large payloads get some more, as pings queue behind them.
const SILENT_SECONDS: usize = 4;
/// bash tries to start a process for 15 s before it says why it cannot.
const LEAST_START_WAIT: Duration = Duration::from_secs(17);

pub struct Shell {
    channel: Channel,
    ready: Ready,
    /// Until it is found, what came on stderr may be start-up noise.
    stderr_mark: Option<MarkSearch>,
}

pub enum StartError {
    /// Proven: the launcher left with its own status, and without the second mark. A missing mark alone proves
    /// nothing, as a start-up file may pass output through a program that the session does not outlast.
    NotStarted,
    /// Proven too, by the launcher's complaint, which this is.
    CannotFork(String),
    Unknown(&'static str),
}

/// A command that has started.
pub struct Session {
    pub channel: Channel,
    pub shell: Ready,
    pub sent_at: Instant,
    pub output: Output,
    /// What the server reported before the second mark arrived.
    pub early_exit: Option<super::Status>,
}

pub struct Output {
    pub stdout: Capture,
    pub stderr: Capture,
    stderr_mark: Option<MarkSearch>,
    reading: Reading,
    room: Option<usize>,
}

impl Output {
    pub fn new(command: &Command) -> Self {
        let capture = || Self::capture(command.max_output_chars, command.reading, command.room);
        Self { stdout: capture(), stderr: capture(), stderr_mark: None, reading: command.reading, room: command.room }
    }

    fn capture(cap: usize, reading: Reading, room: Option<usize>) -> Capture {
        let mut capture = Capture::new(cap, reading);
        capture.keep(if room.is_some() { RECENT_BYTES_FOR_PAGING } else { RECENT_BYTES });
        capture
    }

    /// What the command's own caller gets.
    pub fn so_far(&self) -> [Captured; 2] {
        let streams = [&self.stdout, &self.stderr];
        let Some(room) = self.room else { return streams.map(Capture::so_far) };
        let [stdout, stderr] = capture::read_within(streams.map(Capture::visible).each_ref(), [0, 0], room, true);
        [(stdout, &self.stdout), (stderr, &self.stderr)]
            .map(|(read, capture)| Captured { total_chars: capture.text.total_chars(), ..read })
    }

    /// The streams are separate pipes, so noise on stderr can arrive after the marks on stdout.
    pub fn push_stderr(&mut self, packet: &[u8]) {
        match self.stderr_mark.as_mut().and_then(|search| search.after(packet)) {
            Some(rest) => {
                self.stderr_mark = None;
                self.stderr = Self::capture(self.stderr.text.cap, self.reading, self.room);
                self.stderr.push(rest);
            }
            None => self.stderr.push(packet),
        }
    }
}

impl Shell {
    /// Sends nothing but the launcher: until the ready mark, whatever reads the channel is not ours.
    pub async fn launch(mut channel: Channel, deadline: Duration) -> Result<Self, Miss> {
        let launcher = if channel.login.sudo { &SUDO_LAUNCHER } else { &LAUNCHER };
        channel.writer.exec(true, launcher.as_bytes()).await.map_err(|_| Miss::Broken)?;
        let (mut ready_mark, mut stderr_mark) = (MarkSearch::new(READY_MARK), Some(MarkSearch::new(STDERR_MARK)));
        let (mut said, mut ready_line) = (Vec::new(), None::<Vec<u8>>);
        let mut overdue = std::pin::pin!(sleep(deadline));
        let (mut accepted, mut has_exited) = (false, false);
        let what_happened = loop {
            let event = tokio::select! {
                event = channel.next() => event,
                () = &mut overdue => break format!("no shell started within {}", humantime::format_duration(deadline)),
            };
            match event {
                Event::Stdout(packet) => {
                    match &mut ready_line {
                        Some(line) => line.extend(packet.iter().take(LONGEST_READY_LINE.saturating_sub(line.len()))),
                        None => ready_line = ready_mark.after(&packet).map(<[u8]>::to_vec),
                    }
                    if let Some(line) = &ready_line
                        && let Some((line, _)) = String::from_utf8_lossy(line).split_once('\n')
                        && let Some(ready) = Ready::parse(line)
                        && !has_exited
                    {
                        return Ok(Self { channel, ready, stderr_mark });
                    }
                    remember(&mut said, &packet);
                }
                Event::Stderr(packet) => {
                    stderr_mark.take_if(|search| search.after(&packet).is_some());
                    remember(&mut said, &packet);
                }
                Event::RequestAccepted => accepted = true,
                // The status may overtake the mark.
                Event::Exit(_) => has_exited = true,
                Event::Eof => {}
                Event::RequestRefused => {
                    break "the server refuses to run commands for this user, or cannot start a process".to_owned();
                }
                // Servers close channels that have no process yet. Moving to a new login bounds the attempts.
                Event::Closed if !accepted => {
                    channel.login.retire();
                    return Err(Miss::Stale);
                }
                Event::Closed => break "the session ended before a shell started".to_owned(),
                Event::Broken => return Err(Miss::Broken),
            }
        };
        Err(Miss::NoShell(match String::from_utf8_lossy(&said).trim() {
            "" => what_happened,
            said => format!("{what_happened}; the server said {said:?}"),
        }))
    }

    /// Reads what arrived while nobody was listening.
    pub fn still_waiting(&mut self) -> bool {
        while let Some(event) = tokio::task::unconstrained(self.channel.next_at_once()).now_or_never() {
            match event {
                Event::Stdout(_) | Event::RequestAccepted => {}
                Event::Stderr(packet) => drop(self.stderr_mark.take_if(|search| search.after(&packet).is_some())),
                _ => return false,
            }
        }
        true
    }

    pub fn process(&self) -> Option<&Process> {
        self.ready.process.as_ref()
    }

    /// From the first poll on, the command may be running.
    pub async fn start(self, command: &Command, deadline: Option<Instant>) -> Result<Session, StartError> {
        let Self { mut channel, ready, stderr_mark } = self;
        let mut output = Output { stderr_mark, ..Output::new(command) };

        let (writer, login) = (channel.writer.clone(), channel.login.clone());
        let clean = CleanShell {
            environment: command.environment,
            bash: ready.bash,
            sudo: login.sudo,
            sshd_said: &login.sshd_said,
        };
        let mut payload = ready.payload(command);
        payload.splice(..0, clean.line().into_bytes());
        let payload = Bytes::from(payload);
        let mut silent = std::pin::pin!(login.falls_silent(SILENT_SECONDS + (payload.len() / 16_384).min(6)));
        let due = Instant::now() + command.wait.max(LEAST_START_WAIT);
        let mut overdue = std::pin::pin!(sleep_until(deadline.map_or(due, |deadline| deadline.min(due))));
        let send = async move {
            writer.data_bytes(payload).await?;
            writer.eof().await
        };
        let mut sending = Box::pin(send.fuse());
        let sent_at = Instant::now();
        let (mut started_mark, mut early_exit, mut said) = (MarkSearch::new(STARTED_MARK), None, Vec::new());
        loop {
            let event = tokio::select! {
                biased;
                // A failed write shows as the channel's end.
                _ = &mut sending => continue,
                () = &mut overdue => return Err(StartError::Unknown("the server never confirmed that it started")),
                event = channel.next() => event,
                () = &mut silent => return Err(StartError::Unknown("the server stopped answering")),
            };
            match event {
                Event::Stdout(packet) => {
                    if let Some(rest) = started_mark.after(&packet) {
                        output.stdout.push(rest);
                        if !sending.is_terminated() {
                            channel.go_on_sending(sending);
                        }
                        return Ok(Session { channel, shell: ready, sent_at, output, early_exit });
                    }
                    remember(&mut said, &packet);
                }
                Event::Stderr(packet) => output.push_stderr(&packet),
                Event::Exit(status) => early_exit = Some(status),
                Event::Eof | Event::RequestAccepted | Event::RequestRefused => {}
                Event::Closed => {
                    return Err(match fork_complaint(&String::from_utf8_lossy(&said)) {
                        Some(complaint) => StartError::CannotFork(complaint.to_owned()),
                        None if early_exit == Some(Some(GAVE_UP)) => StartError::NotStarted,
                        None => StartError::Unknown("the session ended without confirming a start"),
                    });
                }
                Event::Broken => return Err(StartError::Unknown("the connection to the server broke")),
            }
        }
    }
}

fn remember(said: &mut Vec<u8>, packet: &[u8]) {
    said.extend(packet.iter().take(MOST_QUOTED_BYTES - said.len()));
}

#[test]
fn recent_output_is_kept_from_the_first_packet_and_after_a_late_mark() {
    let mut output = Output::new(&Command::new("", Duration::ZERO));
    output.stderr_mark = Some(MarkSearch::new(STDERR_MARK));
    output.stdout.push(&[b'x'; 300_000]);
    output.push_stderr(&[STDERR_MARK, &[b'x'; 300_000]].concat());
    assert_eq!([output.stdout, output.stderr].map(|stream| stream.text.read(64_000, 1).skipped_chars), [0, 0]);
}
