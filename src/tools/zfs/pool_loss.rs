//! Destroying a pool, and finding out what goes with it.

use crate::error::{Error, Result};
use crate::plan::Plan;
use crate::proxmox::{Api, StorageConfig, disks_of};
use crate::render::{bytes, inline, listed};

/// The pool that the installer puts the system on.
const SYSTEM_POOL: &str = "rpool";

/// Whether something lies on a pool. The API does not show mount points, so names must tell.
#[derive(PartialEq, Eq)]
enum OnPool {
    Yes,
    Perhaps,
    No,
}

pub async fn plan(
    api: &Api,
    node: &str,
    name: &str,
    cleanup_config: bool,
    cleanup_disks: bool,
) -> Result<Plan> {
    let (pools, storages) = tokio::try_join!(api.zpools(node), api.storage_configs())
        .map_err(|error| Error::unchecked("what the pool holds", error))?;
    let Some(pool) = pools.iter().find(|pool| pool.name == name) else {
        return Err(Error::absent(
            format!("ZFS pool {name} on {node}"),
            pools.iter().map(|pool| &pool.name),
        ));
    };
    let tenants = api
        .tenants(node, |storage| place_storage(storage, name) == OnPool::Yes)
        .await?;
    let paths = api.host_paths(node).await?;
    let placed = |verdict| {
        paths
            .iter()
            .filter(move |used| place(&used.path, name) == verdict)
    };
    let request = disks_of(node)
        .at("zfs")
        .named(name)
        .flag("cleanup-config", cleanup_config)
        .flag("cleanup-disks", cleanup_disks);
    let plan = Plan::single(
        format!("Destroy ZFS pool {name} on {node}"),
        request.delete(),
    )
    .blocked_if(
        name == SYSTEM_POOL,
        "The installer puts the node's own system on this pool.",
    )
    .loses("Every dataset, volume and snapshot in it is lost.")
    .effects(tenants.clean_up(cleanup_config, cleanup_disks))
    .evicting(&tenants)
    .blocked_by(placed(OnPool::Yes))
    .blocked(api.hidden_host_paths().await)
    .endangering(placed(OnPool::Perhaps))
    .note(format!("It holds {}.", bytes(pool.alloc)));

    let suspects = storages
        .iter()
        .filter(|storage| storage.is_on(node) && place_storage(storage, name) == OnPool::Perhaps)
        .map(|storage| format!("{} ({})", storage.id, storage.path));
    let suspects = inline(&listed(suspects));
    if suspects.is_empty() {
        return Ok(plan);
    }
    let doubt = format!(
        "the API does not show mount points, and by their paths these storages may lie on it: \
         {suspects}."
    );
    Ok(plan
        .effect(format!("More may be lost: {doubt}"))
        .maybe_touching_others(doubt))
}

fn place_storage(storage: &StorageConfig, pool: &str) -> OnPool {
    match storage.kind.as_str() {
        "zfspool" if storage.pool.split('/').next() == Some(pool) => OnPool::Yes,
        "dir" => place(&storage.path, pool),
        _ => OnPool::No,
    }
}

fn place(path: &str, pool: &str) -> OnPool {
    let folders: Vec<_> = path.split('/').filter(|part| !part.is_empty()).collect();
    match folders.as_slice() {
        ["dev", "zvol", first, ..] | [first, ..] if *first == pool => OnPool::Yes,
        // Proxmox mounts shares, and the disks that it formats itself, below /mnt/pve.
        ["dev", ..] | ["mnt", "pve", ..] => OnPool::No,
        folders if folders.contains(&pool) => OnPool::Perhaps,
        _ => OnPool::No,
    }
}
