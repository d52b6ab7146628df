//! `run_server_command`: what goes in, what comes out, and how a command ends.

mod endings;
mod output;
mod parameters;
mod session;
mod timeouts;
