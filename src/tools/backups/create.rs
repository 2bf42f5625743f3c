//! Backing up one guest.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::error::{Error, Result};
use crate::plan::Plan;
use crate::proxmox::{Api, NodeName, StorageId, Vmid, Volume, endpoint, storage_on};
use crate::render::when;
use crate::tool::Context;

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    vmid: Vmid,
    node: Option<NodeName>,
    #[schemars(extend("default" = "local"))]
    storage: StorageId,
    #[schemars(extend("default" = "snapshot", "enum" = ["snapshot", "suspend", "stop"]))]
    mode: String,
    #[schemars(extend("default" = "zstd", "enum" = ["none", "lzo", "gzip", "zstd"]))]
    compress: String,
    /// Then apply the storage's retention
    prune: bool,
}

pub async fn plan(
    cx: Context,
    Input {
        vmid,
        node,
        storage,
        mode,
        compress,
        prune,
    }: Input,
) -> Result<Plan> {
    let guest = cx.api.guest_to_change(vmid, node.as_ref()).await?;
    check_storage(&cx.api, &guest.node, &storage).await?;
    let request = endpoint!("/nodes/{}/vzdump", guest.node)
        .param("vmid", vmid)
        .param("storage", &storage)
        .param("mode", &mode)
        .param("compress", if compress == "none" { "0" } else { &compress })
        // Left out, it would be 1.
        .flag("remove", prune);
    let interrupts = mode != "snapshot" && guest.status != "stopped";
    let plan = Plan::single(format!("Back up {guest} to {storage}"), request.post())
        .touching((prune || interrupts).then_some(guest.vmid))
        .effect(when(
            interrupts,
            format!("In {mode} mode the guest is interrupted for the backup, and then runs again."),
        ));
    if !prune {
        return Ok(plan.effect("Older backups stay."));
    }
    let preview = storage_on(&guest.node, &storage)
        .at("prunebackups")
        .param("vmid", vmid)
        .param("type", guest.kind().as_str());
    let plan = plan.loses(format!("The guest's older backups on {storage} are then pruned by the retention. The new one counts, so one that is kept today can go too."));
    let mut backups: Vec<Volume> = match cx.api.get(preview).await {
        Err(error) if error.says("no prune-backups options") => {
            return Ok(plan.effect("The storage has no retention of its own, so one in the node's /etc/vzdump.conf decides. Without it, all stay."));
        }
        preview => {
            preview.map_err(|error| Error::unchecked("which backups would be pruned", error))?
        }
    };
    backups.sort_by_key(|backup| backup.ctime);
    let fate = |backup: &Volume| match backup.mark.as_str() {
        "remove" => format!("{} is lost", backup.volid),
        "keep" => format!("{} may be lost", backup.volid),
        _ => String::new(),
    };
    Ok(plan.effects(backups.iter().map(fate)))
}

/// Only an early word: Proxmox checks this too, so a list that cannot be read is passed over.
async fn check_storage(api: &Api, node: &str, id: &str) -> Result<()> {
    let storages = api.storage_configs().await.unwrap_or_default();
    let fitting = storages
        .iter()
        .filter(|storage| !storage.disable && storage.holds("backup") && storage.is_on(node))
        .map(|storage| storage.id.as_str());
    if storages.is_empty() || fitting.clone().any(|known| known == id) {
        return Ok(());
    }
    Err(Error::absent(
        format!("A backup storage {id} on {node}"),
        fitting,
    ))
}
