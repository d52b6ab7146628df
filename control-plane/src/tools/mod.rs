//! The tools: operations that are served over both MCP and REST. A new one needs its file, and a line in `ALL`.

mod get_server;
mod list_servers;
mod output;
mod run_server_command;

use std::sync::LazyLock;

use axum::http::Method;
use tracing::Instrument;

use crate::api::Endpoint;
use crate::error::Code;
use crate::gate::Call;
use crate::limits::Cost;
use crate::operation::{Operation, perform};
use crate::tokens::{Caller, Scope};

pub static ALL: LazyLock<Vec<Entry>> = LazyLock::new(|| {
    vec![
        entry::<list_servers::ListServers>(),
        entry::<get_server::GetServer>(),
        entry::<run_server_command::RunServerCommand>(),
    ]
});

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

/// The truth behind a tool's annotations.
#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    ReadsLongarm,
    ReadsServer,
    Anything,
}

pub struct Entry {
    pub spec: Spec,
    pub endpoint: Endpoint<Caller>,
}

fn entry<T: Tool>() -> Entry {
    let spec = T::SPEC;
    let endpoint =
        Endpoint::new::<T, _>(spec.name, spec.method.clone(), spec.path, |caller: Caller, arguments| async {
            let Spec { name, scope, cost, .. } = T::SPEC;
            let calls = caller.app.calls.clone();
            // In a task of its own, so that a caller who hangs up cannot stop it between the record and the outcome.
            let call = async move { perform::<T>(&Call::admit(caller, name, scope, cost).await?, arguments).await };
            let finished = calls.spawn(call.in_current_span()).await;
            finished
                .map_err(|_| Code::OutcomeUnknown.with("Longarm failed during the call; a command may have run."))?
        });
    Entry { endpoint: endpoint.scope(spec.scope), spec }
}
