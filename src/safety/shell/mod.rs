//! What the server knows about shell commands.

mod quote;

pub use self::quote::{join, quote};
