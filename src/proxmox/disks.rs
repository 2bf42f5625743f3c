//! A node's physical disks, and the volume groups and pools made of them.

use serde::Deserialize;

use super::{Api, ApiError, Endpoint, Row, endpoint};

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct PhysicalDisk {
    pub devpath: String,
    /// Set on a partition.
    pub parent: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub model: String,
    pub serial: String,
    pub wwn: String,
    pub size: u64,
    pub health: String,
    /// The life that is left: 100 is new.
    pub wearout: Option<u64>,
    /// Empty when it is free.
    pub used: String,
    pub mounted: bool,
    pub by_id_link: String,
}

impl PhysicalDisk {
    /// SATA disks say `PASSED`, SAS disks `OK`.
    pub fn is_failing(&self) -> bool {
        !matches!(self.health.as_str(), "PASSED" | "OK" | "UNKNOWN" | "")
    }

    pub fn is_worn(&self) -> bool {
        self.wearout.is_some_and(|left| left <= 10)
    }
}

/// A volume group with its physical volumes as children. The API lists no logical volumes.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct LvmEntry {
    pub name: String,
    pub size: u64,
    pub free: u64,
    pub lvcount: u64,
    pub children: Vec<LvmEntry>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Zpool {
    pub name: String,
    pub health: String,
    pub size: u64,
    pub alloc: u64,
    pub free: u64,
    pub frag: u64,
    pub dedup: f64,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct ZpoolDetail {
    pub state: String,
    pub status: String,
    pub action: String,
    pub scan: String,
    pub errors: String,
    pub children: Vec<Vdev>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Vdev {
    pub name: String,
    pub state: String,
    pub read: Option<f64>,
    pub write: Option<f64>,
    pub cksum: Option<f64>,
    pub msg: String,
    pub children: Vec<Vdev>,
}

impl ZpoolDetail {
    /// Every device and group with its depth, in the order of `zpool status`.
    pub fn vdevs(&self) -> Vec<(usize, &Vdev)> {
        let mut found = Vec::new();
        let mut open: Vec<_> = self.children.iter().rev().map(|vdev| (0, vdev)).collect();
        while let Some((depth, vdev)) = open.pop() {
            found.push((depth, vdev));
            open.extend(vdev.children.iter().rev().map(|child| (depth + 1, child)));
        }
        found
    }
}

/// The digits at the end of a partition's name.
pub fn partition_number(path: &str) -> &str {
    path.rsplit(|c: char| !c.is_ascii_digit())
        .next()
        .unwrap_or_default()
}

/// The disk or partition that a device name or a link in /dev/disk/by-id stands for.
pub fn resolve_device<'a>(all: &'a [PhysicalDisk], path: &str) -> Option<&'a PhysicalDisk> {
    let named = |path: &str| {
        let has_wwn = |disk: &PhysicalDisk| {
            !disk.wwn.is_empty()
                && ["wwn", "nvme"]
                    .iter()
                    .any(|bus| path == format!("/dev/disk/by-id/{bus}-{}", disk.wwn))
        };
        all.iter()
            .find(|disk| disk.devpath == path || disk.by_id_link == path || has_wwn(disk))
    };
    named(path).filter(|_| !path.is_empty()).or_else(|| {
        let (link, number) = path.rsplit_once("-part")?;
        let disk = named(link)?;
        all.iter()
            .find(|part| part.parent == disk.devpath && partition_number(&part.devpath) == number)
    })
}

/// Whether writing to the device that `one` names would write to `other`, among `all` of a node.
pub fn devices_overlap(all: &[PhysicalDisk], one: &str, other: &str) -> bool {
    let both = resolve_device(all, one).zip(resolve_device(all, other));
    both.is_some_and(|(one, other)| {
        [&other.devpath, &other.parent].contains(&&one.devpath) || other.devpath == one.parent
    })
}

pub fn disks_of(node: &str) -> Endpoint {
    endpoint!("/nodes/{}/disks", node)
}

impl Api {
    pub async fn volume_groups(&self, node: &str) -> Result<Row<LvmEntry>, ApiError> {
        self.get(disks_of(node).at("lvm")).await
    }

    pub async fn zpools(&self, node: &str) -> Result<Vec<Row<Zpool>>, ApiError> {
        self.get(disks_of(node).at("zfs")).await
    }

    pub async fn zpool(&self, node: &str, name: &str) -> Result<Row<ZpoolDetail>, ApiError> {
        self.get(disks_of(node).at("zfs").named(name)).await
    }

    /// Disks and partitions, without the slow SMART query.
    pub async fn block_devices(&self, node: &str) -> Result<Vec<PhysicalDisk>, ApiError> {
        self.get(
            disks_of(node)
                .at("list")
                .flag("include-partitions", true)
                .flag("skipsmart", true),
        )
        .await
    }
}
