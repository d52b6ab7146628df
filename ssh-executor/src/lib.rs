//! The part of Longarm that speaks SSH. It holds the management keys and has no database.
//!
//! The control plane gives it work only through [`protocol::Executor`]; [`LocalExecutor`] does that work.

mod cancel;
mod capture;
mod clean_shell;
mod egress;
mod errand;
mod execution;
pub mod fit;
mod holdings;
mod host_key;
mod keys;
mod launcher;
mod ledger;
mod local;
pub mod process;
pub mod protocol;
pub mod remote;
pub mod secret;
mod settings;
mod shell_process;
mod ssh;
pub mod telemetry;

pub use cancel::Cancellation;
pub use capture::text_of;
pub use egress::Egress;
pub use host_key::{HostKey, HostKeyError, keys_in};
pub use keys::Keys;
pub use launcher::quote;
pub use local::LocalExecutor;
pub use settings::Settings;
pub use shell_process::Process;
