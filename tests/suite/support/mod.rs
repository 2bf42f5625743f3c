//! The test bed.

pub mod client;
pub mod cluster;
pub mod site;
#[cfg(unix)]
pub mod ssh;
