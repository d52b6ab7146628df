use axum::http::Method;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sqlx::types::Json;

use crate::error::Result;
use crate::fields::{Cursor, Name, PageSize, ProjectId, ServerId, json_length};
use crate::gate::Call;
use crate::limits::Cost;
use crate::operation::Operation;
use crate::programs::links::linked_servers;
use crate::tokens::Scope;
use crate::tools::{Effect, Spec, Tool, for_model};

/// List the approved programs, and the servers that each may run on.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CliList {
    server_id: Option<ServerId>,
    #[serde(default)]
    cursor: Cursor,
}

#[derive(Serialize, JsonSchema)]
pub struct Listed {
    projects: Vec<Project>,
    next: Option<String>,
}

#[derive(Serialize, JsonSchema, sqlx::FromRow)]
struct Project {
    #[serde(skip)]
    id: ProjectId,
    name: String,
    #[schemars(with = "Vec<Cli>")]
    clis: Json<Vec<Cli>>,
    #[sqlx(skip)]
    servers: Vec<Server>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Cli {
    id: String,
    description: String,
}

#[derive(Serialize, JsonSchema, sqlx::FromRow)]
struct Server {
    id: ServerId,
    name: String,
    #[serde(skip)]
    project_id: ProjectId,
}

impl Tool for CliList {
    const SPEC: Spec = Spec {
        name: "cli_list",
        title: "List approved programs",
        scope: Scope::ServersCli,
        cost: Cost::Call,
        effect: Effect::ReadsLongarm,
        method: Method::GET,
        path: "/api/v1/clis",
    };
}

impl Operation for CliList {
    type Context = Call;
    type Output = Listed;

    async fn perform(self, Call { caller, .. }: &Call) -> Result<Listed> {
        let ((name, id), size) = (self.cursor.key::<(Name, ServerId)>()?.unzip(), PageSize::default());
        let servers = sqlx::query_as(concat!(
            "SELECT s.id, s.name, project_id FROM (",
            linked_servers!(),
            ") linked JOIN servers s ON s.id = server_id
             WHERE ($3::uuid IS NULL OR s.id = $3)
                 AND ($4::text IS NULL OR (lower(s.name), s.id) > (lower($4), $5))
             ORDER BY lower(s.name), s.id LIMIT $6",
        ));
        let servers = servers
            .bind(caller.token())
            .bind(caller.account())
            .bind(self.server_id)
            .bind(name)
            .bind(id)
            .bind(size.rows_to_fetch());
        let page = size
            .page(servers.fetch_all(&caller.app.db.pool).await?, |server: &Server| (server.name.clone(), server.id));

        let projects = sqlx::query_as(
            "SELECT j.id, j.name, jsonb_agg(jsonb_build_object('id', p.id, 'description', p.description) ORDER BY p.id) AS clis
             FROM projects j JOIN program_links l ON l.project_id = j.id
             JOIN programs p ON p.account_id = l.account_id AND p.id = l.program_id
             WHERE j.id = ANY ($1) AND p.enabled GROUP BY j.id ORDER BY lower(j.name)",
        );
        let ids: Vec<_> = page.items.iter().map(|server| server.project_id).collect();
        let mut projects: Vec<Project> = projects.bind(ids).fetch_all(&caller.app.db.pool).await?;
        // A project's programs are listed once, with the first of its servers.
        let mut unlisted: Vec<_> = projects.iter().collect();
        let size = |server: &Server| {
            let project = unlisted.extract_if(.., |project| project.id == server.project_id).next();
            json_length(server) + project.map_or(0, json_length)
        };
        let page = page.within_by(for_model::room(caller, false), size, |server| (server.name.clone(), server.id));
        for server in page.items {
            if let Some(project) = projects.iter_mut().find(|project| project.id == server.project_id) {
                project.servers.push(server);
            }
        }
        projects.retain(|project| !project.servers.is_empty());
        Ok(Listed { projects, next: page.next })
    }
}
