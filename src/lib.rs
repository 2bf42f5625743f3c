//! An MCP server that runs a Proxmox VE cluster.

mod audit;
mod cli;
mod config;
mod dispatch;
mod error;
mod inspect;
mod journal;
#[cfg(test)]
mod manual;
mod plan;
mod privileges;
mod proxmox;
mod registry;
mod render;
mod safety;
mod server;
mod spelling;
mod ssh;
mod tool;
mod tools;
mod transcript;
mod validated;
mod wildcard;
mod zfs;

pub use self::cli::run;

/// Property tests draw the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(8006),
        failure_persistence: None,
        ..Default::default()
    }
}
