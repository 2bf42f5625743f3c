//! Proxmox serves a node with three workers, and a request that blocks one stalls the web interface too.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const PER_NODE: usize = 3;
const IN_ALL: usize = 8;

pub struct Throttle {
    all: Arc<Semaphore>,
    by_node: Mutex<HashMap<String, Arc<Semaphore>>>,
}

impl Default for Throttle {
    fn default() -> Self {
        Self {
            all: Arc::new(Semaphore::new(IN_ALL)),
            by_node: Mutex::default(),
        }
    }
}

impl Throttle {
    /// Waits for a turn, which lasts until it is dropped. Cluster-wide requests share one allowance.
    pub async fn turn(&self, node: Option<&str>) -> [Option<OwnedSemaphorePermit>; 2] {
        let of_node = {
            let mut by_node = self.by_node.lock().unwrap_or_else(PoisonError::into_inner);
            by_node.retain(|_, turns| Arc::strong_count(turns) > 1);
            let turns = by_node.entry(node.unwrap_or_default().to_owned());
            turns
                .or_insert_with(|| Arc::new(Semaphore::new(PER_NODE)))
                .clone()
        };
        // The node's turn comes first, so that a queue for one slow node holds up no other.
        [
            of_node.acquire_owned().await.ok(),
            self.all.clone().acquire_owned().await.ok(),
        ]
    }
}
