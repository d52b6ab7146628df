//! A TCP relay on loopback that plays a slow or failing network.
//!
//! It runs on threads because tokio's timers round up to a millisecond, which would blur a benchmark.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

const CHUNK_BYTES: usize = 64 * 1024;
const CHUNKS_IN_FLIGHT: usize = 1024;

#[derive(Clone, Copy, PartialEq)]
enum Way {
    ToServer,
    ToClient,
}

#[derive(Clone, Copy, Default)]
enum Frozen {
    #[default]
    Nothing,
    Everything,
    LinksBefore(usize),
    RepliesBefore(usize),
}

#[derive(Default)]
struct State {
    /// Both sockets of each link so far, until it ends.
    links: Vec<Option<[Arc<TcpStream>; 2]>>,
    frozen: Frozen,
    bytes_to_server: usize,
    cut_at: Option<usize>,
    closed: bool,
}

impl State {
    fn holds(&self, link: usize, way: Way) -> bool {
        let frozen = match self.frozen {
            Frozen::Nothing => false,
            Frozen::Everything => true,
            Frozen::LinksBefore(first_new) => link < first_new,
            Frozen::RepliesBefore(first_new) => link < first_new && way == Way::ToClient,
        };
        frozen && self.links[link].is_some()
    }

    /// How many of the next `length` bytes may reach the server.
    fn admit(&mut self, length: usize) -> usize {
        let start = self.bytes_to_server;
        self.bytes_to_server = self.cut_at.take_if(|cut_at| *cut_at < start + length).unwrap_or(start + length);
        self.bytes_to_server - start
    }

    fn cut(&mut self, link: usize) {
        for socket in self.links[link].take().into_iter().flatten() {
            let _ = socket.shutdown(Shutdown::Both);
        }
    }
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

pub struct Relay {
    addr: SocketAddr,
    shared: Arc<Shared>,
}

impl Relay {
    pub fn to(server: SocketAddr) -> Self {
        Self::delayed(server, Duration::ZERO)
    }

    /// Adds `each_way` to both directions, so twice that to a round trip.
    pub fn delayed(server: SocketAddr, each_way: Duration) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a free port");
        let relay = Self { addr: listener.local_addr().expect("the relay's address"), shared: Arc::default() };
        let shared = relay.shared.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                if shared.state.lock().closed {
                    return;
                }
                if let Ok(server) = TcpStream::connect(server) {
                    join(client, server, each_way, &shared);
                }
            }
        });
        relay
    }

    pub fn addr(&self) -> SocketAddr {
        self.addr
    }

    /// How many links it has ever carried.
    pub fn connections(&self) -> usize {
        self.shared.state.lock().links.len()
    }

    pub fn bytes_to_server(&self) -> usize {
        self.shared.state.lock().bytes_to_server
    }

    /// Holds back everything, on new links too.
    pub fn freeze(&self) {
        self.change(|state| state.frozen = Frozen::Everything);
    }

    /// Silences today's links and lets new ones work, like a firewall that has forgotten its connections.
    pub fn freeze_open_links(&self) {
        self.change(|state| state.frozen = Frozen::LinksBefore(state.links.len()));
    }

    /// The same, but only for what comes from the server.
    pub fn freeze_replies(&self) {
        self.change(|state| state.frozen = Frozen::RepliesBefore(state.links.len()));
    }

    /// Delivers what was held back, and carries on.
    pub fn thaw(&self) {
        self.change(|state| state.frozen = Frozen::Nothing);
    }

    /// Closes every open link, losing what was held back. New links work.
    pub fn cut(&self) {
        self.change(|state| (0..state.links.len()).for_each(|link| state.cut(link)));
    }

    /// Lets this many more bytes reach the server, then closes the link that carries the next one. It acts once.
    pub fn cut_after(&self, bytes: usize) {
        self.change(|state| state.cut_at = Some(state.bytes_to_server + bytes));
    }

    /// Takes back a [`Self::cut_after`] that has not acted yet.
    pub fn cancel_cut(&self) {
        self.change(|state| state.cut_at = None);
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.shared.state.lock());
        self.shared.changed.notify_all();
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.change(|state| state.closed = true);
        self.cut();
        // Wakes the thread that accepts.
        let _ = TcpStream::connect(self.addr);
    }
}

fn join(client: TcpStream, server: TcpStream, delay: Duration, shared: &Arc<Shared>) {
    let [client, server] = [client, server].map(|socket| {
        let _ = socket.set_nodelay(true);
        Arc::new(socket)
    });
    let link = {
        let mut state = shared.state.lock();
        state.links.push(Some([client.clone(), server.clone()]));
        state.links.len() - 1
    };
    let [upward, downward] =
        [(Way::ToServer, client.clone(), server.clone()), (Way::ToClient, server, client)].map(|(way, from, to)| {
            let (sender, receiver) = sync_channel(CHUNKS_IN_FLIGHT);
            let shared = shared.clone();
            thread::spawn(move || receive(&from, delay, &sender));
            thread::spawn(move || deliver(&receiver, &to, link, way, &shared))
        });
    let shared = shared.clone();
    thread::spawn(move || {
        let _ = (upward.join(), downward.join());
        shared.state.lock().cut(link);
    });
}

/// Bytes and the time at which they are due. No bytes mean the end of the stream.
type Chunk = (Instant, Vec<u8>);

fn receive(mut from: &TcpStream, delay: Duration, chunks: &SyncSender<Chunk>) {
    let mut buffer = vec![0; CHUNK_BYTES];
    loop {
        let length = from.read(&mut buffer).unwrap_or(0);
        if chunks.send((Instant::now() + delay, buffer[..length].to_vec())).is_err() || length == 0 {
            return;
        }
    }
}

fn deliver(chunks: &Receiver<Chunk>, mut to: &TcpStream, link: usize, way: Way, shared: &Shared) {
    for (due, bytes) in chunks {
        thread::sleep(due.saturating_duration_since(Instant::now()));
        let mut state = shared.state.lock();
        shared.changed.wait_while(&mut state, |state| state.holds(link, way));
        let allowed = if way == Way::ToServer { state.admit(bytes.len()) } else { bytes.len() };
        drop(state);
        if bytes.is_empty() {
            let _ = to.shutdown(Shutdown::Write);
        } else if to.write_all(&bytes[..allowed]).is_err() || allowed < bytes.len() {
            return shared.state.lock().cut(link);
        }
    }
}
