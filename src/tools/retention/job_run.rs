//! Running a backup job now. The API has no call for that, so each node is asked to back up its share.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde_json::Value;

use crate::error::{Error, Result};
use crate::plan::{Plan, Step};
use crate::proxmox::{Api, BackupJob, Endpoint, Guest, KEEP_ALL, Row, endpoint, vmids_in};
use crate::render::{Raw, count, inline, listed, when};

/// The settings of a job that a single run takes too. Those that prune are not among them.
const CARRIED_OVER: &[&str] = &[
    "storage",
    "mode",
    "compress",
    "notes-template",
    "protected",
    "exclude-path",
    "stdexcludes",
    "pbs-change-detection-mode",
    "fleecing",
    "performance",
    "bwlimit",
    "ionice",
    "pigz",
    "zstd",
    "lockwait",
    "stopwait",
    "mailto",
    "mailnotification",
    "notification-mode",
];

pub async fn plan(api: &Api, job: &Row<BackupJob>, guests: &[Guest]) -> Result<Plan> {
    let (nodes, may_lift_limit, blind_spot) = tokio::join!(
        api.nodes(),
        api.sees_all_volumes(&job.storage),
        blind_spot(api, job)
    );
    let nodes = nodes?;
    let mut shares: BTreeMap<&str, Vec<u32>> = BTreeMap::new();
    for guest in job.selected(guests) {
        shares.entry(&guest.node).or_default().push(guest.vmid);
    }
    if shares.is_empty() {
        let why = blind_spot
            .map(|why| format!(" Perhaps because {why}"))
            .unwrap_or_default();
        return Err(Error::failed(format!(
            "Backup job {} selects no guest, so there is nothing to run.{why}",
            job.id
        )));
    }
    let (up, down): (Vec<_>, Vec<_>) = shares.into_iter().partition(|(name, _)| {
        nodes
            .iter()
            .any(|node| node.name == *name && node.may_answer())
    });
    let missing = unseen(job, guests);

    let settings = job.raw();
    // With remove=0 alone, a backup fails once the storage holds as many as its retention keeps.
    let keep_all = may_lift_limit.unwrap_or(false).then_some(KEEP_ALL);
    let steps = up.iter().map(|(node, vmids)| {
        let request =
            endpoint!("/nodes/{}/vzdump", node).param("vmid", vmid_list(vmids.iter().copied()));
        let request = carry_over(&settings, request)
            .flag("remove", false)
            .maybe("prune-backups", keep_all);
        Step::new(
            format!("Back up {} on {node}", count(vmids.len(), "guest")),
            request.post(),
        )
    });
    let interrupted = job
        .selected(guests)
        .into_iter()
        .filter(|guest| interrupts(job) && guest.status != "stopped");
    let root_only = listed(
        ["script", "tmpdir", "dumpdir"]
            .into_iter()
            .filter(|name| settings.get(name).is_some()),
    );
    Ok(Plan::new(format!("Run backup job {} now", job.id))
        .steps(steps)
        .overlapping()
        .touching(interrupted.map(|guest| guest.vmid))
        .effect("Prunes nothing: the retention applies at the next scheduled run.")
        .effect(when(
            job.mode == "stop",
            "Shuts each running guest down for its backup.",
        ))
        .effect(when(
            job.mode == "suspend",
            "Suspends each running guest during its backup.",
        ))
        .note(when(
            !job.is_enabled(),
            "The job is disabled, and stays so.",
        ))
        .blocked_if(
            !root_only.is_empty(),
            format!(
                "The job sets {root_only}, which no token may. Run it from the web interface as \
                 root."
            ),
        )
        .blocked_if(
            up.is_empty(),
            "Every node with guests of this job is offline.",
        )
        // The other nodes' backups do start, and an error would invite a second run.
        .effects(down.iter().map(|(node, vmids)| {
            format!(
                "NOT backed up: {} on {node}, which is offline: {}.",
                count(vmids.len(), "guest"),
                vmid_list(vmids.iter().copied())
            )
        }))
        .effects((!missing.is_empty()).then(|| {
            format!(
                "NOT backed up: in the job, but not found: {}.",
                vmid_list(missing)
            )
        }))
        .effects(
            blind_spot
                .map(|why| format!("NOT backed up: any guest that the token cannot see, as {why}")),
        ))
}

/// The VMIDs that `job` names, and that are not among `guests`.
pub fn unseen(job: &BackupJob, guests: &[Guest]) -> HashSet<u32> {
    let mut vmids = vmids_in(&job.vmid);
    for guest in guests {
        vmids.remove(&guest.vmid);
    }
    vmids
}

/// Whether `job` takes running guests out of service for their backup.
pub fn interrupts(job: &BackupJob) -> bool {
    matches!(job.mode.as_str(), "stop" | "suspend")
}

/// Why the guests that `job` selects cannot all be listed, if so.
pub async fn blind_spot(api: &Api, job: &BackupJob) -> Option<String> {
    let (path, privileges) = match (job.all, job.pool.as_str()) {
        (true, _) => ("/vms".to_owned(), &["VM.Audit"][..]),
        (false, "") => return None,
        (false, pool) => (format!("/pool/{pool}"), &["VM.Audit", "Pool.Audit"][..]),
    };
    match api.permissions(Some(&path)).await {
        Ok(granted) => {
            let lacking = privileges
                .iter()
                .find(|privilege| !granted.has_anywhere(privilege))?;
            Some(format!(
                "listing the job's guests takes {lacking} on {}.",
                inline(&path)
            ))
        }
        Err(error) => Some(error.to_string()),
    }
}

/// `100,101`, in order and each once.
pub fn vmid_list(vmids: impl IntoIterator<Item = u32>) -> String {
    let vmids: Vec<_> = BTreeSet::from_iter(vmids)
        .iter()
        .map(u32::to_string)
        .collect();
    vmids.join(",")
}

/// A job is read back with objects where a request takes property strings.
fn carry_over(settings: &Value, request: Endpoint) -> Endpoint {
    let plain = |value: &Value| match value {
        Value::String(text) => text.clone(),
        Value::Bool(flag) => u8::from(*flag).to_string(),
        other => other.to_string(),
    };
    CARRIED_OVER
        .iter()
        .fold(request, |request, name| match settings.get(name) {
            None | Some(Value::Null) => request,
            Some(Value::Array(items)) => items
                .iter()
                .fold(request, |request, item| request.param(*name, plain(item))),
            Some(Value::Object(properties)) => {
                let properties: BTreeSet<_> = properties
                    .iter()
                    .map(|(key, value)| format!("{key}={}", plain(value)))
                    .collect();
                request.param(*name, Vec::from_iter(properties).join(","))
            }
            Some(value) => request.param(*name, plain(value)),
        })
}
