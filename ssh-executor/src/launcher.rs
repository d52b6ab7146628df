//! The one line that Longarm ever asks sshd to execute, and what it then sends to that line.
//!
//! The launcher prints a ready mark and reads one line of shell. That line is a brace group with the command quoted
//! inside, so any part of it that falls short of the whole is a syntax error and runs nothing.

use std::sync::LazyLock;

use secrecy::ExposeSecret;

use crate::Process;
use crate::protocol::{Command, LONGEST_QUOTED_INPUT};

// The launcher spells the first byte as an escape, so a server that echoes the launcher prints no mark.
pub const READY_MARK: &[u8] = b"\x1elongarm ready ";
pub const STDERR_MARK: &[u8] = b"\x1elongarm ready\n";
pub const STARTED_MARK: &[u8] = b"\x1elongarm started\n";

/// The status with which the launcher leaves when it has no command to run. `WAIT` spells it too.
pub const GAVE_UP: i32 = 213;

/// Shells read a pipe one byte at a time; past this length a `cat` is quicker.
const LONGEST_LINE: usize = 1024;
/// bash 5 reads a counted number of bytes at once, which between these lengths is quicker than either.
const COUNTED: std::ops::RangeInclusive<usize> = 200..=65_536;

/// This is quoted for fish and tcsh too, so it holds no `'`, `!`, `\\` or newline.
const WAIT: &str = concat!(
    r#"set --; "#,
    // The inodes of the output pipes, for a later hand-over.
    r#"for longarm in 1 2; do while command read -r longarm; do "#,
    r#"case $longarm in ino:*) set -- "$@" "${longarm#ino:}";; esac; done </proc/$$/fdinfo/$longarm || :; done; "#,
    // The shell's session, start time and boot id, by which it can be cancelled.
    r#"for longarm in /proc/$$/stat /proc/sys/kernel/random/boot_id; do "#,
    r#"command read -r longarm <$longarm && set -- "$@" "/${longarm##*)}" || :; done; "#,
    // Open for as long as the command has not started, which another login can see if this one dies.
    r#"[ -r /proc/$$/statm ] && exec 7</proc/$$/statm; "#,
    r#"command printf "\036longarm ready\n" >&2 || :; "#,
    r#"command printf "\036longarm ready %s\n" "$$ ${BASH_VERSION:+ba}sh${BASH_VERSION:+$BASH_VERSINFO} $*"; set --; "#,
    // Without its own -t, bash's `read` obeys TMOUT, which hardened servers make read-only.
    r#"IFS= command read -r ${BASH_VERSION:+-t86400} longarm || exit 213"#,
);

const CHOOSE_SHELL: &str = r#"command -v bash >/dev/null && exec bash --norc -c "$0" bash; exec /bin/sh -c "$0" sh"#;
const NO_INPUT: &str = "exec </dev/null";
const RUN: &str = r#"eval "$longarm""#;

/// Only bash has `shopt`, and then carries on itself: a second bash would double the cost of a command.
/// It is looked up before it is called, since after an unknown command fish skips what follows `||`.
pub static LAUNCHER: LazyLock<String> = LazyLock::new(|| {
    let other_shells = format!("command -v shopt >/dev/null || exec /bin/sh -c '{CHOOSE_SHELL}' '{WAIT}; {RUN}'");
    format!("{other_shells}; shopt -uo posix; unset -f command; eval '{WAIT}'; {RUN}")
});

/// The ready mark comes from root's shell, so a refusal by sudo is known before anything is sent.
pub static SUDO_LAUNCHER: LazyLock<String> =
    LazyLock::new(|| format!("exec sudo -n -H /bin/sh -c 'cd; {CHOOSE_SHELL}' '{WAIT}; {RUN}'"));

/// What the ready mark tells about the waiting shell.
#[derive(Clone, Debug)]
pub struct Ready {
    pub pid: u32,
    pub bash: bool,
    /// bash 5 or later.
    reads_counted: bool,
    /// Empty before Linux 5.14 and on other systems.
    pub pipes: Vec<u64>,
    pub process: Option<Process>,
}

