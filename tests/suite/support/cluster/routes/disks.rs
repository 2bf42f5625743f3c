//! Disks, LVM and ZFS pools. As in Proxmox, destroying does not look for guests' disks.

use serde_json::json;

use super::super::hardware::{Disk, Hardware, Pool, VolumeGroup};
use super::super::state::{Storage, config};
use super::super::wire::{Answer, Fault, die, list, ok};
use super::super::{Request, State};
use super::storage;

pub fn route(state: &mut State, request: &Request, node: &str, path: &[&str]) -> Answer {
    let method = request.method.as_str();
    if (method, path) == ("PUT", &["wipedisk"]) {
        return Err(Fault::new(
            403,
            "Permission check failed (user != root@pam)",
        ));
    }
    state.need(
        "/",
        if method == "GET" {
            "Sys.Audit"
        } else {
            "Sys.Modify"
        },
    )?;
    let hardware = &state.nodes[node].hardware;
    match (method, path) {
        ("GET", ["list"]) => {
            request.only("include-partitions skipsmart type")?;
            let (partitions, smart) = (
                request.flag("include-partitions")?,
                !request.flag("skipsmart")?,
            );
            let disks = hardware
                .disks
                .iter()
                .filter(|disk| request.param("type") != Some("unused") || !disk.is_used());
            list(disks.flat_map(|disk| disk.rows(partitions, smart)))
        }
        ("GET", ["smart"]) => {
            let path = request.required("disk")?;
            if path.contains(['-', '_']) {
                return Err(Fault::parameter(
                    "disk",
                    "value does not match the regex pattern",
                ));
            }
            let disk = disk(hardware, path)?;
            ok(if request.flag("healthonly")? {
                json!({"health": disk.health})
            } else {
                disk.smart()
            })
        }
        ("GET", ["lvm"]) => ok(
            json!({"leaf": 0, "children": hardware.volume_groups.iter().map(VolumeGroup::row).collect::<Vec<_>>()}),
        ),
        ("GET", ["lvmthin"]) => list(
            hardware
                .volume_groups
                .iter()
                .filter_map(VolumeGroup::thin_row),
        ),
        ("GET", ["zfs"]) => list(hardware.pools.iter().map(Pool::row)),
        ("GET", ["zfs", name]) => match hardware.pools.iter().find(|pool| pool.name == *name) {
            Some(pool) => ok(pool.detail()),
            None => die(format!(
                "command '/sbin/zpool status -P {name}' failed: exit code 1"
            )),
        },
        ("POST", ["initgpt"]) => {
            request.only("disk uuid")?;
            let path = request.required("disk")?;
            check_unused(hardware, path)?;
            state.spawn(node, "diskinit", path.trim_start_matches("/dev/"), |_| {
                Ok(())
            })
        }
        ("POST", [kind @ ("lvm" | "lvmthin" | "zfs")]) => create(state, request, node, kind),
        ("DELETE", [kind @ ("lvm" | "lvmthin" | "zfs"), name]) => {
            destroy(state, request, node, kind, name)
        }
        _ => request.not_implemented(),
    }
}

fn disk<'a>(hardware: &'a Hardware, path: &str) -> Result<&'a Disk, Fault> {
    hardware
        .disks
        .iter()
        .find(|disk| disk.path == path)
        .map_or_else(|| die(format!("{path} is not a valid block device")), Ok)
}

fn check_unused(hardware: &Hardware, path: &str) -> Result<(), Fault> {
    if disk(hardware, path)?.is_used() {
        die(format!("device '{path}' is already in use"))
    } else {
        Ok(())
    }
}

fn create(state: &mut State, request: &Request, node: &str, kind: &str) -> Answer {
    let (name, is_zfs) = (request.required("name")?.to_owned(), kind == "zfs");
    request.only(if is_zfs {
        "name devices raidlevel ashift compression add_storage draid-config"
    } else {
        "name device add_storage"
    })?;
    let devices: Vec<_> = request
        .required(if is_zfs { "devices" } else { "device" })?
        .split(',')
        .map(str::to_owned)
        .collect();
    if is_zfs && request.required("raidlevel")? == "single" && devices.len() > 1 {
        return die("please give only one disk for single disk mode");
    }
    for device in &devices {
        check_unused(&state.nodes[node].hardware, device)?;
    }
    if request.flag("add_storage")? {
        state.need("/storage", "Datastore.Allocate")?;
        let mut definition = match kind {
            "zfs" => config(&[("type", "zfspool"), ("pool", &name)]),
            "lvm" => config(&[("type", kind), ("vgname", &name)]),
            _ => config(&[("type", kind), ("vgname", &name), ("thinpool", &name)]),
        };
        definition.extend(config(&[("content", "images,rootdir"), ("nodes", node)]));
        storage::define(state, &name, definition)?;
    }
    let (home, thin_pool) = (node.to_owned(), (kind == "lvmthin").then(|| name.clone()));
    state.spawn(node, &format!("{kind}create"), name.clone(), move |state| {
        let hardware = &mut state.node(&home).hardware;
        for disk in hardware
            .disks
            .iter_mut()
            .filter(|disk| devices.contains(&disk.path))
        {
            disk.used = Some(if is_zfs { "ZFS" } else { "LVM" });
        }
        if is_zfs {
            hardware.pools.push(Pool {
                name,
                health: "ONLINE",
                devices,
            });
        } else {
            hardware.volume_groups.push(VolumeGroup {
                name,
                device: devices.concat(),
                thin_pool,
            });
        }
        Ok(())
    })
}

fn destroy(state: &mut State, request: &Request, node: &str, kind: &str, name: &str) -> Answer {
    request.only(if kind == "lvmthin" {
        "cleanup-config cleanup-disks volume-group"
    } else {
        "cleanup-config cleanup-disks"
    })?;
    let group = if kind == "lvmthin" {
        request.required("volume-group")?
    } else {
        name
    };
    let mut hardware = state.nodes[node].hardware.clone();
    let found = match kind {
        "zfs" => hardware
            .pools
            .extract_if(.., |pool| pool.name == name)
            .count(),
        "lvm" => hardware
            .volume_groups
            .extract_if(.., |vg| vg.name == name)
            .count(),
        _ => hardware
            .volume_groups
            .iter_mut()
            .filter(|vg| vg.name == group)
            .filter_map(|vg| vg.thin_pool.take_if(|pool| pool == name))
            .count(),
    };
    let (home, name, forget) = (
        node.to_owned(),
        name.to_owned(),
        request.flag("cleanup-config")?,
    );
    state.spawn(node, &format!("{kind}remove"), name.clone(), move |state| {
        if found == 0 {
            return Err(format!("'{name}' not found"));
        }
        state.node(&home).hardware = hardware;
        let backs = |key: &&str, storage: &Storage| storage.config.get(*key) == Some(&name);
        state.storages.retain(|_, storage| {
            !(forget
                && ["pool", "vgname", "thinpool"]
                    .iter()
                    .any(|key| backs(key, storage)))
        });
        Ok(())
    })
}
