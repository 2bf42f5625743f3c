//! The tools, by toolset. Toolsets do not import each other.

mod audit;
mod nodes;
mod ssh;

use crate::tool::Tool;

pub struct Toolset {
    pub name: &'static str,
    pub summary: &'static str,
    /// Offered when `PROXMOX_TOOLSETS` is unset.
    pub is_default: bool,
    pub tools: fn() -> Vec<Tool>,
}

pub const TOOLSETS: &[Toolset] = &[
    Toolset::standard("nodes", "cluster health, nodes and tasks", nodes::tools),
    Toolset::standard(
        "ssh",
        "shell commands on nodes, containers and guests",
        ssh::tools,
    ),
    Toolset::standard("audit", "the audit logs", audit::tools),
];

impl Toolset {
    const fn standard(name: &'static str, summary: &'static str, tools: fn() -> Vec<Tool>) -> Self {
        Self {
            name,
            summary,
            is_default: true,
            tools,
        }
    }

    const fn added(name: &'static str, summary: &'static str, tools: fn() -> Vec<Tool>) -> Self {
        Self {
            name,
            summary,
            is_default: false,
            tools,
        }
    }
}
