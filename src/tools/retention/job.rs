//! Creating, changing and deleting scheduled backup jobs.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::Deserialize;

use super::job_run;
use super::job_settings::{Settings, guests_in_words};
use super::keep::prunes;
use crate::error::{Error, Result};
use crate::plan::Plan;
use crate::proxmox::{BackupJob, Guest, Row, StorageConfig, endpoint};
use crate::render::{count, inline, listed, shorten, when};
use crate::tool::Context;
use crate::validated::{made_of, validated};

validated!(
    JobId,
    "a job id of up to 50 letters, digits and -_.:",
    |text| made_of(text, "-_.:", 50)
);
#[derive(Deserialize, JsonSchema)]
pub struct Input {
    action: Action,
    id: JobId,
    #[serde(flatten)]
    settings: Settings,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Action {
    Create,
    Update,
    Delete,
    Run,
}

/// What a job's effects depend on.
struct Surroundings {
    guests: Vec<Guest>,
    storages: Vec<Row<StorageConfig>>,
}

pub async fn plan(
    cx: Context,
    Input {
        action,
        id,
        settings,
    }: Input,
) -> Result<Plan> {
    let has_settings = settings != Settings::default();
    match action {
        Action::Delete | Action::Run if has_settings => {
            return Err(Error::failed(
                "delete and run take only id. Change the job with update.",
            ));
        }
        Action::Update if !has_settings => {
            return Err(Error::failed("update needs a setting to change."));
        }
        Action::Create if !settings.is_complete() => {
            return Err(Error::failed(
                "create needs schedule, storage, and one of vmids, all and pool.",
            ));
        }
        _ => {}
    }
    let api = &cx.api;
    let (jobs, guests, storages) =
        tokio::try_join!(api.backup_jobs(), api.guests(), api.storage_configs())?;
    let world = Surroundings { guests, storages };
    let job = endpoint!("/cluster/backup/{}", id);
    let existing = jobs.iter().find(|job| job.id == *id);
    let (plan, after) = match (action, existing) {
        (Action::Create, Some(_)) => {
            return Err(Error::failed(format!(
                "Backup job {id} already exists. Change it with update."
            )));
        }
        (Action::Create, None) => {
            settings.check(api, &world.guests, &world.storages).await?;
            // The web interface's choices. The API's own default is no compression.
            let request = endpoint!("/cluster/backup")
                .param("id", &id)
                .maybe("compress", settings.compress.is_none().then_some("zstd"))
                .param("notes-template", "{{guestname}}");
            let (after, request) = settings.apply(&BackupJob::default(), request)?;
            (
                Plan::single(format!("Create backup job {id}"), request.post()),
                Some(after),
            )
        }
        (_, None) => {
            let ids = listed(jobs.iter().map(|job| &job.id));
            return Err(Error::failed(format!(
                "There is no backup job {id}.{}",
                when(!ids.is_empty(), format!(" There are: {}.", inline(&ids)))
            )));
        }
        (Action::Run, Some(job)) => return job_run::plan(api, job, &world.guests).await,
        (Action::Update, Some(before)) => {
            settings.check(api, &world.guests, &world.storages).await?;
            let (after, request) = settings.apply(before, job)?;
            (
                Plan::single(format!("Update backup job {id}"), request.put()),
                Some(after),
            )
        }
        (Action::Delete, Some(_)) => (
            Plan::single(format!("Delete backup job {id}"), job.delete())
                .effect("The backups that it made stay."),
            None,
        ),
    };

    let before = existing.map(|job| &**job);
    let (was_covered, is_covered) = (world.cover(before), world.cover(after.as_ref()));
    let dropped: BTreeSet<_> = was_covered.difference(&is_covered).copied().collect();
    let is_pruning = after
        .as_ref()
        .is_some_and(|job| prunes(&world.retention(job)));
    let (harm_before, harm) = (
        before.and_then(|job| world.harm(job)),
        after.as_ref().and_then(|job| world.harm(job)),
    );
    let is_new_harm = harm.is_some() && harm != harm_before;
    let harmed = is_covered
        .iter()
        .filter(|vmid| is_new_harm || (harm.is_some() && !was_covered.contains(vmid)));
    let other_jobs = jobs.iter().filter(|job| job.id != *id);
    let covered_elsewhere: BTreeSet<_> =
        other_jobs.flat_map(|job| world.cover(Some(job))).collect();
    let bare: BTreeSet<_> = dropped.difference(&covered_elsewhere).copied().collect();

    let mut plan = plan
        .effects(after.iter().flat_map(|after| world.changes(before, after)))
        .effect(when(!dropped.is_empty(), format!("No longer backs up {}.", guests_in_words(&dropped))))
        .effect(when(!bare.is_empty(), format!("Leaves in no enabled job: {}.", guests_in_words(&bare))))
        .effect(when(is_pruning && !is_covered.is_empty(), "Each run deletes the backups of its guests on that storage that the retention does not keep, whatever made them."))
        .notes(after.iter().map(|job| format!("It selects {} now.", count(job.selected(&world.guests).len(), "guest"))))
        .touching(dropped.iter().chain(harmed).copied());
    let may_drop = before.is_some() && (after.is_none() || settings.may_narrow());
    if may_drop || is_new_harm {
        for job in before.into_iter().chain(&after) {
            if let Some(why) = job_run::blind_spot(api, job).await {
                plan = plan.maybe_touching_others(why);
            }
        }
    }
    Ok(plan)
}

impl Surroundings {
    /// The guests that `job` backs up. A disabled job backs up none.
    fn cover(&self, job: Option<&BackupJob>) -> BTreeSet<u32> {
        let Some(job) = job.filter(|job| job.is_enabled()) else {
            return BTreeSet::new();
        };
        job.selected(&self.guests)
            .iter()
            .map(|guest| guest.vmid)
            .chain(job_run::unseen(job, &self.guests))
            .collect()
    }

