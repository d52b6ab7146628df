//! A command's shell on its server, and the questions that can be asked about it from another login.

use std::str::FromStr;
use std::time::Duration;

use crate::protocol::{Command, Effect};

const WAIT: Duration = Duration::from_secs(15);

/// Names a command's shell beyond doubt: its pid, session, start time and boot id, and the inodes of its output pipes.
#[derive(Clone, Debug)]
pub struct Process(String);

impl FromStr for Process {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let words: Vec<_> = text.split_whitespace().collect();
        let is_plain = |word: &&str| word.len() <= 40 && word.bytes().all(|c| c.is_ascii_hexdigit() || c == b'-');
        ((4..=6).contains(&words.len()) && words.iter().all(is_plain)).then(|| Self(words.join(" "))).ok_or(())
    }
}

impl Process {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Its exit code is for `Cancellation::of`.
    pub fn cancel(&self, ended_ago: Option<Duration>) -> Command {
        // The margin is for the time that this takes to arrive.
        let ended_ago = ended_ago.map(|time| time.as_secs().saturating_sub(10).to_string()).unwrap_or_default();
        self.script(&format!("ended_ago={ended_ago}\n{}", include_str!("cancel.sh")))
    }

    /// Prints `alive` or `gone`, if the server can tell.
    pub fn ask_if_alive(&self) -> Command {
        Command { effect: Effect::ReadsOnly, ..self.ask("is_alive && echo alive || echo gone") }
    }

    /// Prints `killed` if the shell had not started its command and now never will, or `rebooted` and the uptime.
    pub(crate) fn kill_if_unstarted(&self) -> Command {
        self.ask("kill_if_unstarted")
    }

    fn ask(&self, question: &str) -> Command {
        self.script(&format!("{}\n{question}", include_str!("shell_process.sh")))
    }

    fn script(&self, text: &str) -> Command {
        Command::script(format!("set -- {}\n{text}", self.0), WAIT)
    }
}
