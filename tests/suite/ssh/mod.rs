//! The SSH backend and the `ssh` toolset, against the in-process server.

mod commands;
mod containers;
mod guests;
mod logins;
mod nodes;

use serde_json::json;

use crate::support::client::{Client, Reply};
use crate::support::site::confirmed;

#[track_caller]
fn exec(client: &Client, command: &str) -> Reply {
    client.call("host_exec", confirmed(json!({"command": command})))
}
