//! Making and pruning backups.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::super::state::{DAY, HOUR, now, property};
use super::super::wire::{Answer, Fault, die, list, ok};
use super::super::{Request, State};
use super::{jobs, storage};

/// Each rule keeps the newest backup of that many periods.
const RULES: [(&str, u64); 6] = [
    ("keep-last", 1),
    ("keep-hourly", HOUR),
    ("keep-daily", DAY),
    ("keep-weekly", 7 * DAY),
    ("keep-monthly", 30 * DAY),
    ("keep-yearly", 365 * DAY),
];

pub fn vzdump(state: &mut State, request: &Request, node: &str) -> Answer {
    if let Some(other) = request
        .param("compress")
        .filter(|text| !["0", "1", "gzip", "lzo", "zstd"].contains(text))
    {
        return Err(Fault::parameter(
            "compress",
            format!(
                "value '{other}' does not have a value in the enumeration '0, 1, gzip, lzo, zstd'"
            ),
        ));
    }
    let selection = Value::from_iter(request.params.iter().cloned());
    let here = state
        .guests
        .values()
        .filter(|guest| guest.node == node && jobs::covers(&selection, guest));
    let vmids: Vec<_> = here.map(|guest| guest.vmid).collect();
    if vmids.is_empty() {
        // Not a UPID: nothing runs.
        return ok("OK");
    }
    let id = request.param("storage").unwrap_or("local").to_owned();
    storage::for_content(state, node, &id, "backup")?;
    if request.param("prune-backups").is_some() {
        state.need(&format!("/storage/{id}"), "Datastore.Allocate")?;
    }
    let retention = retention_on(state, request, node, &id);
    let removes = request.param("remove") != Some("0");
    let limit: usize = RULES
        .iter()
        .filter_map(|(rule, _)| property(&retention, rule)?.parse::<usize>().ok())
        .sum();
    let task_id = if let [vmid] = vmids.as_slice() {
        vmid.to_string()
    } else {
        String::new()
    };
    let home = node.to_owned();
    state.spawn(node, "vzdump", task_id, move |state| {
        for vmid in vmids {
            state
                .need(&format!("/vms/{vmid}"), "VM.Backup")
                .map_err(|fault| fault.message)?;
            state.guest(vmid).check_unlocked()?;
            let held = marks(state, &home, &id, Some(vmid), "");
            let held = held.iter().filter(|row| row["mark"] != "protected");
            if !removes && (1..=held.count()).contains(&limit) {
                return Err(format!("There is a max backup limit of {limit}"));
            }
            state.add_backup(&id, vmid, now());
            if removes {
                remove(state, &marks(state, &home, &id, Some(vmid), &retention));
            }
        }
        Ok(())
    })
}

pub fn defaults(state: &State, request: &Request, node: &str) -> Answer {
    request.only("storage")?;
    let id = request.param("storage").unwrap_or("local");
    storage::for_content(state, node, id, "backup")?;
    ok(json!({"storage": id, "remove": 1, "prune-backups": retention_on(state, request, node, id)}))
}

pub fn extract_config(state: &State, request: &Request, node: &str) -> Answer {
    let backup = storage::volume(state, node, request.required("volume")?)?;
    let guest = backup.vmid.and_then(|vmid| state.guests.get(&vmid));
    ok(guest
        .iter()
        .flat_map(|guest| &guest.config)
        .map(|(key, value)| format!("{key}: {value}\n"))
        .collect::<String>())
}

fn retention(state: &State, request: &Request, id: &str) -> Option<String> {
    request
        .param("prune-backups")
        .map(str::to_owned)
        .or_else(|| state.storages[id].config.get("prune-backups").cloned())
}

/// A backup falls back on the node's retention; a prune call does not.
fn retention_on(state: &State, request: &Request, node: &str, id: &str) -> String {
    let of_node = state.nodes[node].retention.unwrap_or("keep-all=1");
    retention(state, request, id).unwrap_or_else(|| of_node.to_owned())
}

pub fn prune(state: &mut State, request: &Request, node: &str, id: &str) -> Answer {
    request.only("prune-backups vmid type")?;
    let Some(retention) = retention(state, request, id) else {
        return die(format!(
            "no prune-backups options configured for storage '{id}'"
        ));
    };
    let mut marks = marks(state, node, id, request.number("vmid")?, &retention);
    marks.retain(|row| request.param("type").is_none_or(|kind| row["type"] == kind));
    match request.method.as_str() {
        "GET" => list(marks),
        "DELETE" => {
            state.need(&format!("/storage/{id}"), "Datastore.AllocateSpace")?;
            state.spawn(node, "prunebackups", id, move |state| {
                remove(state, &marks);
                Ok(())
            })
        }
        _ => request.not_implemented(),
    }
}

fn remove(state: &mut State, marks: &[Value]) {
    state.volumes.retain(|volume| {
        !marks
            .iter()
            .any(|row| row["mark"] == "remove" && row["volid"] == volume.volid)
    });
}

fn marks(state: &State, node: &str, id: &str, vmid: Option<u32>, retention: &str) -> Vec<Value> {
    let rules: Vec<(usize, u64)> = RULES
        .iter()
        .filter_map(|(rule, period)| {
            Some((
                property(retention, rule)?
                    .parse()
                    .ok()
                    .filter(|count| *count > 0)?,
                *period,
            ))
        })
        .collect();
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for backup in state
        .volumes
        .iter()
        .filter(|volume| volume.content == "backup" && volume.is_on(node, id))
    {
        groups.entry(backup.vmid).or_default().push(backup);
    }
    groups.retain(|owner, _| vmid.is_none() || *owner == vmid);
    let mut rows = Vec::new();
    for mut backups in groups.into_values() {
        backups.sort_by_key(|backup| std::cmp::Reverse(backup.ctime));
        let mut kept = BTreeSet::new();
        for (count, period) in &rules {
            let mut covered: BTreeSet<_> = kept.iter().map(|time| time / period).collect();
            let times = backups
                .iter()
                .filter(|backup| !backup.protected)
                .map(|backup| backup.ctime);
            kept.extend(
                times
                    .filter(|time| covered.insert(time / period))
                    .take(*count),
            );
        }
        rows.extend(backups.iter().map(|backup| {
            let mark = if backup.protected { "protected" } else if rules.is_empty() || kept.contains(&backup.ctime) { "keep" } else { "remove" };
            json!({"volid": backup.volid, "vmid": backup.vmid, "type": backup.guest_kind(), "ctime": backup.ctime, "mark": mark})
        }));
    }
    rows
}
