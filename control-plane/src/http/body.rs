use std::time::Duration;

use axum::body::{Body, HttpBody};
use bytes::{Bytes, BytesMut};
use http_body_util::BodyExt;
use tokio::time::{Instant, timeout_at};

use crate::error::{Code, Error, Result};

/// Room for 1 MiB of standard input in JSON's longest spelling.
pub const MOST_BODY_BYTES: usize = 8 << 20;
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
const LEAST_BYTES_PER_SECOND: f64 = 16_384.0;

pub async fn read_body(mut body: Body) -> Result<Bytes> {
    let (began, mut bytes) = (Instant::now(), BytesMut::new());
    loop {
        if bytes.len() as u64 + body.size_hint().lower().min(u32::MAX.into()) > MOST_BODY_BYTES as u64 {
            return Err(Code::TooLarge.with("a request body may have 8 MiB at most. Nothing ran."));
        }
        let due = began + Duration::from_secs_f64(bytes.len() as f64 / LEAST_BYTES_PER_SECOND);
        let frame = timeout_at(due.min(Instant::now()) + LONGEST_PAUSE, body.frame()).await.map_err(|_| {
            Code::TooSlow.with("the request body paused for 5 seconds, or came at under 16 KiB a second. Nothing ran.")
        })?;
        match frame.transpose().map_err(|_| Error::invalid("the request body broke off. Nothing ran."))? {
            Some(frame) => bytes.extend_from_slice(frame.data_ref().map_or(&[], |data| data)),
            None => return Ok(bytes.freeze()),
        }
    }
}
