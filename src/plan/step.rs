//! One thing that a plan does.

use std::fmt;
use std::time::Duration;

use crate::proxmox::{Goal, Guest, Write};
use crate::ssh::Machine;

pub struct Step {
    /// What it does, as a command: "Start VM 100".
    pub label: String,
    pub action: Action,
    /// The one guest that it changes. The step is left out, not the plan refused, if that guest is protected.
    pub optional_for: Option<u32>,
    /// What to wait for if Proxmox only queues the request with the HA manager.
    pub ha_goal: Option<(Guest, Goal)>,
}

pub enum Action {
    Request(Write),
    Command(Command),
    /// The command runs only if Proxmox answers that no token may make the request.
    RequestOrCommand(Write, Command),
    Agent(AgentCommand),
}

/// A shell command over SSH.
pub struct Command {
    pub machine: Machine,
    pub script: String,
    pub timeout: Duration,
    pub role: Role,
}

/// What a command's exit code means.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// The server wrote it for a purpose, and any exit but 0 is a failure.
    Means,
    /// The caller wrote it, and the reply is its output and exit code, whatever they are.
    Verbatim,
    /// It goes on by itself on the node, and exits with [`Command::STILL_RUNNING`] if it has not ended yet.
    Detached,
}

/// A command through a VM's guest agent.
pub struct AgentCommand {
    pub guest: Guest,
    /// The last word is the caller's command.
    pub argv: Vec<String>,
    pub timeout: Duration,
}

impl Step {
    pub fn new(label: impl Into<String>, action: impl Into<Action>) -> Self {
        Self {
            label: label.into(),
            action: action.into(),
            optional_for: None,
            ha_goal: None,
        }
    }

    pub fn optional_for(self, vmid: u32) -> Self {
        Self {
            optional_for: Some(vmid),
            ..self
        }
    }

    pub fn until(self, guest: &Guest, goal: Goal) -> Self {
        Self {
            ha_goal: Some((guest.clone(), goal)),
            ..self
        }
    }
}

impl Command {
    pub const STILL_RUNNING: i32 = 75;
    const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);

    pub fn new(machine: &Machine, script: impl Into<String>) -> Self {
        Self {
            machine: machine.clone(),
            script: script.into(),
            timeout: Self::DEFAULT_TIMEOUT,
            role: Role::Means,
        }
    }

    pub fn verbatim(self) -> Self {
        Self {
            role: Role::Verbatim,
            ..self
        }
    }

    pub fn detached(self) -> Self {
        Self {
            role: Role::Detached,
            ..self
        }
    }

    pub fn within(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }
}

impl AgentCommand {
    pub fn request(&self) -> Write {
        self.argv
            .iter()
            .fold(self.guest.endpoint().at("agent/exec"), |endpoint, word| {
                endpoint.param("command", word)
            })
            .post()
    }
}

impl From<Write> for Action {
    fn from(write: Write) -> Self {
        Self::Request(write)
    }
}

impl From<Command> for Action {
    fn from(command: Command) -> Self {
        Self::Command(command)
    }
}

impl From<AgentCommand> for Action {
    fn from(command: AgentCommand) -> Self {
        Self::Agent(command)
    }
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SSH on {}: {}", self.machine, self.script)
    }
}

/// Exactly what is sent.
impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Request(write) => write.fmt(f),
            Self::Command(command) => command.fmt(f),
            Self::RequestOrCommand(write, command) => {
                write!(f, "{write}\nor, if no token may do that, {command}")
            }
            Self::Agent(command) => command.request().fmt(f),
        }
    }
}
