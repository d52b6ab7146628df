//! `notifications/cancelled`, which rmcp accepts and drops. A client sends it when it gives up on a call, often keeps the
//! connection open, and may then send the call again.

use rmcp::model::RequestId;
use serde::Deserialize;

use crate::error::Result;
use crate::fields::McpId;
use crate::gate::Call;
use crate::jobs;
use crate::tokens::{Caller, Scope};

#[derive(Deserialize)]
#[serde(tag = "method", content = "params")]
enum Notification {
    #[serde(rename = "notifications/cancelled", rename_all = "camelCase")]
    Cancelled { request_id: RequestId },
}

/// It is not counted against the limits: refusing it could let a retry run twice.
pub async fn note_if_one(caller: Caller, notification: &[u8]) -> Result<()> {
    let Ok(Notification::Cancelled { request_id }) = serde_json::from_slice(notification) else { return Ok(()) };
    if !caller.has(Scope::ServersExec) && !caller.has(Scope::ServersCli) {
        return Ok(());
    }
    // In a task of its own, since the client does not wait for the reply, and may hang up.
    let calls = caller.app.calls.clone();
    let noted =
        async move { jobs::cancelled_by_client(&Call::uncounted(caller, "cancelled"), McpId::of(request_id)).await };
    calls.spawn(noted).await.map_err(crate::error::Error::internal)?
}
