//! ZFS: pools through the API, datasets and snapshots over SSH.

mod pools;

use crate::tool::Tool;

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::read("list_zfs", "List a node's ZFS pools with health and capacity.", pools::list).needs(&["Sys.Audit"]).json().paged(),
        Tool::read("get_zfs_pool", "One ZFS pool in detail: what is wrong and what to do, last scrub, devices and their errors.", pools::get).needs(&["Sys.Audit"]).json(),
        Tool::change("zfs_pool_manage", "Create a ZFS pool on blank disks, or destroy one with all its data (a data loss).", pools::plan)
            .needs(&["Sys.Audit", "Sys.Modify", "VM.Audit", "Datastore.Audit", "Datastore.Allocate"])
            .may_lose_data()
            .waits(),
    ]
}
