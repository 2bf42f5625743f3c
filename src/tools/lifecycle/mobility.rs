//! What ties a guest to its node, and the request that moves it.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;

use super::targets::Cluster;
use crate::plan::Step;
use crate::proxmox::{Api, ApiError, Disk, Goal, Guest, GuestConfig, StorageId, property};
use crate::render::{inline, listed};

/// Proxmox's own check. A container's spells its keys with hyphens, and tells only of HA rules.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Precondition {
    running: bool,
    #[serde(alias = "not-allowed-nodes")]
    not_allowed_nodes: BTreeMap<String, BTreeMap<String, Value>>,
    local_disks: Vec<LocalDisk>,
    local_resources: Vec<String>,
    #[serde(rename = "mapped-resources")]
    mapped: Vec<String>,
    #[serde(rename = "mapped-resource-info")]
    mappings: BTreeMap<String, Mapping>,
    #[serde(rename = "dependent-ha-resources")]
    companions: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct LocalDisk {
    volid: String,
    cdrom: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Mapping {
    live_migration: bool,
}

pub struct Mobility {
    pub guest: Guest,
    pub is_running: bool,
    /// Why it can go nowhere.
    pub blockers: Vec<String>,
    /// By node, what Proxmox holds against going there, storages aside.
    pub objections: BTreeMap<String, Vec<String>>,
    /// By node, the storages that Proxmox misses there.
    pub missing_storages: BTreeMap<String, Vec<String>>,
    /// Every storage that it uses.
    pub storages: BTreeSet<String>,
    /// Those of its network cards.
    pub bridges: BTreeSet<String>,
    /// The bytes that have to be copied, by storage.
    pub local_bytes: BTreeMap<String, u64>,
    /// Guests that the HA manager moves along with it.
    pub companions: Vec<u32>,
}

impl Mobility {
    pub async fn of(api: &Api, cluster: &Cluster, guest: &Guest) -> Result<Self, ApiError> {
        let config = api.guest_config(guest).await?;
        let lock = [config.get("lock"), &guest.lock]
            .into_iter()
            .find(|lock| !lock.is_empty());
        let check = match lock {
            // Proxmox's check fails on a locked guest.
            Some(_) => Precondition {
                running: guest.status != "stopped",
                ..Precondition::default()
            },
            None => precondition(api, guest).await?,
        };
        let is_local = |disk: &Disk| {
            let is_listed = check
                .local_disks
                .iter()
                .any(|local| local.volid == disk.volume());
            property(disk.value, "shared") != Some("1")
                && (is_listed
                    || disk
                        .storage()
                        .is_none_or(|storage| cluster.is_local(storage)))
        };
        let local: Vec<_> = config
            .drives()
            .filter(|disk| disk.volume() != "none")
            .filter(is_local)
            .collect();
        let mut local_bytes = BTreeMap::new();
        for (storage, disk) in local
            .iter()
            .filter(|disk| !disk.is_optical())
            .filter_map(|disk| Some((disk.storage()?, disk)))
        {
            let bytes: &mut u64 = local_bytes.entry(storage.to_owned()).or_default();
            *bytes = bytes.saturating_add(disk.size().unwrap_or(0));
        }

        let mut blockers: Vec<_> = lock
            .map(|lock| match lock {
                "migrate" => "it is being moved already (lock: migrate)".to_owned(),
                _ => format!("it is locked ({})", inline(lock)),
            })
            .into_iter()
            .collect();
        blockers.extend(local.iter().filter_map(|disk| fixed_drive(guest, *disk)));
        // Those that the config does not show are in snapshots.
        let kept_media = check.local_disks.iter().filter(|medium| {
            let disk = Disk {
                key: "",
                value: &medium.volid,
            };
            medium.cdrom
                && !disk.is_cloud_init()
                && local.iter().all(|known| known.volume() != medium.volid)
        });
        blockers
            .extend(kept_media.map(|medium| {
                format!("it or a snapshot refers to the local ISO {}", medium.volid)
            }));
        let devices = devices(&config, &check);
        blockers.extend(
            (!devices.is_empty())
                .then(|| format!("it uses devices of this node ({})", listed(devices))),
        );
        if !config.get("parent").is_empty() {
            blockers.extend(fixed_snapshots(cluster, guest, check.running, &local));
        }

        let (mut objections, mut missing_storages) = (BTreeMap::new(), BTreeMap::new());
        for (node, mut reasons) in check.not_allowed_nodes {
            let storages = reasons
                .remove("unavailable_storages")
                .and_then(|list| serde_json::from_value(list).ok());
            missing_storages.insert(node.clone(), storages.unwrap_or_default());
            objections.insert(
                node,
                reasons.keys().map(|reason| objection(reason)).collect(),
            );
        }
        Ok(Self {
            guest: guest.clone(),
            is_running: check.running,
            blockers,
            objections,
            missing_storages,
            storages: config
                .drives()
                .filter_map(Disk::storage)
                .map(str::to_owned)
                .collect(),
            bridges: config
                .0
                .iter()
                .filter(|(key, _)| key.starts_with("net"))
                .filter_map(|(_, card)| property(card, "bridge").map(str::to_owned))
                .collect(),
            local_bytes,
            companions: check
                .companions
                .iter()
                .filter_map(|sid| sid.split_once(':')?.1.parse().ok())
                .filter(|vmid| *vmid != guest.vmid)
                .collect(),
        })
    }

    pub fn is_live(&self) -> bool {
        self.is_running && self.guest.is_vm()
    }

    pub fn restarts(&self) -> bool {
        self.is_running && !self.guest.is_vm()
    }

    /// How it moves, in a few words.
    pub fn mode(&self) -> &'static str {
        match (
            self.is_running,
            self.guest.is_vm(),
            self.local_bytes.is_empty(),
        ) {
            (true, true, true) => "online",
            (true, true, false) => "online, with its local disks",
            (true, false, _) => "with a restart",
            (false, _, true) => "offline",
            (false, _, false) => "offline, with its local disks",
        }
    }

    pub fn step(&self, label: String, target: &str, storage: Option<&StorageId>) -> Step {
        let write = self
            .guest
            .endpoint()
            .at("migrate")
            .param("target", target)
            .flag_if("online", self.is_live())
            .flag_if(
                "with-local-disks",
                self.is_live() && !self.local_bytes.is_empty(),
            )
            .flag_if("restart", self.restarts())
            .maybe(
                if self.guest.is_vm() {
                    "targetstorage"
                } else {
                    "target-storage"
                },
                storage,
            )
            .post();
        Step::new(label, write).until(&self.guest, Goal::OnNode(target.to_owned()))
    }
}

