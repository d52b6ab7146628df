//! Longarm's own shell scripts, which run in a clean shell. Values reach them as quoted variables, and nothing else is ever put into one.

use std::fmt::Display;
use std::time::Duration;

use longarm_executor::protocol::{
    Command, Effect, End, FORK_REMEDY, KeyId, LONGEST_QUOTED_INPUT, Next, Question, Reading, Reply, fork_complaint,
};
use longarm_executor::quote;

use crate::error::{Code, Error, Result};
use crate::fields::ServerId;
use crate::gate::Call;
use crate::jobs::{self, Start};

const PRELUDE: &str = include_str!("script.sh");
pub const REFUSED: i32 = 120;

pub struct Script {
    text: String,
    stdin: Option<Vec<u8>>,
    wait: Duration,
    next: Next,
    effect: Effect,
    most_bytes: usize,
    new_login: bool,
    key: Option<KeyId>,
    question: Option<Question>,
}

impl Script {
    pub fn new() -> Self {
        Self {
            text: String::new(),
            stdin: None,
            next: Next::Perhaps,
            effect: Effect::Anything,
            wait: Duration::from_secs(30),
            most_bytes: 64_000,
            new_login: false,
            key: None,
            question: None,
        }
        .then(PRELUDE)
    }

    pub fn set(mut self, variable: &'static str, value: impl Display) -> Self {
        self.text += &format!("{variable}={}\n", quote(&value.to_string()));
        self
    }

    /// The variable is empty for `None`.
    pub fn set_some(self, variable: &'static str, value: Option<impl Display>) -> Self {
        self.set(variable, value.map(|value| value.to_string()).unwrap_or_default())
    }

    /// These become `"$@"`.
    pub fn arguments<'a>(mut self, words: impl IntoIterator<Item = &'a str>) -> Self {
        self.text +=
            &format!("set --{}\n", words.into_iter().map(|word| format!(" {}", quote(word))).collect::<String>());
        self
    }

    pub fn then(mut self, source: &'static str) -> Self {
        self.text.extend(compact(source));
        self
    }

    /// The input may be cut short, so the script must check it.
    pub fn stdin(self, bytes: Vec<u8>) -> Self {
        Self { stdin: Some(bytes), ..self }
    }

    /// Then it is sent again if its login turns out to be dead.
    pub fn only_reading(self) -> Self {
        Self { effect: Effect::ReadsOnly, ..self }
    }

    pub fn followed(self, next: Next) -> Self {
        Self { next, ..self }
    }

    /// It is killed after this long.
    pub fn within(self, wait: Duration) -> Self {
        Self { wait, ..self }
    }

    pub fn on_a_new_login(self) -> Self {
        Self { new_login: true, ..self }
    }

    /// The script finds the answer in `$sshd_said`.
    pub fn after_asking_sshd(self, question: Question) -> Self {
        Self { question: Some(question), ..self.on_a_new_login() }
    }

    /// For a key that the server is not yet known to trust.
    pub fn with_key(self, key: KeyId) -> Self {
        Self { key: Some(key), ..self.on_a_new_login() }
    }

    pub fn printing_up_to(self, most_bytes: usize) -> Self {
        Self { most_bytes: most_bytes.max(self.most_bytes), ..self }
    }

    pub fn command(self) -> Command {
        Command {
            checks_stdin: self.stdin.as_ref().is_some_and(|bytes| bytes.len() > LONGEST_QUOTED_INPUT),
            stdin: self.stdin.map(Into::into),
            max_output_chars: self.most_bytes,
            reading: Reading::Bytes,
            next: self.next,
            effect: self.effect,
            kill_on_timeout: true,
            new_login: self.new_login,
            question: self.question,
            ..Command::script(self.text, self.wait)
        }
    }

    /// Runs it through the gate, with a record whose fingerprint is that of `subject`, and returns what it printed.
    pub async fn run(self, call: &Call, server: ServerId, subject: &str) -> Result<Vec<u8>> {
        let mut permit = call.permit(server, subject).await?;
        permit.key = self.key;
        let ran = call.act(permit, self.command()).await?;
        let execution = ran.execution;
        output(&ran.reply()?).map_err(|error| error.of(execution))
    }

    /// For a change that must not be made twice: if its call is resent with the same `request`, this gives the first run's
    /// output, and true.
    pub async fn run_once(
        self,
        call: &Call,
        server: ServerId,
        subject: &str,
        request: &[u8],
    ) -> Result<(Vec<u8>, bool)> {
        let begun =
            jobs::start(call, Start { stands_for: Some((subject, request)), ..Start::new(server, self.command()) })
                .await?;
        Ok((output(&begun.seen.reply).map_err(|error| error.of(begun.id))?, begun.replayed))
    }
}

