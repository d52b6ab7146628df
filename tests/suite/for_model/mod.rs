//! What a model gets over MCP when it names no wait and no size, and how its client's arguments are read.

mod arguments;
mod deadline;
mod names;
pub mod size;
