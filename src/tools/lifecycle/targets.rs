//! Which nodes can take a guest, and how much room they have left.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::join_all;
use serde::Deserialize;

use super::mobility::Mobility;
use super::{Replication, replications};
use crate::error::Result;
use crate::proxmox::{Api, Guest, NODE_PATIENCE, Node, Row, StorageConfig, StorageId, endpoint};
use crate::render::{listed, when};

/// One part in this many of a node's memory stays free, for the node itself.
const HEADROOM: u64 = 20;

/// A storage on one node, as the cluster last heard of it.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Space {
    node: String,
    storage: String,
    status: String,
    disk: u64,
    maxdisk: u64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Bridge {
    iface: String,
}

/// What is looked up once, however many guests move.
pub struct Cluster {
    pub nodes: Vec<Row<Node>>,
    /// What could not be looked up. Proxmox still checks each move itself.
    pub gaps: Vec<String>,
    pub storages: Vec<Row<StorageConfig>>,
    spaces: Vec<Space>,
    replications: Option<Vec<Replication>>,
    /// By node, the bridges and SDN networks that the token may see.
    bridges: BTreeMap<String, Vec<Bridge>>,
    /// By node, the memory promised to guests that have yet to move.
    booked: BTreeMap<String, u64>,
}

impl Cluster {
    pub async fn survey(api: &Api) -> Result<Self> {
        let (nodes, storages, spaces, replications) = tokio::join!(
            api.nodes(),
            api.storage_configs(),
            api.get::<Vec<Space>>(endpoint!("/cluster/resources").param("type", "storage")),
            replications(api),
        );
        let (nodes, storages) = (nodes?, storages.unwrap_or_default());
        let lacks_figures = nodes
            .iter()
            .any(|node| node.status == "online" && node.maxmem == 0);
        let gaps = [
            when(
                lacks_figures,
                "Free memory was not checked: that takes Sys.Audit on the nodes.",
            ),
            when(
                storages.is_empty() || spaces.is_err(),
                "The target's storages were not checked: that takes Datastore.Audit.",
            ),
            replications
                .as_ref()
                .err()
                .map(|error| format!("Replication was not checked. {error}"))
                .unwrap_or_default(),
        ];
        Ok(Self {
            nodes,
            gaps: gaps.into(),
            storages,
            spaces: spaces.unwrap_or_default(),
            replications: replications.ok(),
            bridges: BTreeMap::new(),
            booked: BTreeMap::new(),
        })
    }

    /// Proxmox does not check bridges: it moves a container, and then fails to start it.
    pub async fn survey_bridges(&mut self, api: &Api, is_involved: impl Fn(&str) -> bool) {
        let nodes = self.nodes.iter();
        let involved = nodes.filter(|node| node.may_answer() && is_involved(&node.name));
        let asks = involved.map(|node| async {
            let request = endpoint!("/nodes/{}/network", node.name).param("type", "any_bridge");
            let bridges = api.get::<Vec<Bridge>>(request.within(NODE_PATIENCE)).await;
            (node.name.clone(), bridges)
        });
        let mut unchecked: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (node, answer) in join_all(asks).await {
            let why = match answer {
                Ok(bridges) if bridges.is_empty() => {
                    "Listing them takes SDN.Audit or SDN.Use.".to_owned()
                }
                Ok(bridges) => {
                    self.bridges.insert(node, bridges);
                    continue;
                }
                Err(error) => error.to_string(),
            };
            unchecked.entry(why).or_default().push(node);
        }
        let gaps = unchecked
            .iter()
            .map(|(why, nodes)| format!("Bridges were not checked on {}. {why}", listed(nodes)));
        self.gaps.extend(gaps);
    }

    /// The guest's bridges that `node` lacks, each as words that follow its name.
    pub fn missing_bridges(&self, moving: &Mobility, node: &Node) -> Vec<String> {
        let has = |node: &str, name: &str| {
            let bridges = self.bridges.get(node)?;
            Some(bridges.iter().any(|bridge| bridge.iface == name))
        };
        // One that is hidden from the token is hidden on the guest's own node too.
        let is_missing = |name: &&String| {
            (has(&moving.guest.node, name), has(&node.name, name)) == (Some(true), Some(false))
        };
        let missing = moving.bridges.iter().filter(is_missing);
        missing.map(|name| format!("lacks bridge {name}")).collect()
    }

    pub fn is_local(&self, storage: &str) -> bool {
        self.storage(storage)
            .is_some_and(|config| !config.is_shared())
    }

    pub fn is_lvm(&self, storage: &str) -> bool {
        self.storage(storage)
            .is_some_and(|config| matches!(config.kind.as_str(), "lvm" | "lvmthin"))
    }

    /// The nodes that `guest` is replicated to, if that is known.
    pub fn replicas(&self, guest: &Guest) -> Option<Vec<&str>> {
        let jobs = self.replications.as_ref()?.iter();
        Some(
            jobs.filter(|job| job.guest == guest.vmid)
                .map(|job| job.target.as_str())
                .collect(),
        )
    }

