//! Diagnostics on stderr.

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// `RUST_LOG` sets the level of this crate alone: libraries log whole requests, secrets included.
pub fn start() {
    let asked = std::env::var("RUST_LOG")
        .ok()
        .and_then(|level| level.rsplit('=').next()?.parse().ok());
    let ours =
        Targets::new().with_target(env!("CARGO_CRATE_NAME"), asked.unwrap_or(LevelFilter::WARN));
    let output = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_target(false);
    // It fails only where the embedding program has its own subscriber.
    let _ = tracing::subscriber::set_global_default(
        tracing_subscriber::registry().with(ours).with(output),
    );
}
