//! Commands that outlive their call.

mod background;
mod cancelling;
pub mod client_gives_up;
mod dashboard;
mod following;
mod launching;
mod lost;
pub mod repeats;
mod tasks;

use longarm_tests::{SshHost, SshHostBuilder};
use serde_json::{Value, json};

/// The two ways for a command to become a job.
fn both_kinds() -> [Value; 2] {
    [json!({"timeout_seconds": 1}), json!({"background": true})]
}

pub fn kinds_of_host() -> [SshHostBuilder; 3] {
    [SshHost::builder(), SshHost::builder().dropbear(), SshHost::builder().busybox()]
}

/// How many `sleep` processes with this argument there are.
async fn sleepers(host: &SshHost, seconds: u32) -> usize {
    host.sh(&format!("pgrep -xf 'sleep {seconds}' || true")).await.lines().count()
}
