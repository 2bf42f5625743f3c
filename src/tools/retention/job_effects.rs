//! What a backup job does to the guests: which it covers, and how it prunes or interrupts them.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::join_all;

use super::job_run;
use crate::proxmox::{Api, ApiError, BackupJob, Guest, Row, StorageConfig, prunes};
use crate::render::{shorten, when};

/// What a job's effects depend on.
pub struct Surroundings {
    pub guests: Vec<Guest>,
    pub storages: Vec<Row<StorageConfig>>,
    /// By storage and node, the retention in /etc/vzdump.conf, where that one holds.
    node_retentions: BTreeMap<(String, String), Result<String, ApiError>>,
}

/// The rules by which a job prunes, and where they are set if not in the job.
#[derive(Default)]
struct Retention {
    rules: String,
    origin: String,
}

impl Surroundings {
    pub fn new(guests: Vec<Guest>, storages: Vec<Row<StorageConfig>>) -> Self {
        Self {
            guests,
            storages,
            node_retentions: BTreeMap::new(),
        }
    }

    /// Asks the nodes of those `jobs` that get no retention from elsewhere.
    pub async fn ask_nodes(&mut self, api: &Api, jobs: impl Iterator<Item = &BackupJob>) {
        let open = jobs.filter(|job| self.stated(job).is_none());
        let places: BTreeSet<_> = open.flat_map(|job| self.places(job)).collect();
        let asks = places
            .iter()
            .map(|(storage, node)| api.default_retention(node, storage));
        let answers = join_all(asks).await;
        self.node_retentions = places.into_iter().zip(answers).collect();
    }

    /// The guests that `job` backs up. A disabled job backs up none.
    pub fn cover(&self, job: Option<&BackupJob>) -> BTreeSet<u32> {
        let Some(job) = job.filter(|job| job.is_enabled()) else {
            return BTreeSet::new();
        };
        job.selected(&self.guests)
            .iter()
            .map(|guest| guest.vmid)
            .chain(job_run::unseen(job, &self.guests))
            .collect()
    }

    /// Whether `job` is known to delete backups.
    pub fn prunes(&self, job: &BackupJob) -> bool {
        self.retention(job)
            .is_some_and(|retention| prunes(&retention.rules))
    }

    /// What decides how `job` prunes or interrupts its guests, if it does either. More runs push old backups out sooner.
    pub fn harm(&self, job: &BackupJob) -> Option<[String; 4]> {
        let (retention, interrupts) = (self.retention(job), job_run::interrupts(job));
        (job.is_enabled() && (retention.is_some() || interrupts)).then(|| {
            [
                retention.unwrap_or_default().rules,
                job.storage.clone(),
                job.schedule.clone(),
                when(interrupts, &job.mode),
            ]
        })
    }

    /// A line for each setting that is new or differs.
    pub fn changes(&self, before: Option<&BackupJob>, after: &BackupJob) -> Vec<String> {
        let settings = |job: &BackupJob| {
            let retention = self.retention(job).map_or_else(
                || "keep all".to_owned(),
                |retention| retention.rules + &retention.origin,
            );
            let state = if job.is_enabled() {
                "enabled"
            } else {
                "disabled"
            };
            [
                ("Schedule", job.schedule.clone()),
                ("Guests", job.selection()),
                ("Storage", job.storage.clone()),
                ("Retention", retention),
                ("Mode", job.mode.clone()),
                ("Compression", job.compress.clone()),
                ("State", state.to_owned()),
                ("Comment", job.comment.clone()),
            ]
        };
        let old = before.map(settings).unwrap_or_default();
        let differing = old
            .into_iter()
            .zip(settings(after))
            .filter(|((_, old), (_, new))| old != new);
        differing
            .map(|((_, old), (name, new))| {
                format!(
                    "{name}: {}{}",
                    shorten(&new, 250),
                    when(!old.is_empty(), format!(" (was {})", shorten(&old, 250)))
                )
            })
            .collect()
    }

    /// `None` if `job` keeps every backup. A retention that could not be read may prune.
    fn retention(&self, job: &BackupJob) -> Option<Retention> {
        if let Some(stated) = self.stated(job) {
            return prunes(&stated.rules).then_some(stated);
        }
        self.places(job).into_iter().find_map(|place| {
            let file = format!("/etc/vzdump.conf on {}", place.1);
            let (rules, origin) = match self.node_retentions.get(&place)? {
                Ok(rules) if prunes(rules) => (rules.clone(), format!(" (from {file})")),
                Err(error) if error.status() != Some(501) => (
                    "unknown".to_owned(),
                    format!(", since {file} decides and could not be read. {error}"),
                ),
                _ => return None,
            };
            Some(Retention { rules, origin })
        })
    }

    /// The job's own retention, or else its storage's.
    fn stated(&self, job: &BackupJob) -> Option<Retention> {
        let mut storages = self.storages.iter();
        let (rules, origin) = match job.retention() {
            _ if job.remove == Some(false) => (String::new(), ""),
            own if !own.is_empty() => (own, ""),
            _ => {
                let storage = storages.find(|storage| storage.id == job.storage)?;
                (storage.retention()?, " (the storage's)")
            }
        };
        Some(Retention {
            rules,
            origin: origin.to_owned(),
        })
    }

    /// The job's storage with each node that has guests of the job and reports on them.
    fn places(&self, job: &BackupJob) -> BTreeSet<(String, String)> {
        let guests = job.selected(&self.guests).into_iter();
        guests
            .filter(|guest| guest.status != "unknown")
            .map(|guest| (job.storage.clone(), guest.node.clone()))
            .collect()
    }
}
