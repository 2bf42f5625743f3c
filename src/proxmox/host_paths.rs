//! Bind mounts and passed-through devices. No storage lists them, so Proxmox takes them for unused.

use futures_util::future::try_join_all;

use super::{Api, ApiError, devices_overlap};
use crate::error::{Error, Result};

/// A folder or device of the node that a guest's config names by its path.
pub struct HostPath {
    pub vmid: u32,
    pub path: String,
    /// `/dev/sdb as scsi1 of VM 100 (web)`.
    pub label: String,
}

impl Api {
    /// Costs a request for each guest of `node`.
    pub async fn host_paths(&self, node: &str) -> Result<Vec<HostPath>> {
        let unchecked = |error| Error::unchecked("the guests' bind mounts and devices", error);
        let mut guests = self.guests().await.map_err(unchecked)?;
        guests.retain(|guest| guest.node == node);
        let of_guests = guests.iter().map(|guest| async move {
            let config = self.guest_config(guest).await?;
            let by_path = config.disks().filter(|disk| disk.volume().starts_with('/'));
            let paths = by_path.map(|disk| HostPath {
                vmid: guest.vmid,
                path: disk.volume().to_owned(),
                label: format!("{} as {} of {}", disk.volume(), disk.key, guest.label()),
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
