//! From an address to a waiting shell.

mod channel;
mod dial;
mod handshake;
mod link;
mod login;
mod manners;
mod pool;
mod question;
mod server;
mod shell;
mod spare;
mod tunnel;

pub use channel::{Channel, Event, Status};
pub use dial::Dialer;
pub use pool::Pool;
pub use server::Visit;
pub use shell::{Output, Session, StartError};
pub use tunnel::attach;
