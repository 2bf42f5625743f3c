//! Where a command runs.

use std::fmt;
use std::net::IpAddr;

use super::target::Target;

/// Displays as the node's name, the guest's alias, or the address of a host not yet met.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Machine {
    pub(super) name: String,
    pub(super) user: String,
    pub(super) route: Route,
    /// The container that the commands enter, which replies name beside the node.
    pub(super) container: Option<u32>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Route {
    /// Whatever answers at the configured address.
    Host,
    /// The configured address, as long as it answers under the machine's name.
    Node,
    /// Another node, reached by a second `ssh` from the host.
    Peer(IpAddr),
    Guest(Box<Target>),
}

impl Machine {
    pub(super) fn new(name: String, user: String, route: Route) -> Self {
        Self {
            name,
            user,
            route,
            container: None,
        }
    }

    /// The same node, for commands that `pct exec` takes into `container`.
    pub fn for_container(self, container: Option<u32>) -> Self {
        Self { container, ..self }
    }

    /// The alias of a registered guest.
    pub fn alias(&self) -> Option<&str> {
        matches!(self.route, Route::Guest(_)).then_some(&self.name)
    }

    pub fn user(&self) -> &str {
        &self.user
    }
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}
