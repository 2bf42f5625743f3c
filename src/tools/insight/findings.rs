//! Judging each part of the cluster report from what Proxmox answered.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::proxmox::PhysicalDisk;
use crate::render::{count, duration, listed, now, tally, time, when};

const EXPIRY_WARNING: u64 = 30 * 86_400;
/// These must run even where somebody has disabled them.
const ESSENTIAL_SERVICES: [&str; 6] = [
    "corosync",
    "pve-cluster",
    "pvedaemon",
    "pveproxy",
    "pvescheduler",
    "pvestatd",
];

/// One part of the report, for the cluster or for one node.
#[derive(Default)]
pub struct Finding {
    pub summary: String,
    pub troubles: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct HaRow {
    #[serde(rename = "type")]
    kind: String,
    sid: String,
    node: String,
    state: String,
    status: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Ceph {
    health: CephHealth,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CephHealth {
    status: String,
    checks: BTreeMap<String, CephCheck>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CephCheck {
    summary: CephSummary,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CephSummary {
    message: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Replication {
    id: String,
    target: String,
    disable: bool,
    last_sync: u64,
    fail_count: usize,
    error: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Certificate {
    filename: String,
    notafter: u64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Service {
    name: String,
    state: String,
    active_state: String,
    unit_state: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Update {
    package: String,
}

impl Finding {
    pub fn plain(summary: impl Into<String>) -> Self {
        Self {
            summary: summary.into(),
            troubles: Vec::new(),
        }
    }

    pub fn with(mut self, troubles: impl IntoIterator<Item = String>) -> Self {
        self.troubles.extend(troubles);
        self.troubles.sort();
        self
    }
}

pub fn ha(rows: Vec<HaRow>) -> Finding {
    let services: Vec<_> = rows.iter().filter(|row| row.kind == "service").collect();
    if services.is_empty() {
        return Finding::plain("not in use");
    }
    let trouble = |row: &HaRow| match row.kind.as_str() {
        "service" => matches!(
            row.state.as_str(),
            "error" | "fence" | "recovery" | "freeze"
        )
        .then(|| format!("{} on {} is in state {}", row.sid, row.node, row.state)),
        "master" | "lrm" => ["dead", "lost", "unable", "maintenance"]
            .iter()
            .any(|word| row.status.contains(word))
            .then(|| format!("{} {}", row.kind, row.status)),
        _ => None,
    };
    Finding::plain(format!(
        "{}: {}",
        count(services.len(), "guest"),
        tally(services.iter().map(|row| row.state.as_str()))
    ))
    .with(rows.iter().filter_map(trouble))
}

pub fn ceph(Ceph { health }: Ceph) -> Finding {
    let checks = listed(health.checks.iter().map(|(name, check)| {
        if check.summary.message.is_empty() {
            name
        } else {
            &check.summary.message
        }
    }));
    Finding::plain(&health.status)
        .with((health.status != "HEALTH_OK").then(|| listed([&health.status, &checks])))
}

pub fn replication(jobs: Vec<Replication>) -> Finding {
    let failing = jobs
        .iter()
        .filter(|job| !job.disable && (job.fail_count > 0 || !job.error.is_empty()));
    let disabled = jobs.iter().filter(|job| job.disable).count();
    let summary = if jobs.is_empty() {
        "no jobs".to_owned()
    } else {
        listed([
            count(jobs.len(), "job"),
            when(disabled > 0, format!("{disabled} disabled")),
        ])
    };
    Finding::plain(summary).with(failing.map(|job| {
        let synced = if job.last_sync == 0 {
            "never synced".to_owned()
        } else {
            format!("last synced {}", time(job.last_sync))
        };
        format!(
            "job {} to {} failed {} ({synced}): {}",
            job.id,
            job.target,
            count(job.fail_count.max(1), "time"),
            job.error
        )
    }))
}

pub fn disks(disks: Vec<PhysicalDisk>) -> Finding {
    let verdict = |disk: &PhysicalDisk| match disk.health.as_str() {
        _ if disk.is_failing() => "failing",
        _ if disk.is_worn() => "worn",
        "UNKNOWN" | "" => "unknown",
        _ => "healthy",
    };
    let unwell = disks
        .iter()
        .filter(|disk| disk.is_failing() || disk.is_worn());
    Finding::plain(if disks.is_empty() {
        "none listed".to_owned()
    } else {
        tally(disks.iter().map(verdict))
    })
    .with(unwell.map(|disk| {
        let life = disk
            .wearout
            .map(|left| format!("{left}% of its life left"))
            .unwrap_or_default();
        format!(
            "{} ({}): {}",
            disk.devpath,
            listed([&disk.model, &disk.serial]),
            listed([format!("SMART {}", disk.health), life])
        )
    }))
}

pub fn certificates(mut certificates: Vec<Certificate>) -> Finding {
    certificates.retain(|certificate| certificate.notafter > 0);
    let has_custom = certificates
        .iter()
        .any(|certificate| certificate.filename == "pveproxy-ssl.pem");
    let trouble = |Certificate { filename, notafter }: &Certificate| {
        let unserved = when(
            has_custom && filename == "pve-ssl.pem",
            "; the web interface serves pveproxy-ssl.pem instead",
        );
        match notafter.checked_sub(now()) {
            None => Some(format!(
                "{filename} expired at {}{unserved}",
                time(*notafter)
            )),
            Some(left) => (left < EXPIRY_WARNING)
                .then(|| format!("{filename} expires in {}{unserved}", duration(left))),
        }
    };
    let summary = match certificates
        .iter()
        .map(|certificate| certificate.notafter)
        .min()
    {
        None => "none listed".to_owned(),
        Some(first) => first.checked_sub(now()).map_or_else(
            || "expired".to_owned(),
            |left| format!("{} left", count((left / 86_400) as usize, "day")),
        ),
    };
    Finding::plain(summary).with(certificates.iter().filter_map(trouble))
}

pub fn services(services: Vec<Service>, is_lone_node: bool) -> Finding {
    let is_up = |service: &&Service| service.state == "running" || service.active_state == "active";
    let should_run = |service: &&Service| match service.name.as_str() {
        _ if service.active_state == "failed" => true,
        "corosync" if is_lone_node => false,
        name => {
            ESSENTIAL_SERVICES.contains(&name)
                || matches!(service.unit_state.as_str(), "enabled" | "")
        }
    };
    let down: Vec<_> = services
        .iter()
        .filter(|service| !is_up(service))
        .filter(should_run)
        .collect();
    let running = services.iter().filter(is_up).count();
    Finding::plain(listed([
        when(!down.is_empty(), format!("{} down", down.len())),
        format!("{running} running"),
    ]))
    .with(
        down.iter()
            .map(|service| format!("{} is {}", service.name, service.state)),
    )
}

pub fn updates(updates: Vec<Update>) -> Finding {
    let has_kernel = updates.iter().any(|update| {
        update.package.starts_with("proxmox-kernel") || update.package.starts_with("pve-kernel")
    });
    Finding::plain(format!(
        "{} pending{}",
        updates.len(),
        when(has_kernel, ", a kernel among them")
    ))
}
