//! Longarm's control plane: accounts, credentials, limits and records, and the interfaces in front of them.

mod access;
mod accounts;
mod actor;
mod admin;
mod agents;
mod api;
mod app;
mod approvals;
mod audit;
mod chores;
mod client_settings;
mod db;
mod doctor;
mod encryption;
mod error;
mod executions;
mod executors;
mod fields;
#[cfg(test)]
mod fuzz;
mod gate;
mod http;
mod jobs;
mod limits;
mod mcp;
mod oauth;
mod operation;
mod pages;
mod people;
mod programs;
mod script;
mod serve;
mod servers;
mod service;
mod settings;
mod site;
mod tokens;
mod tools;
mod up;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use longarm_executor::process;

/// Lets AI assistants run commands on servers, without ever holding a key
#[derive(Parser)]
#[command(name = "longarm", version)]
enum Command {
    /// Run the whole product on this machine
    Up(Box<up::Up>),
    /// Run one stateless API replica of a cluster
    Serve(Box<serve::Serve>),
    /// Bring a cluster's database schema up to date
    Migrate(serve::Migrate),
    /// Call the operator API: accounts, servers, tokens, people, programs and records
    Admin(admin::Admin),
    /// Check the configuration and all that Longarm depends on, and name the remedies
    Doctor(Box<doctor::Doctor>),
    /// Write the secrets and the database of `longarm up` to one file, while it runs or not
    Backup(up::Backup),
    /// Fill an empty data directory from a backup
    Restore(up::Restore),
    /// Print the settings that connect each AI client
    ClientSettings(client_settings::PrintSettings),
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Print an OpenAPI document
    Openapi { api: api::Api },
    /// Print every page's method and path, and who may use it
    Pages,
}

fn main() -> ExitCode {
    process::run(async |command| match command {
        Command::Up(up) => up.run().await,
        Command::Serve(serve) => serve.run().await,
        Command::Migrate(migrate) => migrate.run().await,
        Command::Admin(admin) => admin.run().await,
        Command::Doctor(doctor) => doctor.run().await,
        Command::Backup(backup) => backup.run().await,
        Command::Restore(restore) => restore.run().await,
        Command::ClientSettings(settings) => admin::print(&settings.text()?),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "longarm", &mut script);
            admin::print(&String::from_utf8(script)?)
        }
        Command::Openapi { api } => admin::print(&format!("{:#}", api.document())),
        Command::Pages => admin::print(&pages::list()),
    })
}
