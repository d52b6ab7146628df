//! JSON-RPC batches, which revision 2025-03-26 requires of a server and rmcp does not take.

use axum::Json;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use futures::future::join_all;
use http_body_util::BodyExt;
use serde_json::{Value, json};

use super::Transport;
use crate::error::{Error, Result};

const MOST_MESSAGES: usize = 20;

/// `None` if the body is not a batch, or the revision has none; rmcp then answers it.
pub fn parse(head: &Parts, body: &[u8]) -> Result<Option<Vec<Value>>> {
    let has_batches = head.headers.get("mcp-protocol-version").is_none_or(|revision| revision == "2025-03-26");
    if !has_batches || !body.trim_ascii_start().starts_with(b"[") {
        return Ok(None);
    }
    match serde_json::from_slice::<Vec<Value>>(body) {
        Ok(messages) if !(1..=MOST_MESSAGES).contains(&messages.len()) => {
            Err(Error::invalid(format!("a batch holds 1 to {MOST_MESSAGES} messages. Nothing ran.")))
        }
        messages => Ok(messages.ok()),
    }
}

pub async fn answer(transport: &Transport, mut head: Parts, messages: Vec<Value>) -> Response {
    head.extensions.insert(super::NoStream);
    let replies = messages.into_iter().map(async |message| {
        let response = transport.answer(head.clone(), message.to_string().into()).await;
        if response.status() == StatusCode::ACCEPTED {
            return None;
        }
        let body = response.into_body().collect().await.unwrap_or_default().to_bytes();
        Some(serde_json::from_slice(&body).unwrap_or_else(|_| {
            let error = json!({ "code": -32600, "message": String::from_utf8_lossy(&body) });
            json!({ "jsonrpc": "2.0", "id": message.get("id"), "error": error })
        }))
    });
    let replies: Vec<Value> = join_all(replies).await.into_iter().flatten().collect();
    if replies.is_empty() { StatusCode::ACCEPTED.into_response() } else { Json(replies).into_response() }
}
