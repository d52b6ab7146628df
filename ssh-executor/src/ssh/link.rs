//! A TCP connection that can be watched and cut from outside the task in which russh drives it.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, BufReader, ReadBuf};
use tokio::net::TcpStream;
use tokio_util::sync::{CancellationToken, DropGuard, WaitForCancellationFutureOwned};

/// About as many reads as a login and its first session take.
const LOGIN_READS: u64 = 24;

/// Dropping it cuts the link.
pub struct LinkGuard {
    reads: Arc<AtomicU64>,
    _cut: DropGuard,
}

impl LinkGuard {
    /// Rises whenever the server sends something.
    pub fn reads(&self) -> u64 {
        self.reads.load(Ordering::Relaxed)
    }
}

pub struct Link {
    socket: TcpStream,
    reads: Arc<AtomicU64>,
    cut: Pin<Box<WaitForCancellationFutureOwned>>,
}

/// The buffer is there because russh reads each packet's length and body apart.
pub fn watch(socket: TcpStream) -> io::Result<(BufReader<Link>, LinkGuard)> {
    socket.set_nodelay(true)?;
    let (reads, cut) = (Arc::new(AtomicU64::new(0)), CancellationToken::new());
    let link = Link { socket, reads: reads.clone(), cut: Box::pin(cut.clone().cancelled_owned()) };
    Ok((BufReader::new(link), LinkGuard { reads, _cut: cut.drop_guard() }))
}

impl Link {
    fn unless_cut<T>(&mut self, cx: &mut Context<'_>, poll: Poll<io::Result<T>>) -> Poll<io::Result<T>> {
        if poll.is_pending() && self.cut.as_mut().poll(cx).is_ready() {
            // A reset discards what is still unsent: a command must not arrive long after its caller was answered.
            self.socket.set_zero_linger()?;
            return Poll::Ready(Err(io::ErrorKind::ConnectionAborted.into()));
        }
        poll
    }
}

impl AsyncRead for Link {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let poll = Pin::new(&mut self.socket).poll_read(cx, buffer);
        if poll.is_ready() && self.reads.fetch_add(1, Ordering::Relaxed) < LOGIN_READS {
            // sshd leaves Nagle's algorithm on until a session starts, so each delayed acknowledgement costs 40 ms.
            #[cfg(target_os = "linux")]
            let _ = self.socket.set_quickack(true);
        }
        self.unless_cut(cx, poll)
    }
}

impl AsyncWrite for Link {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let poll = Pin::new(&mut self.socket).poll_write(cx, bytes);
        self.unless_cut(cx, poll)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        // russh reports why a connection ended only if this succeeds, and it fails after a reset.
        Pin::new(&mut self.socket).poll_shutdown(cx).map(|_| Ok(()))
    }
}
