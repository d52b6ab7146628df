use axum::http::Method;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::fields::{Cursor, Page, ServerId, json_length};
use crate::gate::Call;
use crate::limits::Cost;
use crate::operation::Operation;
use crate::programs::fields::Allowed;
use crate::programs::links::{self, Link};
use crate::programs::projects::Policy;
use crate::tokens::Scope;
use crate::tools::{Effect, Spec, Tool, for_model};

/// Show a program's approved operations and arguments, its limits, and the folders that it may work in.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CliDescribe {
    server_id: ServerId,
    cli: String,
    #[serde(default)]
    cursor: Cursor,
}

#[derive(Serialize, JsonSchema)]
pub struct Described {
    description: String,
    timeout_seconds: u32,
    max_output_bytes: u32,
    directory_policy: Policy,
    /// Only if further operations did not fit.
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<String>,
    operations: Vec<Allowed>,
}

impl Tool for CliDescribe {
    const SPEC: Spec = Spec {
        name: "cli_describe",
        title: "Describe an approved program",
        scope: Scope::ServersCli,
        cost: Cost::Call,
        effect: Effect::ReadsLongarm,
        method: Method::GET,
        path: "/api/v1/servers/{server_id}/clis/{cli}",
    };
}

impl Operation for CliDescribe {
    type Context = Call;
    type Output = Described;

    async fn perform(self, call: &Call) -> Result<Described> {
        let Link { program, policy } = links::find(&call.caller, self.server_id, &self.cli).await?;
        let room = for_model::room(&call.caller, false).map(|room| room.saturating_sub(json_length(&policy)));
        let rest = (1..).zip(program.operations.to_vec()).skip(self.cursor.key()?.unwrap_or(0));
        let page = Page { items: rest.collect(), next: None }.within(room, |(place, _): &(usize, _)| *place);
        Ok(Described {
            description: program.description.to_string(),
            operations: page.items.into_iter().map(|(_, operation)| operation).collect(),
            next: page.next,
            timeout_seconds: program.timeout_seconds.get(),
            max_output_bytes: program.max_output_bytes.get(),
            directory_policy: match policy.all_folders {
                true => Policy { folders: Vec::new(), ..policy },
                false => Policy { root_path: None, ..policy },
            },
        })
    }
}
