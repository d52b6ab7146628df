//! The two REST APIs. Routes, OpenAPI and `longarm admin` all come from the same lists of endpoints.

mod customer;
mod endpoint;
pub mod export;
mod openapi;
pub mod operator;
mod problem;
pub mod schema;

use std::sync::Arc;

use axum::routing::get;
use axum::{Json, Router};
use serde_json::Value;

pub use self::endpoint::Endpoint;
pub use self::problem::with_problems;
use crate::app::App;
use crate::http::bearer;
use crate::tokens::{Caller, Marker};
use crate::tools;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Api {
    /// What customers' tokens call
    Public,
    /// What the operator token calls
    Operator,
}

impl Api {
    pub fn document(self) -> Value {
        match self {
            Self::Public => openapi::document("Longarm API", "An API token, lga_...", public_endpoints()),
            Self::Operator => openapi::document("Longarm operator API", "The operator token", operator::ALL.iter()),
        }
    }
}

fn public_endpoints() -> impl Iterator<Item = &'static Endpoint<Caller>> {
    tools::ALL.iter().map(|tool| &tool.endpoint).chain(customer::ALL.iter())
}

pub fn public_routes(app: Arc<App>) -> Router {
    let authenticate = move |headers: &axum::http::HeaderMap| {
        let (app, token) = (app.clone(), bearer(headers).map(str::to_owned));
        async move { Caller::authenticate(app, token.as_deref(), &[Marker::Api]).await }
    };
    endpoint::routes(public_endpoints(), authenticate).route("/api/v1/openapi.json", get(Json(Api::Public.document())))
}
