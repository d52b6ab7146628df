//! A throw-away machine: its own processes, `/root`, `/etc`, `/usr/bin`, `/run`, `/var`, `/home` and `/tmp`.
//!
//! It shares the network and the rest of the disk, and its root is real root. It is tidy, not a sandbox.

use std::fs;
use std::path::PathBuf;
use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, geteuid};
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};

use crate::process::{Process, read_text};
use crate::wait::until;

/// A host whose basic programs are replaced keeps the originals in the first folder.
const PATH: &str = "/run/console:/usr/sbin:/usr/bin:/sbin:/bin";

/// Relative paths start at root's home directory, as they do in a command.
pub struct Machine {
    /// The parent of the machine's process 1. When it ends, the kernel ends every process on the machine.
    unshare: Process,
}

impl Machine {
    pub async fn start() -> Self {
        assert!(geteuid().is_root(), "throw-away machines need root: use tests/run, which calls sudo");
        let mut unshare = Process::spawn(
            std::process::Command::new("unshare")
                .args(["--mount", "--pid", "--fork", "--kill-child", "--mount-proc", "bash", "-c"])
                .arg(include_str!("../fixtures/machine.sh"))
                .env_clear()
                .env("PATH", PATH),
        );
        unshare.printed("ready").await;
        Self { unshare }
    }

    /// Runs a script as root at the machine's console, and returns its output. It must succeed.
    pub async fn sh(&self, script: &str) -> String {
        self.sh_with(script, &[], b"").await
    }

    /// Starts a script with pipes for all three streams.
    pub fn spawn(&self, script: &str, args: &[&str]) -> Child {
        Command::new("nsenter")
            .arg(format!("--mount={}", self.namespace("mnt")))
            .arg(format!("--pid={}", self.namespace("pid_for_children")))
            .args(["dash", "-ec", &format!("cd\n{script}"), "sh"])
            .args(args)
            .env_clear()
            .envs([("PATH", PATH), ("HOME", "/root")])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .expect("starting nsenter")
    }

    pub async fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        self.sh_with(r#"cat >"$1""#, &[path], content.as_ref()).await;
    }

    pub async fn append_line(&self, path: &str, line: &str) {
        self.sh_with(r#"printf '%s\n' "$2" >>"$1""#, &[path, line], b"").await;
    }

    pub fn read(&self, path: &str) -> String {
        read_text(&self.path(path))
    }

    pub fn read_bytes(&self, path: &str) -> Vec<u8> {
        fs::read(self.path(path)).unwrap_or_else(|error| panic!("reading {path}: {error}"))
    }

    pub fn has(&self, path: &str) -> bool {
        self.path(path).exists()
    }

    /// Waits until the file exists.
    pub async fn gets(&self, path: &str) {
        until(&format!("{path} exists"), async || self.has(path)).await;
    }

    /// Waits until the file has this many lines.
    pub async fn gets_lines(&self, path: &str, lines: usize) {
        let enough = async || self.has(path) && self.read(path).lines().count() >= lines;
        until(&format!("{path} has {lines} lines"), enough).await;
    }

    /// The ids, as seen from outside, of the machine's live processes other than its process 1.
    pub fn processes(&self) -> Vec<Pid> {
        let namespace = fs::read_link(self.namespace("pid_for_children")).expect("the machine's PID namespace");
        let is_ours = |pid: &Pid| {
            fs::read_link(format!("/proc/{pid}/ns/pid")).is_ok_and(|link| link == namespace)
                && fs::read_to_string(format!("/proc/{pid}/status")).is_ok_and(|status| {
                    !status.contains("State:\tZ") && !status.contains(&format!("NSpid:\t{pid}\t1\n"))
                })
        };
        let entries = fs::read_dir("/proc").expect("the list of processes").flatten();
        entries
            .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
            .map(Pid::from_raw)
            .filter(is_ours)
            .collect()
    }

    /// Kills what runs on the machine, and keeps its files.
    pub async fn end_processes(&self) {
        until("the machine's processes have ended", async || {
            let processes = self.processes();
            for pid in &processes {
                let _ = kill(*pid, Signal::SIGKILL);
            }
            processes.is_empty()
        })
        .await;
    }

    /// Only for reading: an absolute symbolic link under this path leads out of the machine.
    pub(crate) fn path(&self, path: &str) -> PathBuf {
        let home = if path.starts_with('/') { "" } else { "/root/" };
        format!("/proc/{}/root{home}{path}", self.unshare.pid()).into()
    }

    fn namespace(&self, kind: &str) -> String {
        format!("/proc/{}/ns/{kind}", self.unshare.pid())
    }

    async fn sh_with(&self, script: &str, args: &[&str], input: &[u8]) -> String {
        let mut child = self.spawn(script, args);
        child.stdin.take().expect("a pipe").write_all(input).await.expect("feeding a script");
        let output = child.wait_with_output().await.expect("waiting for nsenter");
        assert!(output.status.success(), "`{script}`: {}: {}", output.status, String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into_owned()
    }
}
