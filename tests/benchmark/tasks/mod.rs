//! What everyday tasks cost a model: the calls that it makes, and the bytes that it reads.

mod build;
mod servers;
mod strategy;
mod task;
mod transcript;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::try_join_all;
use tokio::time::timeout;

use self::servers::Servers;
use self::strategy::Product;
use self::task::Task;
use self::transcript::Cost;
use crate::contender::{Label, Name};
use crate::report::{Contest, Target};
use crate::stage::Stage;

/// Enough for the long build to run twice.
const DEADLINE: Duration = Duration::from_secs(180);
const LARGE_BYTES: f64 = 32_000.0;

const CONTENDERS: [(Name, &str); 3] = [
    (
        Name::Longarm,
        "`run_server_command`, then `get_job` with the cursor; `read_file` and `edit_file`; `list_servers` and \
         `run_fleet_command`",
    ),
    (
        Name::SshMcpRs,
        "`shell`, then again through `tail`; `cat` and `apply_patch`; a process for each server, asked in turn",
    ),
    (
        Name::SshMcp,
        "`run-command`, then again through `tail`; `sftp-download` and `sftp-upload`; `list-connections`, then each \
         profile in turn",
    ),
];

pub async fn measure(stage: &Stage) -> Result<Contest> {
    let mut contest = Contest::among(stage, CONTENDERS);
    // Each has servers of its own, since the tasks change files and the contenders work at the same time.
    let mut field = Vec::new();
    for name in contest.names() {
        let servers = Servers::start().await?;
        field.push((name, Product::start(name, &stage.programs, &servers).await.context(name.title())?, servers));
    }
    for task in Task::ALL {
        let attempts = field.iter().map(async |(name, product, servers)| {
            anyhow::Ok((*name, attempt(task, *name, product, servers).await.context(task.title())?))
        });
        add_rows(&mut contest, task, &try_join_all(attempts).await?.into_iter().collect());
    }
    Ok(contest)
}

/// None for a peer that did not complete the task.
async fn attempt(task: Task, name: Name, product: &Product, servers: &Servers) -> Result<Option<Cost>> {
    match timeout(DEADLINE, task.perform(product, servers)).await.context("no reply").flatten() {
        Ok(cost) => Ok(Some(cost)),
        Err(failure) if name.may_fail() => {
            eprintln!("{}, {}: {failure:#}", task.title(), name.title());
            Ok(None)
        }
        Err(failure) => Err(failure.context(name.title())),
    }
}

fn add_rows(contest: &mut Contest, task: Task, costs: &BTreeMap<Name, Option<Cost>>) {
    let (mut calls, mut bytes) = (vec![Target::NoMoreThanPeer], vec![Target::HalfOfPeerOver(LARGE_BYTES)]);
    if matches!(task, Task::LongBuild | Task::ShortBuild) {
        calls.push(Target::AtMost(2.0));
        bytes.push(Target::AtMost(35_000.0));
    }
    let mut add = |measure, count: fn(&Cost) -> usize, targets: &[Target]| {
        let counts = costs.iter().map(|(name, cost)| (*name, cost.as_ref().map(count))).collect();
        contest.add_counts(task.title(), measure, &counts, targets);
    };
    add("calls", |cost| cost.calls, &calls);
    add("result bytes", |cost| cost.result_bytes, &bytes);
    match task {
        Task::LongBuild => add("longest call, s", |cost| cost.longest_call.as_secs() as usize, &[]),
        Task::Edit => add("argument bytes", |cost| cost.argument_bytes, &[]),
        Task::ShortBuild | Task::LogSearch | Task::OddServer => {}
    }
}
