//! Taking snapshots, destroying them by pattern, and cleaning up after backups.

use serde_json::{Value, json};

use super::{DAY, add, add_rows, alder, assert_unchanged, changes, row};
use crate::support::cluster::Action;
use crate::support::site::{accepting_loss, confirmed, with};

const BY_PATTERN: &str = "zfs_destroy_snapshots_by_pattern";
const CLEANUP: &str = "cleanup_vzdump_snapshots";
const ORPHAN: &str = "tank/subvol-200-disk-0@vzdump";

fn destroying(dataset: &str, pattern: &str) -> Value {
    accepting_loss(
        json!({"dataset": dataset, "pattern": pattern, "recursive": true, "dry_run": false}),
    )
}

fn cleaning() -> Value {
    confirmed(json!({"dry_run": false}))
}

#[test]
fn a_snapshot_of_a_guests_volume_comes_with_a_warning() {
    let (site, _alder) = alder();
    let client = site.start(&[("PROXMOX_PROTECTED_GUESTS", "200")]);
    let take = |dataset, name| {
        client.call(
            "zfs_create_snapshot",
            confirmed(json!({"dataset": dataset, "snapname": name, "recursive": true})),
        )
    };
    take("tank", "now").ok(&["cannot roll", "200"]);
    take("tank/data", "now").ok(&[]).omits(&["roll"]);
    take("tank/data", "__base__").refused(&["template"]);
}

#[test]
fn a_pattern_is_previewed_by_default_and_bounded() {
    let (site, alder) = alder();
    let client = site.start(&[]);
    client
        .call(
            BY_PATTERN,
            accepting_loss(json!({"dataset": "tank/data", "pattern": "o?e"})),
        )
        .ok(&["DRY RUN", "tank/data@one"])
        .omits(&["two", "photos"]);
    client
        .call(
            BY_PATTERN,
            with(&destroying("tank/data", "*"), json!({"max_delete": 2})),
        )
        .refused(&["3 snapshots", "max_delete"]);
    client
        .call(BY_PATTERN, destroying("tank/data", "data*"))
        .ok(&["No snapshot matches"]);
    assert_unchanged(&alder);
}

#[test]
fn owned_held_and_cloned_snapshots_are_left_out_of_the_batch() {
    let (site, alder) = alder();
    add(&alder, [ORPHAN, "tank/subvol-200-disk-0@mine"]);
    add_rows(
        &alder,
        &(row("tank/data@held", DAY, 1, "") + &row("tank/data@origin", DAY, 0, "tank/empty")),
    );
    site.start(&[("PROXMOX_PROTECTED_GUESTS", "200")])
        .call(BY_PATTERN, destroying("tank", "*"))
        .refused(&["protected"]);
    let client = site.start(&[]);
    client
        .call(BY_PATTERN, destroying("tank", "before"))
        .refused(&["CT 200", "proxmox_snapshot"]);
    assert_unchanged(&alder);
    client.call(BY_PATTERN, destroying("tank", "*")).failed(&[
        "only in part",
        "@held is held",
        "clone tank/empty",
        CLEANUP,
    ]);
    assert_eq!(
        changes(&alder),
        [
            "destroy tank/data@one,two",
            "destroy tank/data/my photos@one",
            "destroy tank/subvol-200-disk-0@mine"
        ]
    );
}

#[test]
fn ten_thousand_of_a_hundred_thousand_snapshots_go_in_few_commands() {
    let (site, alder) = alder();
    add(
        &alder,
        (0..100_000).map(|n| format!("tank/empty@auto-{n:05}")),
    );
    let arguments = with(
        &destroying("tank/empty", "auto-*7"),
        json!({"max_delete": 10_000}),
    );
    let reply = site
        .start(&[])
        .call(BY_PATTERN, arguments)
        .ok(&["10000 snapshots"]);
    let commands = changes(&alder);
    assert_eq!(commands.concat().matches("auto-").count(), 10_000);
    assert!(commands.len() <= 5 && reply.text.len() <= 20_000);
}

#[test]
fn cleanup_destroys_only_orphans_and_explains_the_rest() {
    let (site, alder) = alder();
    alder.write(
        "/etc/pve/nodes/alder/lxc/202.conf",
        "lock: backup\nrootfs: tank:subvol-202-disk-0\n",
    );
    alder.write(
        "/etc/pve/nodes/alder/lxc/203.conf",
        "rootfs: tank:subvol-203-disk-0\n[vzdump]\nsnaptime: 1\n",
    );
    add(
        &alder,
        [
            ORPHAN,
            "tank/subvol-202-disk-0@vzdump",
            "tank/subvol-203-disk-0@vzdump",
            "tank/vm-100-disk-0@vzdump",
            "tank/data/subvol-205-disk-0@vzdump",
        ],
    );
    add_rows(&alder, &row("tank/subvol-204-disk-0@vzdump", 60, 0, ""));
    site.cluster.state().finish_tasks();
    let client = site.start(&[]);
    client
        .call(CLEANUP, confirmed(json!({})))
        .ok(&["DRY RUN", ORPHAN]);
    client
        .call(
            CLEANUP,
            with(&cleaning(), json!({"vmid": 202, "node": "alder"})),
        )
        .ok(&["No orphan"])
        .omits(&["203"]);
    assert_unchanged(&alder);
    let reply = client.call(CLEANUP, cleaning()).ok(&[ORPHAN]);
    for (volume, why) in [
        ("subvol-202", "locked (backup)"),
        ("subvol-203", "config"),
        ("subvol-204", "min_age_minutes"),
        ("vm-100", "own snapshot"),
        ("subvol-205", "copy outside"),
    ] {
        reply.line(volume).says(&[why]);
    }
    assert_eq!(changes(&alder), [format!("destroy {ORPHAN}")]);
}

#[test]
fn cleanup_does_nothing_while_a_backup_runs_or_might() {
    let (site, alder) = alder();
    add(&alder, [ORPHAN]);
    let client = site.start(&[]);
    site.cluster.state().add_task("alder", "vzdump", "", 5);
    client
        .call(CLEANUP, cleaning())
        .ok(&["Nothing was done", "a backup is running on alder"])
        .omits(&["No orphan"]);
    site.cluster.state().deny(&["Sys.Audit"]);
    client.call(CLEANUP, cleaning()).refused(&["Sys.Audit"]);
    site.cluster.reset();
    site.cluster
        .on("GET", "/tasks", Action::fail(500, "got timeout"));
    client
        .call(CLEANUP, cleaning())
        .refused(&["could not check", "got timeout"]);
    assert_unchanged(&alder);
}

#[test]
fn cleanup_goes_past_a_protected_container() {
    let (site, alder) = alder();
    add(&alder, [ORPHAN, "tank/subvol-205-disk-0@vzdump"]);
    site.cluster.state().finish_tasks();
    site.start(&[("PROXMOX_PROTECTED_GUESTS", "200")])
        .call(CLEANUP, cleaning())
        .failed(&["only in part", "200 is protected"]);
    assert_eq!(changes(&alder), ["destroy tank/subvol-205-disk-0@vzdump"]);
}
