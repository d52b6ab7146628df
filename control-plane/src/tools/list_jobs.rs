use std::time::Duration;

use axum::http::Method;
use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Effect, Spec, Tool, for_model};
use crate::error::Result;
use crate::fields::{Cursor, ExecutionId, Page, PageSize, ServerId};
use crate::gate::Call;
use crate::jobs::{self, Listed, State};
use crate::limits::Cost;
use crate::operation::Operation;
use crate::tokens::Scope;

/// List this account's jobs, newest first: those that run, and those of the last 7 days.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListJobs {
    server_id: Option<ServerId>,
    only_running: Option<bool>,
    #[serde(default)]
    cursor: Cursor,
    #[serde(default)]
    limit: PageSize,
}

#[derive(Serialize, JsonSchema)]
pub struct Jobs {
    jobs: Vec<Summary>,
    next: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Summary {
    job_id: ExecutionId,
    #[serde(skip_serializing_if = "Option::is_none")]
    label: Option<String>,
    server_id: ServerId,
    server_name: String,
    state: State,
    exit_code: Option<i32>,
    background: bool,
    started_at: DateTime<Utc>,
    /// The command itself is not stored.
    command_chars: i32,
}

impl Tool for ListJobs {
    const SPEC: Spec = Spec {
        name: "list_jobs",
        title: "List jobs",
        scope: Scope::ServersExec,
        cost: Cost::Call,
        effect: Effect::ReadsServer,
        method: Method::GET,
        path: "/api/v1/jobs",
    };
}

impl Operation for ListJobs {
    type Context = Call;
    type Output = Jobs;
    const DEADLINE: Option<Duration> = Some(Duration::from_secs(15));

    async fn perform(self, call: &Call) -> Result<Jobs> {
        let filter = (self.server_id, None, self.only_running.unwrap_or(false));
        let page = jobs::list(call, filter, &self.cursor, self.limit).await?;
        let jobs = page.items.into_iter().map(|Listed { job, seen }| Summary {
            job_id: job.id,
            server_id: job.server_id,
            state: seen.state(),
            exit_code: seen.reply.end.exit_code(),
            background: job.is_background(),
            started_at: job.started_at,
            command_chars: job.command_chars,
            server_name: job.server_name,
            label: job.label,
        });
        let room = for_model::room(&call.caller, self.limit.is_given());
        let page = Page { items: jobs.collect(), next: page.next }.within(room, |job| job.job_id);
        Ok(Jobs { jobs: page.items, next: page.next })
    }
}