/// A file of shell, without its comments and indentation.
pub fn compact(source: &str) -> impl Iterator<Item = &str> {
    source
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .flat_map(|line| [line, "\n"])
}

/// A line of shell that runs a caller's command, whatever it starts with.
pub fn evaluating(command: &str) -> String {
    format!("eval ' '{}", quote(command))
}

pub fn output(reply: &Reply) -> Result<Vec<u8>> {
    let (printed, said) = (reply.stdout.bytes(), reply.stderr.bytes());
    if matches!(reply.end, End::Exited(0) | End::ChildHoldsOutput(0)) {
        return Ok(printed);
    }
    let (printed, said) = (String::from_utf8_lossy(&printed), String::from_utf8_lossy(&said));
    let refusal = printed.rsplit('\x1e').next().filter(|_| reply.end == End::Exited(REFUSED)).unwrap_or_default();
    // Whatever else went wrong followed from this.
    if let Some(complaint) = fork_complaint(&said).or(fork_complaint(refusal)) {
        let complaint = complaint.rsplit("The server said: ").next().unwrap_or(complaint);
        let fate = if refusal.contains("nothing ran") {
            "Nothing ran."
        } else {
            "If this was a change, check whether it was made."
        };
        return Err(Code::ServerRefused
            .with(format!("the server cannot start a process ({complaint:.200}). {FORK_REMEDY} {fate}")));
    }
    let said = format!("{:.400}", said.trim());
    match reply.end {
        End::Exited(REFUSED) => {
            let (code, message) = refusal.split_once(' ').unwrap_or_default();
            // The server is not trusted to pick a code that says anything of Longarm's own.
            let is_its_own = |code: &Code| matches!(code, Code::FileError | Code::Conflict | Code::DirectoryNotAllowed);
            let code = code.parse().ok().filter(is_its_own).unwrap_or(Code::ServerRefused);
            let cause = if code == Code::FileError && !said.is_empty() {
                format!(" The server said: {said}")
            } else {
                String::new()
            };
            Err(code.with(format!("{message:.1000}{cause}")))
        }
        End::Exited(code @ 1..126) => {
            Err(Code::ServerRefused.with(format!("the server failed with status {code}, saying {said:?}")))
        }
        End::TimedOut => Err(Code::OutcomeUnknown.with(
            "the server did not finish in time, as with a file that waits for data, or a disk that hangs. If this was \
             a change, check whether it was made.",
        )),
        _ => Err(Code::OutcomeUnknown
            .with(format!("the server broke off, saying {said:?}. If this was a change, check whether it was made."))),
    }
}

pub fn unreadable() -> Error {
    Code::ServerRefused.with("the server's answer cannot be read. Its basic tools may be missing, or replaced.")
}

/// Splits off the first line, as words.
pub fn header(output: &[u8]) -> Result<(Vec<&str>, &[u8])> {
    let end = output.iter().position(|byte| *byte == b'\n').ok_or_else(unreadable)?;
    let words = str::from_utf8(&output[..end]).map_err(|_| unreadable())?.split_whitespace().collect();
    Ok((words, &output[end + 1..]))
}

pub fn number(word: &str) -> Result<u64> {
    word.parse::<u64>().ok().filter(|number| *number < 1 << 62).ok_or_else(unreadable)
}

/// How many bytes at the end are the start of a character whose rest has not been read.
pub fn unfinished_character(bytes: &[u8]) -> usize {
    let is_unfinished = |length: &usize| {
        let error = str::from_utf8(&bytes[bytes.len() - length..]).err();
        error.is_some_and(|error| error.valid_up_to() == 0 && error.error_len().is_none())
    };
    (1..=bytes.len().min(3)).find(is_unfinished).unwrap_or(0)
}

/// How many bytes at the start are the rest of a character that began earlier.
pub fn leftover_of_character(bytes: &[u8]) -> usize {
    bytes.iter().take(3).take_while(|byte| **byte & 0xc0 == 0x80).count()
}

/// A run of bytes that are not UTF-8 counts as the one character that would stand for it.
pub fn bytes_of_chars(bytes: &[u8], chars: usize) -> usize {
    let lengths = bytes.utf8_chunks().flat_map(|chunk| {
        chunk.valid().chars().map(char::len_utf8).chain(Some(chunk.invalid().len()).filter(|length| *length > 0))
    });
    lengths.take(chars).sum()
}
