//! An MCP server that runs a Proxmox VE cluster.

mod audit;
mod config;
mod error;
mod safety;
mod spelling;
mod ssh;

/// Property tests draw the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(8006),
        failure_persistence: None,
        ..Default::default()
    }
}
