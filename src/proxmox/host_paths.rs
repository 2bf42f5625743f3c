//! Bind mounts and passed-through devices. No storage lists them, so Proxmox takes them for unused.

use futures_util::future::try_join_all;

use super::{Api, ApiError, GuestConfig, devices_overlap, paths_in};
use crate::error::{Error, Result};

/// A folder or device of the node that a guest's config names by its path.
pub struct HostPath {
    pub vmid: u32,
    pub path: String,
    /// `/dev/sdb as scsi1 of VM 100 (web)`.
    pub label: String,
}

/// Each path with its setting's key.
fn named_in(config: &GuestConfig) -> impl Iterator<Item = (&str, &str)> {
    let disks = config.disks().map(|disk| (disk.key, disk.volume()));
    let free_form = config.0.iter().filter(|(key, _)| {
        let kind = key.trim_end_matches(|c: char| c.is_ascii_digit());
        matches!(kind, "args" | "dev" | "lxc")
    });
    let others =
        free_form.flat_map(|(key, value)| paths_in(value).map(move |path| (key.as_str(), path)));
    disks
        .filter(|(_, volume)| volume.starts_with('/'))
        .chain(others)
}

impl Api {
    /// Why `host_paths` may miss some, if so: Proxmox silently leaves out the guests that a token cannot see.
    pub async fn hidden_host_paths(&self) -> Option<String> {
        let cause = match self.permissions(Some("/vms")).await {
            Ok(granted) if granted.has_anywhere("VM.Audit") => return None,
            Ok(_) => "That takes VM.Audit on /vms.".to_owned(),
            Err(error) => error.to_string(),
        };
        Some(format!(
            "The guests' bind mounts and devices could not all be checked. {cause}"
        ))
    }

    /// Costs a request for each guest of `node`.
    pub async fn host_paths(&self, node: &str) -> Result<Vec<HostPath>> {
        let unchecked = |error| Error::unchecked("the guests' bind mounts and devices", error);
        let mut guests = self.guests().await.map_err(unchecked)?;
        guests.retain(|guest| guest.node == node);
        let of_guests = guests.iter().map(|guest| async move {
            let config = self.guest_config(guest).await?;
            let paths = named_in(&config).map(|(key, path)| HostPath {
                vmid: guest.vmid,
                path: path.to_owned(),
                label: format!("{path} as {key} of {}", guest.label()),
            });
            Ok::<Vec<_>, ApiError>(paths.collect())
        });
        let found = try_join_all(of_guests).await.map_err(unchecked)?;
        Ok(found.into_iter().flatten().collect())
    }

    /// Where guests have one of `devices`, or a part of it, under any name that Proxmox lists.
    pub async fn passed_through(&self, node: &str, devices: &[&str]) -> Result<Vec<HostPath>> {
        let mut paths = self.host_paths(node).await?;
        paths.retain(|used| used.path.starts_with("/dev/"));
        if paths.is_empty() {
            return Ok(paths);
        }
        let all = self.block_devices(node).await;
        let all = all.map_err(|error| Error::unchecked(&format!("the disks of {node}"), error))?;
        paths.retain(|used| {
            let mut devices = devices.iter();
            devices.any(|device| **device == used.path || devices_overlap(&all, device, &used.path))
        });
        Ok(paths)
    }
}
