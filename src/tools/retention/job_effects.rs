//! What a backup job does to the guests: which it covers, and how it prunes or interrupts them.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::join_all;

use super::job_run;
use super::job_settings::guests_in_words;
use crate::proxmox::{Api, ApiError, BackupJob, Guest, Row, StorageConfig, find_guest, prunes};
use crate::render::{count, listed, shorten, when};

/// In place of a retention that could not be read, and so may prune.
const UNKNOWN: &str = "unknown";

/// What a job's effects depend on.
pub struct Surroundings {
    /// By VMID.
    pub guests: Vec<Guest>,
    pub storages: Vec<Row<StorageConfig>>,
    /// By storage and node, the retention in /etc/vzdump.conf, where that one holds.
    node_retentions: BTreeMap<(String, String), Result<String, ApiError>>,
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
        let open = jobs.filter(|job| self.stated_retention(job).is_none());
        let places: BTreeSet<_> = open
            .flat_map(|job| {
                self.nodes(job)
                    .into_iter()
                    .map(|node| (job.storage.clone(), node.to_owned()))
            })
            .collect();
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
        let mut nodes = self.nodes(job).into_iter().chain([""]);
        nodes.any(|node| {
            self.retention(job, node)
                .is_some_and(|rules| prunes(&rules))
        })
    }

    /// Whether `after` prunes or interrupts the guests of `node`, and not just as `before` did.
    pub fn harms_anew(&self, before: Option<&BackupJob>, after: &BackupJob, node: &str) -> bool {
        let harm = self.harm(after, node);
        harm.is_some() && harm != before.and_then(|job| self.harm(job, node))
    }

    /// The guests that `after` prunes or interrupts in a way that `before` did not.
    pub fn harmed(&self, before: Option<&BackupJob>, after: &BackupJob) -> Vec<u32> {
        let was_covered = self.cover(before);
        let is_harmed = |vmid: &u32| {
            let guest = find_guest(&self.guests, *vmid);
            let earlier = before.filter(|_| was_covered.contains(vmid));
            self.harms_anew(earlier, after, guest.map_or("", |guest| &guest.node))
        };
        self.cover(Some(after))
            .into_iter()
            .filter(is_harmed)
            .collect()
    }

    /// A line for each setting that is new or differs.
    pub fn changes(&self, before: Option<&BackupJob>, after: &BackupJob) -> Vec<String> {
        let settings = |job: &BackupJob| {
            let state = if job.is_enabled() {
                "enabled"
            } else {
                "disabled"
            };
            [
                ("Schedule", job.schedule.clone()),
                ("Guests", job.selection()),
                ("Storage", job.storage.clone()),
                ("Retention", self.retention_in_words(job)),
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

    /// What `job` reaches now, and what it is meant to and does not. Proxmox would say so only at night.
    pub fn outlook(&self, job: &BackupJob) -> [String; 4] {
        let selected = job.selected(&self.guests);
        let anywhere = BackupJob {
            node: String::new(),
            ..job.clone()
        };
        let elsewhere = anywhere
            .selected(&self.guests)
            .into_iter()
            .filter(|guest| !job.vmid.is_empty() && !job.node.is_empty() && guest.node != job.node);
        let storage = self
            .storages
            .iter()
            .find(|storage| storage.id == job.storage);
        let cut_off = selected
            .iter()
            .copied()
            .filter(|guest| storage.is_some_and(|storage| !storage.is_on(&guest.node)));
        let missed = |guests: Vec<&Guest>, why: String| {
            let vmids: BTreeSet<_> = guests.iter().map(|guest| guest.vmid).collect();
            when(
                !vmids.is_empty(),
                format!("NOT backed up, since {why}: {}.", guests_in_words(&vmids)),
            )
        };
        let pools = listed(BTreeSet::from_iter(
            self.guests.iter().map(|guest| &guest.pool),
        ));
        [
            format!("It selects {} now.", count(selected.len(), "guest")),
            when(
                selected.is_empty() && !job.pool.is_empty() && !pools.is_empty(),
                format!("The pools that have guests are: {pools}."),
            ),
            missed(
                elsewhere.collect(),
                format!("the job runs only on {}", job.node),
            ),
            missed(
                cut_off.collect(),
                format!("their node lacks storage {}", job.storage),
            ),
        ]
    }

    /// What decides how `job` prunes or interrupts the guests of `node`, if it does either.
    /// More runs push old backups out sooner.
    fn harm(&self, job: &BackupJob, node: &str) -> Option<[String; 4]> {
        let (retention, interrupts) = (self.retention(job, node), job_run::interrupts(job));
        (job.is_enabled() && (retention.is_some() || interrupts)).then(|| {
            [
                retention.unwrap_or_default(),
                job.storage.clone(),
                job.schedule.clone(),
                when(interrupts, &job.mode),
            ]
        })
    }

    /// `None` if `job` keeps every backup that `node` makes.
    fn retention(&self, job: &BackupJob, node: &str) -> Option<String> {
        let rules = match self.stated_retention(job) {
            Some((rules, _)) => rules,
            None => match self
                .node_retentions
                .get(&(job.storage.clone(), node.to_owned()))?
            {
                Ok(rules) => rules.clone(),
                Err(error) => return (error.status() != Some(501)).then(|| UNKNOWN.to_owned()),
            },
        };
        prunes(&rules).then_some(rules)
    }

    fn retention_in_words(&self, job: &BackupJob) -> String {
        if let Some((rules, origin)) = self.stated_retention(job) {
            return if prunes(&rules) {
                rules + origin
            } else {
                "keep all".to_owned()
            };
        }
        let mut by_rules: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for node in self.nodes(job) {
            if let Some(rules) = self.retention(job, node) {
                by_rules.entry(rules).or_default().push(node);
            }
        }
        let parts = by_rules
            .iter()
            .map(|(rules, nodes)| format!("{rules} on {}", listed(nodes)));
        match Vec::from_iter(parts).join("; ").as_str() {
            "" => "keep all".to_owned(),
            parts => {
                format!("keep all, except where a node's /etc/vzdump.conf says otherwise: {parts}")
            }
        }
    }

    /// The job's own retention, or else its storage's, with the words for the latter.
    fn stated_retention(&self, job: &BackupJob) -> Option<(String, &'static str)> {
        match job.retention() {
            _ if job.remove == Some(false) => Some((String::new(), "")),
            own if !own.is_empty() => Some((own, "")),
            _ => {
                let mut storages = self.storages.iter();
                let storage = storages.find(|storage| storage.id == job.storage)?;
                Some((storage.retention()?, " (the storage's)"))
            }
        }
    }

    /// Those that have guests of `job`.
    fn nodes(&self, job: &BackupJob) -> BTreeSet<&str> {
        let guests = job.selected(&self.guests).into_iter();
        guests.map(|guest| guest.node.as_str()).collect()
    }
}
