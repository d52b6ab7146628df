//! Servers, and who may see and use them.

pub mod address;
pub mod registry;
pub mod shares;
pub mod visible;
