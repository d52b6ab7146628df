//! Free ports for servers that cannot bind port 0, or must come back at the same address.

use std::net::{Ipv4Addr, SocketAddr};

use tokio::net::TcpSocket;

/// A loopback port that the kernel gives to nobody else while this lives.
///
/// The socket is bound but never listens: a server that sets `SO_REUSEADDR` can listen on the port,
/// and while none does, connections are refused.
pub struct ReservedPort(TcpSocket);

impl ReservedPort {
    pub fn any() -> Self {
        let socket = TcpSocket::new_v4().expect("a socket");
        socket.set_reuseaddr(true).expect("SO_REUSEADDR");
        socket.bind((Ipv4Addr::LOCALHOST, 0).into()).expect("a free port");
        Self(socket)
    }

    pub fn addr(&self) -> SocketAddr {
        self.0.local_addr().expect("a bound socket has an address")
    }
}
