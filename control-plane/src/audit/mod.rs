//! Audit events, and the seals that make them and execution records tamper-evident.

pub mod events;
pub mod refusals;
mod seal;
pub mod sealer;
pub mod verify;

pub use self::seal::{Part, proof};
