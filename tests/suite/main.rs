//! Tests through the built binary, a module per subject.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing
)]

mod support;

mod insight;
mod lifecycle;
#[cfg(unix)]
mod live;
mod prompts;
mod provision;
mod retention;
mod setup;
#[cfg(unix)]
mod ssh;
mod test_bed;
#[cfg(target_os = "linux")]
mod zfs;
