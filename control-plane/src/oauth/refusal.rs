//! Errors in OAuth's own form.

use axum::Json;
use axum::http::StatusCode;
use axum::http::header::RETRY_AFTER;
use axum::response::{IntoResponse, Response};
use serde_json::json;

use crate::error::{Code, Error};
use crate::http::Visit;

pub struct Refusal {
    pub error: &'static str,
    pub description: String,
    status: StatusCode,
    retry_after: Option<std::time::Duration>,
}

impl Refusal {
    pub fn new(error: &'static str, description: impl Into<String>) -> Self {
        Self { error, description: description.into(), status: StatusCode::BAD_REQUEST, retry_after: None }
    }
}

impl From<Error> for Refusal {
    /// Never `invalid_grant`, on which a client throws its refresh token away.
    fn from(cause: Error) -> Self {
        let error = match cause.code {
            Code::Unavailable | Code::RateLimited => "temporarily_unavailable",
            Code::Internal => "server_error",
            _ => "invalid_request",
        };
        Self { error, description: cause.message, status: cause.code.status(), retry_after: cause.retry_after }
    }
}

impl From<sqlx::Error> for Refusal {
    fn from(cause: sqlx::Error) -> Self {
        Error::from(cause).into()
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::invalid(refusal.description)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let request_id = Visit::current().id;
        tracing::debug!(request.id = %request_id, error = self.error, "OAuth request refused");
        let body = json!({ "error": self.error, "error_description": self.description, "request_id": request_id });
        let mut response = (self.status, Json(body)).into_response();
        response.headers_mut().extend(self.retry_after.map(|wait| (RETRY_AFTER, wait.as_secs().into())));
        response
    }
}
