//! The tools as MCP sees them.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use axum::http::request::Parts;
use longarm_executor::telemetry;
use rmcp::model::{
    CacheScope, CallToolRequestParams, CallToolResponse, CallToolResult, CancelTaskParams, ContentBlock,
    DiscoverResult, GetTaskParams, GetTaskResult, Implementation, InitializeRequestParams, InitializeResult,
    ListToolsResult, PaginatedRequestParams, ProgressNotificationParam, ProtocolVersion, ServerCapabilities,
    ServerConfig, Tool, ToolAnnotations, UpdateTaskParams,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::json;

use super::{instructions, tasks};
use crate::api::schema;
use crate::error::Error;
use crate::fields::{McpId, RequestId};
use crate::limits::Cost;
use crate::programs::links;
use crate::tokens::{Caller, Scope};
use crate::tools::{self, Effect, Entry};

const PROGRESS_EVERY: Duration = Duration::from_secs(1);
const REVISIONS: &[ProtocolVersion] = &[
    ProtocolVersion::V_2025_03_26,
    ProtocolVersion::V_2025_06_18,
    ProtocolVersion::V_2025_11_25,
    ProtocolVersion::V_2026_07_28,
];

static TOOLS: LazyLock<Vec<(&Entry, Tool)>> =
    LazyLock::new(|| tools::ALL.iter().map(|entry| (entry, describe(entry))).collect());

#[derive(Clone)]
pub struct Handler;

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().enable_tasks().build())
            .with_server_info(Implementation::new("longarm", env!("CARGO_PKG_VERSION")))
    }

    async fn initialize(
        &self,
        request: InitializeRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<InitializeResult, ErrorData> {
        context.peer.set_peer_info(request.clone());
        Ok(self.negotiate_initialize(&request)?.with_instructions(instructions::for_caller(caller(&context)?)))
    }

    async fn discover(&self, context: RequestContext<RoleServer>) -> Result<DiscoverResult, ErrorData> {
        let info = self.get_info().with_instructions(instructions::for_caller(caller(&context)?));
        Ok(DiscoverResult::from_server_info(REVISIONS.to_vec(), info))
    }

    fn supported_protocol_versions(&self) -> Cow<'static, [ProtocolVersion]> {
        REVISIONS.into()
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let caller = caller(&context)?;
        let has_programs = caller.has(Scope::ServersCli)
            && links::any(caller).await.map_err(|error| ErrorData::internal_error(error.to_string(), None))?;
        let is_of_use = |scope| caller.has(scope) && (scope != Scope::ServersCli || has_programs);
        let allowed = TOOLS.iter().filter(|(entry, _)| is_of_use(entry.spec.scope)).map(|(_, tool)| tool.clone());
        // Private, because the list depends on the token.
        Ok(ListToolsResult::with_all_items(allowed.collect()).with_ttl_ms(60_000).with_cache_scope(CacheScope::Private))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let mut caller = caller(&context)?.clone();
        // A large request's trace was not known before its body was read.
        let span = tracing::info_span!(parent: &caller.visit.span, "mcp");
        caller.visit.span = telemetry::continuing(span, context.meta.get_traceparent());
        caller.mcp_id = Some(McpId::of(&context.id));
        let request_id = caller.visit.id;
        let Some(tool) = tools::ALL.iter().find(|tool| tool.spec.name == request.name) else {
            let _ = caller.app.limiter.take(caller.account(), caller.allowance(), Cost::Call).await;
            return Err(ErrorData::invalid_params(
                format!("there is no tool {:.100}", request.name),
                Some(json!({ "request_id": request_id })),
            ));
        };
        let result = tokio::select! {
            biased;
            result = tool.endpoint.call(caller, request.arguments.unwrap_or_default()) => result,
            never = report_progress(&context) => match never {},
            // rmcp lets a handler run on after its client has gone. Dropping the call is what tells the tool.
            () = context.ct.cancelled() => return Err(ErrorData::internal_error("the client hung up", None)),
        };
        if context.protocol_version() >= Some(ProtocolVersion::V_2026_07_28)
            && context.client_capabilities().is_some_and(|client| client.supports_tasks())
            && let Some(task) = result.as_ref().ok().and_then(tasks::for_result)
        {
            return Ok(CallToolResponse::Task(task));
        }
        Ok(result.map_or_else(|error| failed(error, request_id), CallToolResult::structured).into())
    }

    async fn get_task(
        &self,
        task: GetTaskParams,
        context: RequestContext<RoleServer>,
    ) -> Result<GetTaskResult, ErrorData> {
        let mut caller = caller(&context)?.clone();
        caller.mcp_id = Some(McpId::of(&context.id));
        tasks::get(&caller, &task.task_id).await
    }

    async fn update_task(&self, task: UpdateTaskParams, context: RequestContext<RoleServer>) -> Result<(), ErrorData> {
        tasks::update(caller(&context)?, &task.task_id).await
    }

    async fn cancel_task(&self, task: CancelTaskParams, context: RequestContext<RoleServer>) -> Result<(), ErrorData> {
        tasks::cancel(caller(&context)?, &task.task_id).await
    }
}

fn caller(context: &RequestContext<RoleServer>) -> Result<&Caller, ErrorData> {
    let caller = context.extensions.get::<Parts>().and_then(|request| request.extensions.get());
    caller.ok_or_else(|| ErrorData::internal_error("the request was not authenticated", None))
}

/// Text only: some clients check `structuredContent` against the output schema even in an error.
pub fn failed(error: Error, request_id: RequestId) -> CallToolResult {
    let text = match error.execution {
        Some(execution) => format!("{error} (execution_id {execution})"),
        None => error.to_string(),
    };
    let meta = rmcp::model::object(json!({ "request_id": request_id }));
    CallToolResult::error(vec![ContentBlock::text(text)]).with_meta(Some(meta.into()))
}

async fn report_progress(context: &RequestContext<RoleServer>) -> std::convert::Infallible {
    let streams =
        context.extensions.get::<Parts>().is_some_and(|head| head.extensions.get::<super::NoStream>().is_none());
    if let Some(token) = context.meta.get_progress_token().filter(|_| streams) {
        for seconds in 1.. {
            tokio::time::sleep(PROGRESS_EVERY).await;
            let progress = ProgressNotificationParam::new(token.clone(), f64::from(seconds));
            if context.peer.notify_progress(progress.with_message(format!("waited {seconds} s"))).await.is_err() {
                break;
            }
        }
    }
    std::future::pending().await
}

fn describe(Entry { spec, endpoint }: &Entry) -> Tool {
    let object = |schema| Arc::new(rmcp::model::object(schema));
    let reads = spec.effect != Effect::Anything;
    let annotations = ToolAnnotations::new()
        .read_only(reads && spec.effect != Effect::ReadsAsRoot)
        .destructive(!reads)
        .idempotent(reads)
        .open_world(spec.effect != Effect::ReadsLongarm);
    Tool::new(spec.name, endpoint.description.clone(), object(schema::portable(&endpoint.input)))
        .with_title(spec.title)
        .with_raw_output_schema(object(schema::outline(&schema::portable(&endpoint.output))))
        .with_annotations(annotations)
}