    /// The job's own retention, or else its storage's.
    fn retention(&self, job: &BackupJob) -> String {
        let storage = self
            .storages
            .iter()
            .find(|storage| storage.id == job.storage);
        match (job.retention(), storage) {
            _ if job.remove == Some(false) => String::new(),
            (own, _) if !own.is_empty() => own,
            (_, Some(storage)) if storage.retention.is_empty() && storage.maxfiles > 0 => {
                format!("keep-last={}", storage.maxfiles)
            }
            (_, storage) => storage
                .map(|storage| storage.retention.clone())
                .unwrap_or_default(),
        }
    }

    /// What decides how `job` prunes or interrupts its guests, if it does either. More runs push old backups out sooner.
    fn harm(&self, job: &BackupJob) -> Option<[String; 4]> {
        let (retention, interrupts) = (self.retention(job), job_run::interrupts(job));
        (job.is_enabled() && (prunes(&retention) || interrupts)).then(|| {
            [
                retention,
                job.storage.clone(),
                job.schedule.clone(),
                when(interrupts, &job.mode),
            ]
        })
    }

    /// A line for each setting that is new or differs.
    fn changes(&self, before: Option<&BackupJob>, after: &BackupJob) -> Vec<String> {
        let settings = |job: &BackupJob| {
            let retention = Some(self.retention(job)).filter(|retention| prunes(retention));
            [
                ("Schedule", job.schedule.clone()),
                ("Guests", job.selection()),
                ("Storage", job.storage.clone()),
                (
                    "Retention",
                    retention.map_or_else(
                        || "keep all".to_owned(),
                        |rules| rules + &when(job.retention().is_empty(), " (the storage's)"),
                    ),
                ),
                ("Mode", job.mode.clone()),
                ("Compression", job.compress.clone()),
                (
                    "State",
                    if job.is_enabled() {
                        "enabled"
                    } else {
                        "disabled"
                    }
                    .to_owned(),
                ),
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
}