    /// Why `node` cannot take the guest, each as words that follow its name.
    /// Local disks go to `storage` if one is given.
    pub fn objections(
        &self,
        moving: &Mobility,
        node: &Node,
        storage: Option<&StorageId>,
    ) -> Vec<String> {
        if !node.may_answer() {
            return vec!["is offline".to_owned()];
        }
        let is_unavailable = |id: &&str| {
            let is_inactive = |space: &Space| !matches!(space.status.as_str(), "available" | "");
            self.storage(id)
                .is_some_and(|config| config.disable || !config.is_on(&node.name))
                || self.space(&node.name, id).is_some_and(is_inactive)
        };
        let is_needed = |id: &&str| storage.is_none() || !moving.local_bytes.contains_key(*id);
        let reported = moving
            .missing_storages
            .get(&node.name)
            .into_iter()
            .flatten()
            .map(String::as_str);
        let missing: BTreeSet<_> = (moving
            .storages
            .iter()
            .map(String::as_str)
            .filter(is_unavailable))
        .chain(reported)
        .filter(is_needed)
        .chain(storage.map(|id| &**id).filter(is_unavailable))
        .collect();
        let replicas = self.replicas(&moving.guest).unwrap_or_default();
        let strays =
            moving.is_live() && !replicas.is_empty() && !replicas.contains(&node.name.as_str());
        let bridges = self.missing_bridges(moving, node).into_iter();
        (missing.iter().map(|id| format!("lacks storage {id}")))
            .chain(bridges.filter(|_| moving.is_running))
            .chain(
                moving
                    .objections
                    .get(&node.name)
                    .cloned()
                    .unwrap_or_default(),
            )
            .chain(strays.then(|| "is not a target of its replication".to_owned()))
            .collect()
    }

    /// What `node` has too little of. Disks count at their full size, though a thin one may need less.
    pub fn shortages(
        &self,
        moving: &Mobility,
        node: &Node,
        storage: Option<&StorageId>,
    ) -> Vec<String> {
        let lacks_memory = moving.is_running
            && node.maxmem > 0
            && self.free_memory(node)
                < i128::from(memory(&moving.guest)) + i128::from(node.maxmem / HEADROOM);
        let full = self
            .copies(moving, node, storage)
            .into_iter()
            .filter(|(id, bytes)| {
                self.space(&node.name, id).is_some_and(|space| {
                    space.maxdisk > 0 && space.maxdisk.saturating_sub(space.disk) < *bytes
                })
            });
        let memory = lacks_memory.then(|| "has too little free memory".to_owned());
        memory
            .into_iter()
            .chain(full.map(|(id, _)| format!("has too little room on storage {id}")))
            .collect()
    }

    /// Below zero where the node's figures are hidden, so that guests are still spread evenly.
    pub fn free_memory(&self, node: &Node) -> i128 {
        i128::from(node.maxmem)
            - i128::from(node.mem)
            - i128::from(self.booked.get(&node.name).copied().unwrap_or(0))
    }

    /// Counts the guest as being on `node` already.
    pub fn book(&mut self, moving: &Mobility, node: &Node) {
        let booked = self.booked.entry(node.name.clone()).or_default();
        *booked = booked.saturating_add(memory(&moving.guest));
        let copies = self.copies(moving, node, None);
        for space in self
            .spaces
            .iter_mut()
            .filter(|space| space.node == node.name)
        {
            space.disk = space
                .disk
                .saturating_add(copies.get(space.storage.as_str()).copied().unwrap_or(0));
        }
    }

    /// The bytes that each storage of `node` would receive. A replica is there already.
    fn copies<'a>(
        &self,
        moving: &'a Mobility,
        node: &Node,
        storage: Option<&'a StorageId>,
    ) -> BTreeMap<&'a str, u64> {
        let has_replica = self
            .replicas(&moving.guest)
            .is_some_and(|nodes| nodes.contains(&node.name.as_str()));
        let sizes = moving
            .local_bytes
            .iter()
            .map(|(id, bytes)| (id.as_str(), *bytes));
        match storage {
            Some(id) => [(
                &**id,
                sizes.fold(0, |sum: u64, (_, bytes)| sum.saturating_add(bytes)),
            )]
            .into(),
            None if has_replica => BTreeMap::new(),
            None => sizes.collect(),
        }
    }

    fn storage(&self, id: &str) -> Option<&Row<StorageConfig>> {
        self.storages.iter().find(|config| config.id == id)
    }

    fn space(&self, node: &str, storage: &str) -> Option<&Space> {
        self.spaces
            .iter()
            .find(|space| space.node == node && space.storage == storage)
    }
}

/// A VM comes to hold all of its memory, whereas a container's figure is only a limit.
fn memory(guest: &Guest) -> u64 {
    if guest.is_vm() {
        guest.maxmem
    } else {
        guest.mem
    }
}
