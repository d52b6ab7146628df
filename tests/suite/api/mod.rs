//! The interfaces in front of the command path.

mod admin;
mod bad_input;
mod denial;
mod limits;
mod mcp;
mod operator;
mod privacy;
mod records;
mod revocation;
mod sharing;
mod up;

use std::process::Command;

use longarm_tests::{Process, binary};

/// Runs `longarm` to its end, with none of this process's environment but `PATH`.
async fn run_longarm(arguments: &[&str]) -> (bool, String, String) {
    let mut command = Command::new(binary("longarm"));
    let mut process = Process::spawn(command.env_clear().env("PATH", "/usr/bin:/bin").args(arguments));
    (process.exited().await.success(), process.stdout(), process.stderr())
}
