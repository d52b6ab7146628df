//! The tasks extension: a second view of jobs, under the same ids.

use chrono::{DateTime, Utc};
use longarm_executor::protocol::{End, Failure, View};
use rmcp::ErrorData;
use rmcp::model::{CallToolResult, CreateTaskResult, DetailedTask, GetTaskResult, Task, TaskPayload, TaskStatus};
use serde_json::{Value, json};

use super::handler::failed;
use crate::error::{Code, Error, Result};
use crate::fields::ExecutionId;
use crate::gate::Call;
use crate::jobs::{Begun, Job, State};
use crate::limits::Cost;
use crate::tokens::{Caller, Scope};
use crate::tools::for_model;
use crate::tools::output::CommandResult;

/// Each poll counts as a tool call, so an older task is asked about less often.
const POLL_EVERY_MS: [u64; 2] = [3000, 20_000];

/// For the result of a command that has not exited yet.
pub fn for_result(result: &Value) -> Option<CreateTaskResult> {
    let id = result["job_id"].as_str().filter(|_| result["exit_code"].is_null())?;
    let age = chrono::TimeDelta::milliseconds(result["duration_ms"].as_i64()?);
    Some(CreateTaskResult::new(task(id, Utc::now() - age)))
}

pub async fn get(caller: &Caller, id: &str) -> Result<GetTaskResult, ErrorData> {
    let (call, mut job) = find(caller, "get_job", id).await.map_err(refusal)?;
    let (most_chars, room) = for_model::output_limits(caller, None);
    let seen = job.look(&call, View { most_chars, room, ..View::default() }).await.map_err(refusal)?;
    let completed = |result| TaskPayload::Completed { result: rmcp::model::object(json!(result)) };
    let payload = match (seen.state(), seen.reply.end) {
        (State::Cancelled, _) => TaskPayload::Cancelled,
        (_, End::TimedOut) => TaskPayload::Working,
        (_, End::Lost) => {
            completed(failed(Error::from(Failure::unknown("its end was lost")).of(job.id), caller.visit.id))
        }
        _ => {
            let result = CommandResult::new(Begun { id: job.id, seen, replayed: false }, job.is_background(), true);
            completed(CallToolResult::structured(json!(result)))
        }
    };
    let mut task = task(id, job.started_at);
    task.status_message.take_if(|_| payload.status() != TaskStatus::Working);
    Ok(GetTaskResult::new(DetailedTask::new(task, payload)))
}

/// A job never asks for input, so there is nothing to apply.
pub async fn update(caller: &Caller, id: &str) -> Result<(), ErrorData> {
    find(caller, "get_job", id).await.map(drop).map_err(refusal)
}

pub async fn cancel(caller: &Caller, id: &str) -> Result<(), ErrorData> {
    let (call, mut job) = find(caller, "cancel_job", id).await.map_err(refusal)?;
    job.cancel(&call).await.map(drop).map_err(refusal)
}

async fn find(caller: &Caller, tool: &'static str, id: &str) -> Result<(Call, Job)> {
    let call = Call::admit(caller.clone(), tool, Scope::ServersExec, Cost::Call).await?;
    let job = Job::find(&call, ExecutionId(id.parse().unwrap_or_default())).await?;
    Ok((call, job))
}

fn task(id: &str, created_at: DateTime<Utc>) -> Task {
    Task::new(id, TaskStatus::Working, created_at.to_rfc3339(), Utc::now().to_rfc3339())
        .with_status_message(format!("Running as job {id}; get_job shows its output so far."))
        .with_poll_interval_ms(
            ((Utc::now() - created_at).num_milliseconds().unsigned_abs() / 4).clamp(POLL_EVERY_MS[0], POLL_EVERY_MS[1]),
        )
}

fn refusal(error: Error) -> ErrorData {
    match error.code {
        Code::NotFound | Code::MissingScope => ErrorData::invalid_params(error.to_string(), None),
        _ => ErrorData::internal_error(error.to_string(), None),
    }
}