async fn precondition(api: &Api, guest: &Guest) -> Result<Precondition, ApiError> {
    match api.get(guest.endpoint().at("migrate")).await {
        Ok(check) if guest.is_vm() => Ok(check),
        // Proxmox VE 8 has no check for containers.
        Err(error) if guest.is_vm() || error.status() != Some(501) => Err(error),
        check => Ok(Precondition {
            running: api.guest_status(guest).await?.is_running(),
            ..check.unwrap_or_default()
        }),
    }
}

/// Why a drive that is not shared cannot be copied either.
fn fixed_drive(guest: &Guest, disk: Disk) -> Option<String> {
    let (key, volume) = (disk.key, disk.volume());
    match disk.storage() {
        None if disk.is_optical() => Some(format!("{key} is the node's own CD-ROM drive")),
        None if guest.is_vm() => Some(format!("{key} is the passed-through disk {volume}")),
        None => Some(format!(
            "{key} is a bind mount of {volume} that is not marked shared"
        )),
        Some(_) if disk.is_optical() => Some(format!(
            "{key} holds the local ISO {volume} (to eject it, set {key} to none,media=cdrom)"
        )),
        Some(_) if disk.is_linked_clone() => Some(format!(
            "{key} is a linked clone on local storage (proxmox_move_disk makes it whole)"
        )),
        Some(_) => None,
    }
}

/// Why the snapshots of a guest with these `local` drives cannot come along.
fn fixed_snapshots(
    cluster: &Cluster,
    guest: &Guest,
    is_running: bool,
    local: &[Disk],
) -> Option<String> {
    let storages: Vec<_> = local
        .iter()
        .filter(|disk| disk.is_data_volume())
        .filter_map(|disk| disk.storage())
        .collect();
    if let Some(storage) = storages.iter().find(|storage| cluster.is_lvm(storage)) {
        return Some(format!(
            "snapshots on LVM storage {storage} cannot move, even offline (delete them first)"
        ));
    }
    let lacks_replica = cluster
        .replicas(guest)
        .is_some_and(|nodes| nodes.is_empty());
    (guest.is_vm() && is_running && !storages.is_empty() && lacks_replica).then(|| {
        "local disks with snapshots cannot move live (shut it down first, or delete the snapshots)"
            .to_owned()
    })
}

/// The keys of devices that cannot come along.
fn devices<'a>(config: &'a GuestConfig, check: &'a Precondition) -> BTreeSet<&'a String> {
    let configured = config.0.iter().filter(|(key, value)| {
        let has = |parts: &[&str]| value.split([',', '=']).any(|part| parts.contains(&part));
        match key.trim_end_matches(|c: char| c.is_ascii_digit()) {
            "hostpci" | "usb" => !has(&["mapping", "spice"]),
            // Proxmox would move the container, and then fail to start it. Every node has these two.
            "dev" => check.running && !has(&["/dev/net/tun", "/dev/fuse"]),
            _ => false,
        }
    });
    let mapped = check.mapped.iter().chain(check.mappings.keys());
    let pinned = mapped.filter(|key| {
        check.running
            && !check
                .mappings
                .get(*key)
                .is_some_and(|mapping| mapping.live_migration)
    });
    configured
        .map(|(key, _)| key)
        .chain(&check.local_resources)
        .chain(pinned)
        .collect()
}

fn objection(reason: &str) -> String {
    match reason {
        "unavailable-resources" => "lacks a mapped device".to_owned(),
        "blocking-ha-resources" => "is ruled out by an HA affinity rule".to_owned(),
        _ => format!("is ruled out by Proxmox ({})", inline(reason)),
    }
}
