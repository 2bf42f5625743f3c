//! Proxmox serves a node with three workers, and a request that blocks one stalls the web interface too.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const PER_NODE: usize = 3;
const IN_ALL: usize = 8;

/// Lasts until it is dropped.
pub type Turn = Option<OwnedSemaphorePermit>;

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
    /// Waits for a turn on `node`. Cluster-wide requests share one allowance.
    ///
    /// It comes before [`Throttle::in_all`], so that a queue for one slow node holds up no other.
    pub async fn on_node(&self, node: Option<&str>) -> Turn {
        let turns = {
            let mut by_node = self.by_node.lock().unwrap_or_else(PoisonError::into_inner);
            by_node.retain(|_, turns| Arc::strong_count(turns) > 1);
            let turns = by_node.entry(node.unwrap_or_default().to_owned());
            turns
                .or_insert_with(|| Arc::new(Semaphore::new(PER_NODE)))
                .clone()
        };
        turns.acquire_owned().await.ok()
    }

    pub async fn in_all(&self) -> Turn {
        self.all.clone().acquire_owned().await.ok()
    }
}