impl Ready {
    pub fn parse(line: &str) -> Option<Self> {
        let mut parts = line.split('/');
        let mut words = parts.next()?.split_whitespace();
        let (pid, version) = (words.next()?.parse().ok()?, words.next()?.strip_prefix("bash"));
        let reads_counted = version.and_then(|version| version.parse::<u32>().ok()) >= Some(5);
        let pipes: Vec<u64> = words.filter_map(|word| word.parse().ok()).take(2).collect();
        let process = parts.next().zip(parts.next()).and_then(|(stat, boot)| {
            let stat: Vec<_> = stat.split_whitespace().collect();
            let pipes: String = pipes.iter().map(|pipe| format!(" {pipe}")).collect();
            format!("{pid} {} {} {boot}{pipes}", stat.get(3)?, stat.get(19)?).parse().ok()
        });
        Some(Self { pid, bash: version.is_some(), reads_counted, pipes, process })
    }

    /// The bytes that make this shell run `command`. The end of input must follow them.
    ///
    /// Steps that start a process complain on stdout, where a complaint with no second mark before it proves that the
    /// command did not start.
    pub fn payload(&self, command: &Command) -> Vec<u8> {
        let (text, stdin) = (command.text.expose_secret(), command.stdin.as_ref().map(ExposeSecret::expose_secret));
        if let Some(stdin) = stdin
            && let Some((take, end)) =
                if command.checks_stdin { Some((":".to_owned(), String::new())) } else { gather(stdin) }
            && let Some(framed) = self.counted(&group(&take, "", text))
        {
            return [framed.as_bytes(), stdin, end.as_bytes()].concat();
        }
        let group = match stdin.map(feed) {
            None => group(NO_INPUT, "", text),
            // A pipeline puts the command in a subshell, which `$$` does not name. Only bash has a way around that.
            Some(feed) if self.bash => group(&format!("{{ exec < <{feed}; }} 2>&1"), "", text),
            Some(feed) => group(NO_INPUT, &format!("{feed} | "), text),
        };
        self.counted(&group)
            .or_else(|| self.line(&group))
            .unwrap_or_else(|| format!("{{ longarm=$(command -p cat); }} 2>&1 || exit {GAVE_UP}; {RUN}\n{group}"))
            .into()
    }

    /// In ASCII, a count of characters is one of bytes in every locale.
    fn counted(&self, group: &str) -> Option<String> {
        let is_plain = |byte: u8| matches!(byte, b' '..=b'~' | b'\t' | b'\n');
        (self.reads_counted && COUNTED.contains(&group.len()) && group.bytes().all(is_plain))
            .then(|| format!("IFS= command read -rN{} longarm || exit {GAVE_UP}; {RUN}\n{group}", group.len()))
    }

    fn line(&self, group: &str) -> Option<String> {
        let survives_read = |c: char| !c.is_control() || c == '\t' || (c == '\n' && self.bash);
        (group.len() <= LONGEST_LINE && group.chars().all(survives_read))
            .then(|| group.replace('\n', r"'$'\n''") + "\n")
    }
}

fn group(take_input: &str, pipe: &str, text: &str) -> String {
    // dash's eval has no `--`, and bash's would take a leading dash for an option.
    let guard = if text.starts_with('-') { "' '" } else { "" };
    let start =
        format!(r"{take_input} || exit {GAVE_UP}; exec 7<&-; unset longarm; command printf '\036longarm started\n'");
    format!("{{ {start}; {pipe}eval {guard}{}; }}", quote(text))
}

