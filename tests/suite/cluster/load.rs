//! Steady load in which every command appends its own number to a file on the server.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use longarm_tests::{Mcp, McpReply, Reply, Server, ToolResult, eventually, text_at, until};
use parking_lot::Mutex;
use serde_json::json;
use tokio::task::{JoinHandle, JoinSet};
use tokio_util::sync::CancellationToken;

use super::Scene;
use crate::AWAIT_GO;

pub const SUCCESS: &str = "success";
pub const BROKEN: &str = "broken connection";

const CALLERS: usize = 4;
const PAUSE: Duration = Duration::from_millis(100);
/// A command is this long plus its number, and so longer than a test's others.
/// Its record holds the length, so it is found even if no reply came.
const BASE_LENGTH: usize = 300;

#[derive(Clone, Debug)]
pub struct Call {
    number: usize,
    /// An index into the scene's servers.
    pub server: usize,
    pub began: Instant,
    pub took: Duration,
    /// [`SUCCESS`], [`BROKEN`] or an error's code.
    pub ending: String,
}

struct Tally {
    servers: Vec<Server>,
    next_number: AtomicUsize,
    calls: Mutex<Vec<Call>>,
}

pub struct Load {
    tally: Arc<Tally>,
    stop: CancellationToken,
    callers: JoinSet<()>,
}

impl Load {
    /// Calls through the proxy, on all the scene's servers. Returns once it flows.
    pub async fn start(scene: &Scene) -> Self {
        let tally = Tally { servers: scene.servers.clone(), next_number: 0.into(), calls: Mutex::default() };
        let mut load = Self { tally: Arc::new(tally), stop: CancellationToken::new(), callers: JoinSet::new() };
        for caller in 0..CALLERS {
            let (tally, stop, mcp) = (load.tally.clone(), load.stop.clone(), scene.token.mcp.clone());
            load.callers.spawn(async move {
                while !stop.is_cancelled() {
                    tally.call(&mcp, caller % tally.servers.len(), tally.take_number(), "sleep 0.05").await;
                    tokio::time::sleep(PAUSE).await;
                }
            });
        }
        load.flows().await;
        load
    }

    /// Adds a call through one replica, and returns once its command runs. That ends when the file `go` appears.
    pub async fn hold(&self, scene: &Scene, replica: usize, server: usize) -> JoinHandle<String> {
        let (tally, number) = (self.tally.clone(), self.tally.take_number());
        let mcp = scene.cluster.replicas[replica].mcp(&scene.token);
        let call = tokio::spawn(async move { tally.call(&mcp, server, number, AWAIT_GO).await });
        until("the held command runs", async || numbers(scene).contains(&number)).await;
        call
    }

    /// Waits until this many calls have begun and ended, and returns them.
    pub async fn next(&self, count: usize) -> Vec<Call> {
        let now = Instant::now();
        eventually("more calls have ended", async || {
            let calls: Vec<_> = self.tally.calls.lock().iter().filter(|call| call.began > now).cloned().collect();
            (calls.len() >= count).then_some(calls)
        })
        .await
    }

    /// Waits for a run of successes that touches every server.
    pub async fn flows(&self) {
        until("calls succeed", async || {
            let calls = self.next(2 * CALLERS).await;
            let servers: BTreeSet<_> = calls.iter().map(|call| call.server).collect();
            servers.len() == self.tally.servers.len() && calls.iter().all(|call| call.ending == SUCCESS)
        })
        .await;
    }

    /// Ends the load once it flows, and checks the file and the records against what callers were told.
    /// Returns the calls that failed.
    pub async fn finish(self, scene: &Scene) -> Vec<Call> {
        self.flows().await;
        self.stop.cancel();
        self.callers.join_all().await;
        let records = eventually("every record is closed", async || {
            Some(scene.account.records().await).filter(|all| all.iter().all(|record| record["state"] != "running"))
        })
        .await;
        let (numbers, calls) = (numbers(scene), self.tally.calls.lock().clone());
        assert_eq!(calls.len(), self.tally.next_number.load(Ordering::Relaxed), "a held call was not awaited");

        for call in &calls {
            let stands = numbers.iter().filter(|number| **number == call.number).count();
            let possible = match call.ending.as_str() {
                SUCCESS => 1..=1,
                BROKEN | "outcome_unknown" | "access_revoked" => 0..=1,
                _ => 0..=0,
            };
            assert!(possible.contains(&stands), "{call:?} stands {stands} times");

            let own = records.iter().filter(|record| record["command_chars"] == BASE_LENGTH + call.number);
            let states: Vec<_> =
                own.map(|record| text_at(record, "state")).filter(|state| state != "not_run").collect();
            let is_true = match states.join(" ").as_str() {
                "finished" => stands == 1,
                "unknown" => true,
                "" => stands == 0,
                _ => false,
            };
            assert!(is_true, "{call:?} stands {stands} times, and its records say {states:?}");
        }
        calls.into_iter().filter(|call| call.ending != SUCCESS).collect()
    }

    /// Like [`Self::finish`], where no call may have failed and every outcome must be on record.
    pub async fn finish_unharmed(self, scene: &Scene) {
        let failed = self.finish(scene).await;
        assert!(failed.is_empty(), "{failed:?}");
        assert_outcomes_known(scene).await;
    }
}

/// No record of a numbered command was closed as unknown.
pub async fn assert_outcomes_known(scene: &Scene) {
    for record in scene.account.records().await {
        let is_numbered = record["command_chars"].as_u64() >= Some(BASE_LENGTH as u64);
        assert!(!is_numbered || record["state"] == "not_run" || record["exit_code"] == 0, "{record}");
    }
}

/// The different ways in which these calls ended.
pub fn endings(calls: &[Call]) -> Vec<&str> {
    calls.iter().map(|call| call.ending.as_str()).collect::<BTreeSet<_>>().into_iter().collect()
}

fn numbers(scene: &Scene) -> Vec<usize> {
    scene.host.read("numbers").lines().map(|line| line.parse().expect("a number")).collect()
}

impl Tally {
    fn take_number(&self) -> usize {
        self.next_number.fetch_add(1, Ordering::Relaxed)
    }

    async fn call(&self, mcp: &Mcp, server: usize, number: usize, then: &str) -> String {
        let command = format!("{:1$}", format!("echo {number} >>numbers; {then}"), BASE_LENGTH + number);
        let began = Instant::now();
        let ending = attempt(mcp, &self.servers[server], &command).await;
        self.calls.lock().push(Call { number, server, began, took: began.elapsed(), ending: ending.clone() });
        ending
    }
}

/// Runs a command, and says how the call ended, at whichever layer.
pub async fn attempt(mcp: &Mcp, server: &Server, command: &str) -> String {
    let arguments = json!({"server_id": server.id, "command": command});
    let request = mcp.prepare("tools/call", json!({"name": "run_server_command", "arguments": arguments}));
    let Ok(http) = Reply::try_to(request).await else { return BROKEN.to_owned() };
    match (http.status, http.header("content-type")) {
        (200, _) => {
            let result = ToolResult(McpReply { http }.result());
            result.error_code().unwrap_or_else(|| match result.ok() {
                result if result["exit_code"] == 0 => SUCCESS.to_owned(),
                result => result.to_string(),
            })
        }
        (_, Some("application/problem+json")) => http.problem().1,
        // The proxy's word for it.
        (502, _) => BROKEN.to_owned(),
        (status, _) => format!("HTTP {status}"),
    }
}
