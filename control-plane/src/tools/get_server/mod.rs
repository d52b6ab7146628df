mod status;

use std::time::Duration;

use axum::http::Method;
use longarm_executor::protocol::{self, Command, Failure, FailureKind};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::status::Status;
use super::{Effect, Spec, Tool};
use crate::error::{Code, Result};
use crate::fields::ServerId;
use crate::gate::{Call, Ran, no_such_server};
use crate::limits::Cost;
use crate::operation::Operation;
use crate::servers::shares::Access;
use crate::servers::visible::{self, VisibleServer};
use crate::tokens::Scope;

/// Log in to a server afresh and report its OS, uptime, load, memory and disks, or the stage at which the login fails
/// and the remedy. A view-only server is not contacted.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetServer {
    server_id: ServerId,
}

#[derive(Serialize, JsonSchema)]
pub struct Report {
    #[serde(flatten)]
    server: VisibleServer,
    /// Whether a new login works. Absent for a view-only server.
    #[serde(skip_serializing_if = "Option::is_none")]
    reachable: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Status>,
    #[serde(skip_serializing_if = "Option::is_none")]
    problem: Option<Problem>,
}

#[derive(Serialize, JsonSchema)]
struct Problem {
    code: String,
    stage: String,
    /// The cause and the remedy.
    message: String,
}

impl Tool for GetServer {
    const SPEC: Spec = Spec {
        name: "get_server",
        title: "Check a server",
        scope: Scope::ServersRead,
        cost: Cost::Call,
        effect: Effect::ReadsServer,
        method: Method::GET,
        path: "/api/v1/servers/{server_id}",
    };
}

impl Operation for GetServer {
    type Context = Call;
    type Output = Report;
    const DEADLINE: Option<Duration> = None;

    async fn perform(self, call: &Call) -> Result<Report> {
        let caller = &call.caller;
        if caller.server_list().is_some_and(|listed| !listed.contains(&self.server_id)) {
            return Err(no_such_server());
        }
        let server =
            visible::find(&caller.app.db, caller.account(), self.server_id).await?.ok_or_else(no_such_server)?;
        if server.access == Access::View {
            return Ok(Report { server, reachable: None, status: None, problem: None });
        }
        let command = Command {
            new_login: true,
            effect: protocol::Effect::ReadsOnly,
            ..Command::script(status::SCRIPT, Duration::from_secs(10))
        };
        let ran = call.run(self.server_id, command).await?;
        if let Ran { reply: Err(failure), .. } = &ran
            && let Some(problem) = Problem::of(failure)
        {
            return Ok(Report { server, reachable: Some(false), status: None, problem: Some(problem) });
        }
        let status = Status::parse(&ran.reply()?.stdout.head);
        Ok(Report { server, reachable: Some(true), status: Some(status), problem: None })
    }
}

impl Problem {
    /// `None` where the trouble is not with the server.
    fn of(failure: &Failure) -> Option<Self> {
        use longarm_executor::protocol::Stage;
        let stage = match failure.kind {
            FailureKind::Connection(stage) => stage,
            FailureKind::HostKeyChanged => Stage::Handshake,
            FailureKind::AddressNotAllowed => Stage::Connect,
            _ => return None,
        };
        Some(Self {
            code: Code::from(failure.kind).to_string(),
            stage: stage.to_string(),
            message: failure.message.clone(),
        })
    }
}
