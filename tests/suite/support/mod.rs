//! The test bed.

pub mod client;
pub mod cluster;
pub mod footprint;
pub mod site;
#[cfg(unix)]
pub mod ssh;
