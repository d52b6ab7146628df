//! A deadline for a request's head that starts at its first byte.
//!
//! hyper's own starts when the connection falls idle, so a short one would also close kept connections under proxies
//! that are about to reuse them.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Instant, Sleep, sleep_until};

const HEAD_DEADLINE: Duration = Duration::from_secs(5);
const TOO_SLOW: &[u8] = b"HTTP/1.1 408 Request Timeout\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";

/// Counts each request's start and end, so it is odd while one is being handled.
#[derive(Clone, Default)]
pub struct Turns(Arc<AtomicU64>);

impl Turns {
    pub fn advance(&self) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }
}

pub struct SlowHeadGuard<S> {
    stream: S,
    turns: Turns,
    /// The turn in which a head began to arrive, and when.
    head: Option<(u64, Instant)>,
    overdue: Option<Pin<Box<Sleep>>>,
}

impl<S> SlowHeadGuard<S> {
    pub fn new(stream: S, turns: Turns) -> Self {
        Self { stream, turns, head: None, overdue: None }
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncRead for SlowHeadGuard<S> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let turn = self.turns.0.load(Ordering::Relaxed);
        if self.head.take_if(|(began_in, _)| *began_in != turn).is_some() {
            self.overdue = None;
        }
        let poll = Pin::new(&mut self.stream).poll_read(cx, buffer);
        if poll.is_ready() {
            if turn.is_multiple_of(2) {
                self.head.get_or_insert_with(|| (turn, Instant::now()));
            }
        } else if let Some((_, began)) = self.head
            && self
                .overdue
                .get_or_insert_with(|| Box::pin(sleep_until(began + HEAD_DEADLINE)))
                .as_mut()
                .poll(cx)
                .is_ready()
        {
            let _ = Pin::new(&mut self.stream).poll_write(cx, TOO_SLOW);
            return Poll::Ready(Err(io::ErrorKind::TimedOut.into()));
        }
        poll
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for SlowHeadGuard<S> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
