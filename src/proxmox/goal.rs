//! Following a guest until it gets where a request sent it.

use super::{Api, Guest, Vmid, Waiter};
use crate::error::{Error, Result};

/// What the HA manager was asked to do with a guest.
#[derive(Debug, Clone)]
pub enum Goal {
    Running,
    Stopped,
    OnNode(String),
}

impl Api {
    /// Whether `guest` reached `goal` before `waiter` had enough. The HA manager giving up is an error.
    pub async fn await_goal(&self, guest: &Guest, goal: &Goal, waiter: &Waiter) -> Result<bool> {
        let poll = waiter.poll();
        loop {
            // The HA manager may move the guest to carry out the request.
            let now = self.guest(Vmid(guest.vmid)).await?;
            if now.hastate == "error" {
                return Err(Error::failed(format!(
                    "The HA manager gave up on {now}: its state is `error`. proxmox_list_tasks shows its attempts."
                )));
            }
            let is_there = match goal {
                Goal::Running => self
                    .guest_status(&now)
                    .await
                    .is_ok_and(|status| status.is_running()),
                Goal::Stopped => self
                    .guest_status(&now)
                    .await
                    .is_ok_and(|status| status.status == "stopped"),
                Goal::OnNode(node) => {
                    now.node == *node
                        && now.lock.is_empty()
                        && !matches!(now.hastate.as_str(), "migrate" | "relocate")
                }
            };
            if is_there || !poll.again().await {
                return Ok(is_there);
            }
        }
    }
}
