use axum::http::Method;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Effect, Spec, Tool, for_model};
use crate::error::Result;
use crate::fields::{Cursor, PageSize, SearchText, Tags};
use crate::gate::Call;
use crate::limits::Cost;
use crate::operation::Operation;
use crate::servers::visible::{self, Filter, VisibleServer};
use crate::tokens::Scope;

/// List the servers that you can use. Connects to none of them.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListServers {
    /// Only those whose name or host contains this.
    search: Option<SearchText>,
    /// Only those that have all of these tags.
    tags: Option<Tags>,
    #[serde(default)]
    cursor: Cursor,
    #[serde(default)]
    limit: PageSize,
}

#[derive(Serialize, JsonSchema)]
pub struct Servers {
    servers: Vec<VisibleServer>,
    /// The `cursor` of the next page; null at the end.
    next: Option<String>,
    /// What to tell the user, if there is no server yet.
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
}

impl Tool for ListServers {
    const SPEC: Spec = Spec {
        name: "list_servers",
        title: "List servers",
        scope: Scope::ServersRead,
        cost: Cost::Call,
        effect: Effect::ReadsLongarm,
        method: Method::GET,
        path: "/api/v1/servers",
    };
}

impl Operation for ListServers {
    type Context = Call;
    type Output = Servers;

    async fn perform(self, Call { caller, .. }: &Call) -> Result<Servers> {
        let Self { search, tags, cursor, limit } = self;
        let is_whole_list = search.is_none() && tags.is_none() && cursor.is_start() && caller.server_list().is_none();
        let filter = Filter { among: caller.server_list(), search, tags, cursor, limit };
        let page = visible::list(&caller.app.db.pool, caller.account(), filter).await?;
        let page = page.within(for_model::room(caller, limit.is_given()), |server| (server.name.clone(), server.id));
        let note = (is_whole_list && page.items.is_empty()).then(|| {
            format!("There are no servers yet. The user can add one at {}account/servers", caller.app.public_url)
        });
        Ok(Servers { servers: page.items, next: page.next, note })
    }
}
