//! Longarm as its users meet it. One binary, to keep linking short.

mod access;
mod api;
mod approvals;
mod audit;
mod browser;
mod clients;
mod cluster;
mod commands;
mod conformance;
mod connections;
mod files;
mod fixtures;
mod fleet;
mod for_model;
mod get_server;
mod jobs;
mod launcher;
mod makers_clients;
mod oauth;
mod operating;
mod people;
mod programs;
mod restarts;
mod userlands;

/// Shell that waits for the file `go`, so that a test decides when a command moves on.
const AWAIT_GO: &str = "until [ -e ~/go ]; do sleep 0.05; done";