/// For bash, and long input that follows the group unquoted, which is several times quicker to take in. Returns the shell
/// that does so, and the word that must follow the input, without which it fails.
fn gather(stdin: &[u8]) -> Option<(String, String)> {
    (stdin.len() > LONGEST_QUOTED_INPUT && memchr::memchr(0, stdin).is_none()).then(|| {
        let end = uuid::Uuid::new_v4().simple().to_string();
        let feed = format!(r#"(exec 2>/dev/null; command printf %.{}s "$longarm" &)"#, stdin.len());
        // The locale is only for speed, and may be read-only.
        let take =
            format!(r#"longarm=$(command -p cat); [ "${{longarm: -{}}}" = {end} ] && exec < <{feed}"#, end.len());
        (format!("{{ LC_ALL=C command eval '{take}'; }} 2>&1"), end)
    })
}

/// Shell that prints these bytes.
fn feed(stdin: &[u8]) -> String {
    // printf is built in, so the text is in no process list; %b can spell the NUL that a word cannot hold.
    // It spells quotes too: in a UTF-8 locale, bash takes quadratic time over a word of many quoted parts.
    let mut escaped = String::new();
    for chunk in stdin.utf8_chunks() {
        escaped += &chunk.valid().replace('\\', r"\\").replace('\0', r"\0000").replace('\'', r"\0047");
        escaped.extend(chunk.invalid().iter().map(|byte| format!(r"\0{byte:03o}")));
    }
    // Disowned, so that input which is never read neither holds the command up nor changes its status.
    format!("(exec 2>/dev/null; command printf %b '{escaped}' &)")
}

/// One word of shell.
pub fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// Finds a mark in a stream, even when it is split between packets.
pub struct MarkSearch {
    mark: &'static [u8],
    carried: Vec<u8>,
}

impl MarkSearch {
    pub fn new(mark: &'static [u8]) -> Self {
        Self { mark, carried: Vec::new() }
    }

    /// What follows the mark, if it ends in this packet.
    pub fn after<'a>(&mut self, packet: &'a [u8]) -> Option<&'a [u8]> {
        let earlier = self.carried.len();
        self.carried.extend_from_slice(packet);
        if let Some(start) = memchr::memmem::find(&self.carried, self.mark) {
            self.carried = Vec::new();
            return Some(&packet[start + self.mark.len() - earlier..]);
        }
        self.carried = self.carried.split_off(self.carried.len().saturating_sub(self.mark.len() - 1));
        None
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::process::Stdio;
    use std::time::Duration;

    use super::*;

    fn output_after(shell: &str, sent: &[u8]) -> Vec<u8> {
        let mut child = std::process::Command::new(shell)
            .args(["-c", &format!("{WAIT}; eval \"$longarm\"")])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        child.stdin.take().unwrap().write_all(sent).unwrap();
        child.wait_with_output().unwrap().stdout
    }

    #[test]
    fn a_payload_cut_anywhere_in_the_command_runs_nothing() {
        let long = "x".repeat(150);
        let inputs = [
            ("bash", None),
            ("dash", None),
            ("bash", Some("\x01'; }\n")),
            ("dash", Some("\0")),
            ("bash5", Some(&long)),
        ];
        for (shell, stdin) in inputs {
            let stdin = stdin.map(|text: &str| text.as_bytes().to_vec().into());
            let command = Command { stdin, ..Command::new("echo 'a' '; }'\necho b", Duration::ZERO) };
            let payload = String::from_utf8(Ready::parse(&format!("0 {shell}")).unwrap().payload(&command)).unwrap();
            assert_eq!(payload.contains("read -rN"), shell == "bash5");
            let ran = |length: usize| {
                let output = output_after(shell.trim_end_matches('5'), &payload.as_bytes()[..length]);
                MarkSearch::new(STARTED_MARK).after(&output).map(<[u8]>::to_vec)
            };
            assert_eq!(ran(payload.len()).unwrap(), b"a ; }\nb\n");
            for length in 0..=payload.rfind('}').unwrap() {
                assert_eq!(ran(length), None, "{shell} ran {:?}", &payload[..length]);
            }
        }
    }

    #[test]
    fn long_input_arrives_whole_or_nothing_runs() {
        let stdin = "é\x01\x7f'\\%s\n\n".repeat(3000).into_bytes();
        let command =
            Command { stdin: Some(stdin.clone().into()), ..Command::new("cat; echo ${longarm-gone}", Duration::ZERO) };
        let payload = Ready::parse("0 bash5").unwrap().payload(&command);
        let ran = |length: usize| {
            MarkSearch::new(STARTED_MARK).after(&output_after("bash", &payload[..length])).map(<[u8]>::to_vec)
        };

        assert!(
            payload[..payload.len() - 32].ends_with(&stdin)
                && ran(payload.len()) == Some([&stdin[..], b"gone\n"].concat())
        );
        for missing in [1, 32, 33, stdin.len() / 2, stdin.len() + 32, stdin.len() + 33] {
            assert_eq!(ran(payload.len() - missing), None, "{missing}");
        }
    }

    #[test]
    fn a_mark_is_found_wherever_packets_split_it() {
        let stream = [b"noise\x1elong", STARTED_MARK, b"x"].concat();
        for split in 0..stream.len() - 1 {
            let mut search = MarkSearch::new(STARTED_MARK);
            assert_eq!(search.after(&stream[..split]), None);
            assert_eq!(search.after(&stream[split..]), Some(&b"x"[..]));
        }
    }
}
