//! Following a guest until it gets where a request sent it.

use std::time::Duration;

use super::{Api, Guest, Task, TaskState, Vmid, Waiter, task_list};
use crate::error::{Error, Result};
use crate::render::inline;

const START_TIME: Duration = Duration::from_secs(20);

/// What the HA manager was asked to do with a guest.
#[derive(Debug, Clone)]
pub enum Goal {
    Running,
    Stopped,
    OnNode(String),
}

impl Api {
    /// For a start that came with another task, which succeeds even if the start does not.
    pub async fn confirm_start(&self, guest: &Guest, waiter: &Waiter) -> Result<String> {
        let waiter = waiter.for_up_to(waiter.remaining().min(START_TIME));
        let poll = waiter.poll();
        loop {
            if self
                .guest_status(guest)
                .await
                .is_ok_and(|status| status.is_running())
            {
                return Ok("It is running.".to_owned());
            }
            let newest: Vec<Task> = self
                .get(task_list(&guest.node, 1).param("vmid", guest.vmid))
                .await
                .unwrap_or_default();
            let start = newest.first().filter(|task| task.kind.ends_with("start"));
            if let Some(TaskState::Failed(why)) = start.map(Task::state) {
                return Err(Error::failed(format!(
                    "{} is there, but did not start: {}",
                    guest.label(),
                    inline(&why)
                )));
            }
            if !poll.again().await {
                return Ok(
                    "It is not running yet. proxmox_list_tasks shows how its start went."
                        .to_owned(),
                );
            }
        }
    }

    /// Whether `guest` reached `goal` before `waiter` had enough. The HA manager giving up is an error.
    pub async fn await_goal(&self, guest: &Guest, goal: &Goal, waiter: &Waiter) -> Result<bool> {
        let poll = waiter.poll();
        loop {
            // The HA manager may move the guest to carry out the request.
            let now = match self.guest(Vmid(guest.vmid)).await {
                Ok(now) => now,
                // A look that fails says nothing of how the request fares.
                Err(_) if poll.again().await => continue,
                Err(_) => return Ok(false),
            };
            if now.hastate == "error" {
                return Err(Error::failed(format!(
                    "The HA manager gave up on {now}: its state is `error`. proxmox_list_tasks \
                     shows its attempts."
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
