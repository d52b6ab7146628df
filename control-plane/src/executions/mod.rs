//! Execution records: the fact of each command, and never its text or output.

mod fingerprint;
mod outcomes;
pub mod records;
pub mod upkeep;
pub mod usage;

pub use self::fingerprint::fingerprint;
pub use self::outcomes::{Closing, Outcomes};
