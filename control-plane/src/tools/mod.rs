//! The tools: operations that are served over both MCP and REST. A new one needs its file, and its lines here.

mod arguments;
mod cancel_job;
mod cli;
mod command;
pub mod files;
pub mod for_model;
mod get_job;
mod get_server;
mod job_cursor;
mod list_jobs;
mod list_servers;
pub mod output;
mod reboot_server;
mod run_fleet_command;
mod run_server_command;
mod server_names;
mod set_server_password_auth;
mod ssh_keys;

use std::sync::{Arc, LazyLock};

use axum::http::Method;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, info_span};

use crate::api::{Endpoint, schema};
use crate::approvals::Clearance;
use crate::error::{Code, Error, Result};
use crate::fields::ApprovalId;
use crate::gate::Call;
use crate::limits::Cost;
use crate::operation::{Arguments, Operation, perform};
use crate::tokens::{Caller, Scope};

pub static ALL: LazyLock<Vec<Entry>> = LazyLock::new(|| {
    vec![
        entry::<list_servers::ListServers>(),
        entry::<get_server::GetServer>(),
        entry::<run_server_command::RunServerCommand>(),
        entry::<run_fleet_command::RunFleetCommand>(),
        entry::<get_job::GetJob>(),
        entry::<list_jobs::ListJobs>(),
        entry::<cancel_job::CancelJob>(),
        entry::<files::ReadFile>(),
        entry::<files::WriteFile>(),
        entry::<files::EditFile>(),
        entry::<set_server_password_auth::SetServerPasswordAuth>(),
        entry::<ssh_keys::ListSshKeys>(),
        entry::<ssh_keys::AddSshKey>(),
        entry::<ssh_keys::RemoveSshKey>(),
        entry::<reboot_server::RebootServer>(),
        entry::<cli::CliList>(),
        entry::<cli::CliDescribe>(),
        entry::<cli::CliExecute>(),
    ]
});

/// Performs a tool for the dashboard.
pub async fn call_by_name(name: &str, caller: Caller, arguments: Arguments) -> Result<serde_json::Value> {
    let tool = ALL.iter().find(|tool| tool.spec.name == name).ok_or_else(|| Error::not_found("tool"))?;
    tool.endpoint.call(caller, arguments).await
}

trait Tool: Operation<Context = Call> {
    const SPEC: Spec;
}

pub struct Spec {
    pub name: &'static str,
    pub title: &'static str,
    pub scope: Scope,
    pub cost: Cost,
    pub effect: Effect,
    pub method: Method,
    pub path: &'static str,
}

impl Spec {
    /// Of the `servers:exec` tools, only the job tools are not commands.
    fn may_need_approval(&self) -> bool {
        self.scope == Scope::ServersExec && self.cost == Cost::Command
    }
}

/// The truth behind a tool's annotations.
#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    ReadsLongarm,
    ReadsServer,
    /// It changes nothing, but can return any secret that root can, so clients should ask first as they do for a command.
    ReadsAsRoot,
    Anything,
}

pub struct Entry {
    pub spec: Spec,
    pub endpoint: Endpoint<Caller>,
}

fn entry<T: Tool>() -> Entry {
    let (spec, mut input) = (T::SPEC, schema::of_input::<T>());
    input.as_object_mut().map(|input| input.shift_remove("description"));
    server_names::describe(&mut input);
    if spec.may_need_approval() {
        input["properties"]["approval_id"] = schema::of_input::<Option<ApprovalId>>();
    }
    let schema = Arc::new(input.clone());
    let mut endpoint =
        Endpoint::new::<T, _>(spec.name, spec.method.clone(), spec.path, move |caller: Caller, mut arguments| {
            arguments::normalise(&schema, &mut arguments, caller.mcp_id.is_some());
            call_in_time::<T>(caller, arguments)
        });
    endpoint.input = input;
    Entry { endpoint: endpoint.scope(spec.scope), spec }
}

async fn call_in_time<T: Tool>(caller: Caller, arguments: Arguments) -> Result<T::Output> {
    let (calls, span) = (caller.app.calls.clone(), info_span!(parent: &caller.visit.span, "tool", tool = T::SPEC.name));
    let (deadline, hang_up) = (for_model::deadline(&caller, &arguments), CancellationToken::new());
    let _unless_dropped = hang_up.clone().drop_guard();
    // In a task of its own, so that a caller who hangs up cannot stop it between the record and the outcome.
    let finished = calls.spawn(call::<T>(caller, arguments, hang_up, deadline).instrument(span));
    let finished = match deadline {
        None => finished.await,
        // Every wait ends by the deadline, unless a part of Longarm has stalled. Then this counts as a hang-up.
        Some(deadline) => timeout_at(for_model::last_moment(deadline), finished).await.map_err(|_| match T::SPEC.effect {
            Effect::Anything => Code::OutcomeUnknown.with(
                "Longarm could not finish the call within 45 s, and it may have run. Check its effects, or list_jobs, \
                 before repeating it.",
            ),
            _ => Code::Unavailable.with("Longarm could not finish the call within 45 s. It changes nothing, and is safe to retry."),
        })?,
    };
    finished.map_err(|_| Code::OutcomeUnknown.with("Longarm failed during the call; a command may have run."))?
}

async fn call<T: Tool>(
    caller: Caller,
    mut arguments: Arguments,
    hang_up: CancellationToken,
    deadline: Option<Instant>,
) -> Result<T::Output> {
    let Spec { name: tool, scope, cost, .. } = T::SPEC;
    let (began, request, account) = (Instant::now(), caller.visit.id, caller.account());
    let result = async {
        let mut call = Call::admit(caller.clone(), tool, scope, cost).await?;
        (call.hang_up, call.deadline) = (hang_up.clone(), deadline);
        server_names::resolve(&caller, &mut arguments).await?;
        if T::SPEC.may_need_approval() {
            call.clearance = Some(Clearance::new(tool, &mut arguments)?.into());
        }
        let result = perform::<T>(&call, arguments).await;
        if let (Some(clearance), Err(error)) = (&call.clearance, &result) {
            Box::pin(clearance.give_back(&call, error.code)).await;
        }
        result
    };
    let result = result.await;

    let failure = |error: &Error| if hang_up.is_cancelled() { "hung_up" } else { error.code.into() };
    let (code, took) = (result.as_ref().map_or_else(failure, |_| "ok"), began.elapsed());
    metrics::counter!("longarm_tool_calls_total", "tool" => tool, "code" => code).increment(1);
    metrics::histogram!("longarm_tool_call_seconds", "tool" => tool).record(took);
    let duration_ms = took.as_millis() as u64;
    match &result {
        Ok(_) => tracing::debug!(request.id = %request, account.id = %account, tool, duration_ms, "call"),
        Err(error) => {
            tracing::info!(request.id = %request, account.id = %account, tool, duration_ms, code, "call failed");
            crate::audit::refusals::note(&caller.in_account().by, Some(account), error.code, tool).await;
        }
    }
    result
}
