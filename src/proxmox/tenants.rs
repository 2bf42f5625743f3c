//! Who has data on a pool or volume group. Proxmox destroys one without looking.

use std::collections::BTreeSet;

use futures_util::future::try_join_all;

use super::{Api, Guest, StorageConfig, Volume, find_guest, storage_on};
use crate::error::{Error, Result};
use crate::render::{listed, when};

pub struct Tenants {
    /// The storages that are built on it.
    pub storages: Vec<String>,
    pub volumes: Vec<Volume>,
    /// The guests whose config has a disk there. Replicas and leftovers have no user.
    pub users: Vec<String>,
}

impl Tenants {
    /// What becomes of the storage definitions and the disks, given the `cleanup-*` parameters.
    pub fn clean_up(&self, config: bool, disks: bool) -> [String; 2] {
        let fate = if config {
            "Storage definitions that Proxmox may remove with it"
        } else {
            "Storage definitions left without backing"
        };
        [
            when(
                !self.storages.is_empty(),
                format!("{fate}: {}.", listed(&self.storages)),
            ),
            when(disks, "Its disks are wiped."),
        ]
    }

    pub fn vmids(&self) -> BTreeSet<u32> {
        self.volumes
            .iter()
            .map(|volume| volume.vmid)
            .filter(|vmid| *vmid > 0)
            .collect()
    }
}

impl Api {
    /// Everything on the storages of `node` that `is_built_on_it` picks. It is refused if any of it could be hidden.
    pub async fn tenants(
        &self,
        node: &str,
        is_built_on_it: impl Fn(&StorageConfig) -> bool,
    ) -> Result<Tenants> {
        self.find_tenants(node, is_built_on_it)
            .await
            .map_err(|error| Error::unchecked("which guests have data on it", error))
    }

    async fn find_tenants(
        &self,
        node: &str,
        is_built_on_it: impl Fn(&StorageConfig) -> bool,
    ) -> Result<Tenants> {
        let (mut storages, guests, granted) = tokio::try_join!(
            self.storage_configs(),
            self.guests(),
            self.permissions(Some("/storage"))
        )?;
        if !granted.has_anywhere("Datastore.Allocate") || !granted.has_anywhere("Datastore.Audit") {
            return Err(Error::failed(
                "Seeing every volume takes Datastore.Audit and Datastore.Allocate on /storage.",
            ));
        }
        storages.retain(|storage| storage.is_on(node) && is_built_on_it(storage));
        let contents = storages.iter().map(|storage| async {
            if !self.sees_all_volumes(&storage.id).await? {
                return Err(Error::failed(format!(
                    "Seeing every volume takes Datastore.Allocate on /storage/{}.",
                    storage.id
                )));
            }
            Ok(self
                .get::<Vec<Volume>>(storage_on(node, &storage.id).at("content"))
                .await?)
        });
        let mut volumes = try_join_all(contents).await?.concat();
        volumes.sort_by(|a, b| a.volid.cmp(&b.volid));

        let is_shared = storages.iter().any(|storage| storage.is_shared());
        let mut tenants = Tenants {
            storages: storages.iter().map(|storage| storage.id.clone()).collect(),
            volumes,
            users: Vec::new(),
        };
        let users = tenants.vmids().into_iter().map(|vmid| {
            let guest = find_guest(&guests, vmid);
            let storages = &tenants.storages;
            async move {
                match guest {
                    Some(guest) if guest.node == node || is_shared => Ok(self
                        .has_disk_on(guest, storages)
                        .await?
                        .then(|| guest.label())),
                    Some(_) => Ok(None),
                    None => {
                        Result::<_>::Ok(self.is_taken(vmid).await?.then(|| format!("guest {vmid}")))
                    }
                }
            }
        });
        tenants.users = try_join_all(users).await?.into_iter().flatten().collect();
        Ok(tenants)
    }

    async fn has_disk_on(&self, guest: &Guest, storages: &[String]) -> Result<bool> {
        let config = self.guest_config(guest).await?;
        Ok(config
            .disks()
            .any(|disk| storages.iter().any(|id| disk.storage() == Some(id))))
    }
}
