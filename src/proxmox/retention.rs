//! Retentions as Proxmox spells them, such as `keep-daily=7,keep-weekly=4`, and which one holds.

use serde::Deserialize;

use super::{Api, ApiError, NODE_PATIENCE, StorageConfig, endpoint};

pub const KEEP_ALL: &str = "keep-all=1";

/// Each rule of `retention` with its count.
pub fn keep_rules(retention: &str) -> impl Iterator<Item = (&str, u32)> {
    retention.split(',').filter_map(|rule| {
        let (name, count) = rule.trim().split_once('=')?;
        Some((name, count.parse().ok()?))
    })
}

/// The most backups of one guest that `retention` keeps. With no rule above 0, Proxmox keeps all.
pub fn most_kept(retention: &str) -> Option<u32> {
    let counts = keep_rules(retention).filter(|(rule, _)| *rule != "keep-all");
    Some(counts.fold(0, |sum: u32, (_, count)| sum.saturating_add(count))).filter(|sum| *sum > 0)
}

/// Whether `retention` ever removes a backup.
pub fn prunes(retention: &str) -> bool {
    most_kept(retention).is_some()
}

impl StorageConfig {
    /// Its own retention, if it has one.
    pub fn retention(&self) -> Option<String> {
        match (self.prune_backups.as_str(), self.maxfiles) {
            ("", 0) => None,
            ("", count) => Some(format!("keep-last={count}")),
            (rules, _) => Some(rules.to_owned()),
        }
    }
}

impl Api {
    /// What holds for a backup that `node` makes on `storage` and that brings no retention:
    /// the storage's, or else the one in the node's /etc/vzdump.conf.
    pub async fn default_retention(&self, node: &str, storage: &str) -> Result<String, ApiError> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "kebab-case")]
        struct Defaults {
            prune_backups: String,
        }

        let request = endpoint!("/nodes/{}/vzdump/defaults", node).param("storage", storage);
        let defaults: Defaults = self.get(request.within(NODE_PATIENCE)).await?;
        Ok(defaults.prune_backups)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rules_add_up_and_none_means_all() {
        assert_eq!(most_kept("keep-daily=7, keep-weekly=4"), Some(11));
        assert_eq!([KEEP_ALL, "keep-last=0", ""].map(most_kept), [None; 3]);
    }
}
