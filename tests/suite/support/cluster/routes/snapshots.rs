//! Snapshots of a guest.

use serde_json::json;

use super::super::state::{Guest, now, storage_of};
use super::super::wire::{Answer, Fault, die, list, with};
use super::super::{Request, State};
use super::guests::set_running;

pub fn route(state: &mut State, request: &Request, guest: &Guest, path: &[&str]) -> Answer {
    match (request.method.as_str(), path) {
        ("GET", []) => index(guest),
        ("POST", []) => create(state, request, guest),
        ("POST", [name, "rollback"]) => roll_back(state, request, guest, name),
        ("DELETE", [name]) => {
            request.only("force")?;
            let (vmid, position) = (guest.vmid, position(guest, name));
            state.spawn(
                &guest.node,
                &guest.task_type("delsnapshot"),
                vmid,
                move |state| {
                    state.guest(vmid).snapshots.remove(position?);
                    Ok(())
                },
            )
        }
        _ => request.not_implemented(),
    }
}

/// Unordered, and always with the pseudo-entry `current`.
fn index(guest: &Guest) -> Answer {
    let mut parent = None;
    let mut rows = Vec::new();
    for snapshot in &guest.snapshots {
        rows.push(with(
            json!({"name": snapshot.name, "description": snapshot.description, "snaptime": snapshot.time}),
            json!({"parent": parent, "vmstate": guest.is_vm().then_some(u8::from(snapshot.with_ram)), "snapstate": snapshot.state}),
        ));
        parent = Some(&snapshot.name);
    }
    let current = json!({"name": "current", "description": "You are here!", "running": u8::from(guest.running), "digest": guest.digest()});
    rows.push(with(current, json!({"parent": parent})));
    let middle = rows.len() / 2;
    rows.rotate_left(middle);
    list(rows)
}

fn position(guest: &Guest, name: &str) -> Result<usize, String> {
    guest.check_unlocked()?;
    guest
        .snapshots
        .iter()
        .position(|snapshot| snapshot.name == name)
        .ok_or_else(|| format!("snapshot '{name}' does not exist"))
}

fn create(state: &mut State, request: &Request, guest: &Guest) -> Answer {
    request.only(if guest.is_vm() {
        "snapname description vmstate"
    } else {
        "snapname description"
    })?;
    let name = request.required("snapname")?.to_owned();
    if name.len() < 2 {
        return Err(Fault::parameter(
            "snapname",
            format!("invalid format - invalid configuration ID '{name}'"),
        ));
    }
    if ["current", if guest.is_vm() { "pending" } else { "vzdump" }].contains(&name.as_str()) {
        return die(format!(
            "unable to use snapshot name '{name}' (reserved name)"
        ));
    }
    let description = request.param("description").unwrap_or_default().to_owned();
    let (vmid, with_ram) = (guest.vmid, request.flag("vmstate")? && guest.running);
    state.spawn(
        &guest.node,
        &guest.task_type("snapshot"),
        vmid,
        move |state| {
            let guest = state.guest(vmid);
            guest.check_unlocked()?;
            if position(guest, &name).is_ok() {
                return Err(format!("snapshot name '{name}' already used"));
            }
            guest.add_snapshot(&name, &description, now()).with_ram = with_ram;
            Ok(())
        },
    )
}

fn roll_back(state: &mut State, request: &Request, guest: &Guest, name: &str) -> Answer {
    request.only("start")?;
    let is_zfs = |volid| {
        state
            .storages
            .get(storage_of(volid))
            .is_some_and(|storage| storage.kind() == "zfspool")
    };
    let zfs_volume = guest.disks().find(|(_, volid, _)| is_zfs(volid));
    let snapshot = position(guest, name).and_then(|position| match zfs_volume {
        Some((_, volid, _)) if position + 1 < guest.snapshots.len() => Err(format!(
            "can't rollback, '{name}' is not most recent snapshot on '{volid}'"
        )),
        _ => Ok(guest.snapshots[position].clone()),
    });
    let (vmid, start) = (guest.vmid, request.flag("start")?);
    state.spawn(
        &guest.node,
        &guest.task_type("rollback"),
        vmid,
        move |state| {
            let (snapshot, guest) = (snapshot?, state.guest(vmid));
            set_running(guest, start || snapshot.with_ram);
            guest.config = snapshot.config;
            Ok(())
        },
    )
}
