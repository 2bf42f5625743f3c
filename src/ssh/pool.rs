//! The open logins, one for each target.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use super::login::Login;
use super::target::Target;
use crate::error::{Error, Result};

#[derive(Default)]
pub struct Pool {
    /// By alias; the host has none.
    slots: Mutex<HashMap<Option<String>, Arc<Slot>>>,
}

struct Slot {
    target: Target,
    last: tokio::sync::Mutex<Option<Attempt>>,
}

enum Attempt {
    Open(Arc<Login>),
    Failed(Instant, Error),
}

impl Pool {
    /// The target's login. `connect` runs only if there is none, and its outcome serves everyone
    /// who waited for it.
    pub async fn get(
        &self,
        target: &Target,
        connect: impl Future<Output = Result<Login>>,
    ) -> Result<Arc<Login>> {
        let asked = Instant::now();
        let slot = self.slot(target);
        let mut last = slot.last.lock().await;
        match &*last {
            Some(Attempt::Open(login)) if login.is_usable() => return Ok(Arc::clone(login)),
            Some(Attempt::Failed(when, error)) if *when > asked => return Err(error.clone()),
            _ => {}
        }
        // Boxed, since the handshake's state would otherwise swell every caller's future.
        let outcome = Box::pin(connect).await.map(Arc::new);
        *last = Some(match &outcome {
            Ok(login) => Attempt::Open(Arc::clone(login)),
            Err(error) => Attempt::Failed(Instant::now(), error.clone()),
        });
        outcome
    }

    /// A guest whose entry has changed gets a new slot; its old login ends with its last command.
    fn slot(&self, target: &Target) -> Arc<Slot> {
        let mut slots = self.slots.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(slot) = slots.get(&target.alias)
            && slot.target == *target
        {
            return Arc::clone(slot);
        }
        let slot = Arc::new(Slot {
            target: target.clone(),
            last: tokio::sync::Mutex::default(),
        });
        slots.insert(target.alias.clone(), Arc::clone(&slot));
        slot
    }
}
