//! The Proxmox REST API: the client, and what more than one toolset knows about a cluster.

mod api;
mod backups;
mod disks;
mod endpoint;
mod error;
mod goal;
mod guest_config;
mod guests;
mod lenient;
mod names;
mod nodes;
mod storage;
mod tasks;
mod tenants;
mod throttle;
mod tls;
mod transport;
mod waiter;

pub use self::api::*;
pub use self::backups::*;
pub use self::disks::*;
pub(crate) use self::endpoint::endpoint;
pub use self::endpoint::{Endpoint, Write};
pub use self::error::ApiError;
pub use self::goal::Goal;
pub use self::guest_config::*;
pub use self::guests::*;
pub use self::lenient::{Row, decode_bytes};
pub use self::names::*;
pub use self::nodes::*;
pub use self::storage::*;
pub use self::tasks::*;
pub use self::tenants::Tenants;
pub use self::waiter::Waiter;
