//! Fixtures for testing Longarm from outside: real processes, real SSH servers and plain HTTP.
//!
//! Whatever a fixture starts ends when it is dropped. Fixtures panic when they cannot do their job,
//! and need root, because each SSH host has mount and PID namespaces of its own.

mod account;
mod agent;
mod assistant;
mod cluster;
mod collector;
mod http;
mod longarm;
mod machine;
mod mcp;
mod person;
mod port;
mod process;
mod project;
mod publisher;
mod relay;
mod rude_host;
mod scripted_host;
mod ssh_host;
mod userland;
mod visit;
mod wait;

pub use account::{Account, Server, Token};
pub use agent::Agent;
pub use assistant::{Assistant, Connection};
pub use cluster::{Cluster, ClusterBuilder, Node, Part, Postgres, Proxy, Redis};
pub use collector::{Collector, Span};
pub use http::{Http, Reply, assert_has, merged, text_at};
pub use longarm::{Longarm, LongarmBuilder};
pub use machine::Machine;
pub use mcp::{Mcp, McpReply, REVISIONS, ToolResult};
pub use person::{Authenticator, Browser, PASSWORD, Person};
pub use port::ReservedPort;
pub use process::{Process, binary, target_dir};
pub use project::Project;
pub use publisher::{Published, Publisher};
pub use relay::Relay;
pub use rude_host::RudeHost;
pub use scripted_host::{ScriptedHost, Step};
pub use ssh_host::{SshHost, SshHostBuilder};
pub use userland::Userland;
pub use visit::{COUNT_SHELLS, Visit, VisitBuilder};
pub use wait::{PATIENCE, eventually, until};
