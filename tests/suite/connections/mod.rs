//! Logins: keeping them, losing them, and knowing whom they are made to.

mod broken_links;
mod dead_logins;
mod failures;
mod host_keys;
mod kept_logins;
mod session_limits;

pub use failures::assert_fails_at;
