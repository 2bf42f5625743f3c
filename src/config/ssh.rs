//! Settings for SSH to the host and to guests.

use std::path::{Path, PathBuf};
use std::time::Duration;

use secrecy::SecretString;

use super::Address;
use super::values::{Values, invalid, resolve_path};
use crate::error::Result;

#[derive(Debug, Clone)]
pub struct SshSettings {
    /// `None` when no host is set, which leaves guests that need no jump within reach.
    pub host: Option<Address>,
    pub user: String,
    pub key_path: Option<PathBuf>,
    pub key_passphrase: Option<SecretString>,
    pub password: Option<SecretString>,
    pub use_agent: bool,
    pub known_hosts: KnownHosts,
    pub connect_timeout: Duration,
    /// `vm_ssh_hosts.json`.
    pub guests_file: PathBuf,
    /// Holds `vm_known_hosts` and anchors the relative paths in `guests_file`.
    pub folder: PathBuf,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum KnownHosts {
    Ignore,
    File(PathBuf),
}

impl KnownHosts {
    pub fn parse(folder: &Path, text: &str) -> Self {
        if text.eq_ignore_ascii_case("ignore") {
            Self::Ignore
        } else {
            Self::File(resolve_path(folder, text))
        }
    }
}

impl SshSettings {
    pub fn has_credentials(&self) -> bool {
        self.key_path.is_some() || self.password.is_some() || self.use_agent
    }

    pub(super) fn read(values: &Values) -> Result<Self> {
        let known_hosts = values
            .text("PROXMOX_SSH_KNOWN_HOSTS")
            .unwrap_or("~/.ssh/known_hosts");
        Ok(Self {
            host: host(values)?,
            user: values.text("PROXMOX_SSH_USER").unwrap_or("root").to_owned(),
            key_path: values.path("PROXMOX_SSH_KEY_PATH"),
            key_passphrase: values.password("PROXMOX_SSH_KEY_PASSPHRASE"),
            password: values.password("PROXMOX_SSH_PASSWORD"),
            use_agent: values.flag("PROXMOX_SSH_AGENT")?,
            known_hosts: KnownHosts::parse(&values.folder, known_hosts),
            connect_timeout: values.timeout("PROXMOX_SSH_TIMEOUT")?,
            guests_file: values
                .path("PROXMOX_VM_HOSTS_FILE")
                .unwrap_or_else(|| values.folder.join("vm_ssh_hosts.json")),
            folder: values.folder.clone(),
        })
    }
}

/// Only the first API host stands in: a command must not fail over to another machine.
fn host(values: &Values) -> Result<Option<Address>> {
    let port = values.port("PROXMOX_SSH_PORT", 22)?;
    if let Some(host) = values.text("PROXMOX_SSH_HOST") {
        let address = Address::parse(host, port)
            .ok_or_else(|| invalid("PROXMOX_SSH_HOST", "one host name or IP address"))?;
        // A pasted web address carries the port of the API.
        let is_url = host.starts_with("http") && host.contains("://");
        return Ok(Some(if is_url {
            Address { port, ..address }
        } else {
            address
        }));
    }
    let api_host = values
        .list("PROXMOX_HOST")
        .next()
        .and_then(|host| Address::parse(host, port));
    Ok(api_host.map(|address| Address { port, ..address }))
}
