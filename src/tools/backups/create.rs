//! Backing up one guest.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::error::Result;
use crate::plan::Plan;
use crate::proxmox::{NodeName, StorageId, Vmid, Volume, endpoint, storage_on};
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
    Ok(match cx.api.get::<Vec<Volume>>(preview).await {
        Ok(mut backups) => {
            backups.sort_by_key(|backup| backup.ctime);
            let fate = |backup: &Volume| match backup.mark.as_str() {
                "remove" => format!("{} is lost", backup.volid),
                "keep" => format!("{} may be lost", backup.volid),
                _ => String::new(),
            };
            plan.effects(backups.iter().map(fate))
        }
        Err(error) => plan.note(format!("Which ones could not be previewed. {error}")),
    })
}
