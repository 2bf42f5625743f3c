//! Many calls at once, while the API misbehaves and the SSH server restarts.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::json;

use super::dice::Dice;
use super::marks::{API_TOOLS, SSH_TOOLS, Witness, mark, marked};
use super::surprises::assert_sound;
use crate::support::client::Client;
use crate::support::cluster::Action;
use crate::support::footprint::Footprint;
use crate::support::stage::Stage;

const AT_ONCE: usize = 64;
const CALLS_PER_RESTART: usize = 150;
const READS: [&str; 6] = [
    "list_nodes",
    "list_vms",
    "list_tasks",
    "list_backups",
    "health_overview",
    "list_backup_jobs",
];

/// The allocator keeps some of what a busy moment took, and the pool some idle connections.
const SPARE_MIB: f64 = 8.0;
const SPARE_FILES: usize = 16;

#[test]
fn calls_are_answered_once_and_changes_made_once() {
    storm(2, 200);
}

pub fn storm(waves: usize, calls_per_wave: usize) {
    let stage = Stage::new();
    let mut dice = Dice::new("faults");
    stage.site.cluster.hook(move |_| fault(&mut dice));
    let witness = Witness::new(&stage);
    let mut client = stage.start(&[("PROXMOX_TIMEOUT", "2")]);

    let (reported_done, mut footprints) = (Mutex::new(Vec::new()), Vec::new());
    for wave in 0..waves {
        let next = AtomicUsize::new(wave * calls_per_wave);
        let take = || {
            Some(next.fetch_add(1, Ordering::Relaxed)).filter(|n| *n < (wave + 1) * calls_per_wave)
        };
        std::thread::scope(|scope| {
            for _ in 0..AT_ONCE {
                scope.spawn(|| {
                    for number in std::iter::from_fn(take) {
                        if number % CALLS_PER_RESTART == CALLS_PER_RESTART - 1 {
                            restart_ssh(&stage);
                        }
                        if is_change_reported_done(&client, number) {
                            reported_done.lock().unwrap().push(number);
                        }
                    }
                });
            }
        });
        witness.tidy();
        footprints.extend(Footprint::of(&client));
    }

    // It has recovered: both ways in work again.
    stage.site.cluster.clear_hooks();
    let has_recovered = |tool, arguments: serde_json::Value| {
        (0..20).any(|_| !client.call(tool, arguments.clone()).is_error)
    };
    assert!(has_recovered("list_nodes", json!({})));
    assert!(has_recovered(
        "host_read_exec",
        json!({"command": "hostname"})
    ));

    let (made, reported_done) = (witness.check(&client), reported_done.into_inner().unwrap());
    for number in &reported_done {
        assert!(
            made.contains(number),
            "{} was reported done, and was not",
            mark(*number)
        );
    }
    assert!(!reported_done.is_empty());
    assert!(client.close().success());
    let (requests, replies) = client.exchanged();
    assert_eq!(requests, replies);
    println!(
        "{requests} requests, {replies} replies; {} API writes and {} commands made, {} reported \
         done; {} SSH logins",
        witness.writes().len(),
        witness.commands().len(),
        reported_done.len(),
        stage.host.logins()
    );
    assert_flat(&footprints);
}

fn fault(dice: &mut Dice) -> Option<Action> {
    const GARBLED: [&[u8]; 5] = [
        b"",
        b"{\"data\":[{\"vmid\":1",
        b"<html>Bad gateway</html>",
        b"\xff\xfe\x00",
        b"[]",
    ];
    Some(match dice.below(1000) {
        0 => Action::Hang,
        1..30 => Action::Drop,
        30..60 => Action::LoseReply,
        60..90 => Action::Raw(dice.pick(&[200, 200, 502]), dice.pick(&GARBLED).to_vec()),
        90..110 => Action::fail(dice.pick(&[500, 503, 595, 596]), "Connection timed out"),
        110..170 => Action::Delay(Duration::from_millis(dice.below(40) as u64)),
        _ => return None,
    })
}

/// Cuts every connection, and for a moment completes no new one.
fn restart_ssh(stage: &Stage) {
    for is_mute in [true, false] {
        stage.host.state().is_mute = is_mute;
        stage.host.drop_connections();
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Makes the call with this number.
fn is_change_reported_done(client: &Client, number: usize) -> bool {
    let mut dice = Dice::new(number);
    let change = |tool| (tool, marked(tool, number));
    let (tool, arguments) = match dice.below(20) {
        0..6 => change(dice.pick(&API_TOOLS)),
        6..9 => change(dice.pick(&SSH_TOOLS)),
        9 => ("host_read_exec", json!({"command": "hostname"})),
        10 => ("delete_guest", json!({"vmid": 213})),
        11..14 => (
            "get_vm_status",
            json!({"vmid": 110, "response_format": "json"}),
        ),
        _ => (dice.pick(&READS), json!({})),
    };
    let mut reply = client.call(tool, arguments.clone());
    assert_sound(&reply, &arguments);
    if SSH_TOOLS.contains(&tool) && !reply.is_error {
        // Its own output, and not that of a call beside it.
        reply = reply.says(&["exit code 0", &mark(number)]);
    }
    arguments["confirm"] == true && !reply.is_error
}

/// The later half of the waves holds no more than the earlier half did.
fn assert_flat(footprints: &[Footprint]) {
    for (wave, footprint) in (1..).zip(footprints) {
        println!(
            "after wave {wave}: {:.1} MiB (peak {:.1}), {} open files",
            footprint.resident_mib, footprint.peak_mib, footprint.open_files
        );
    }
    let (early, late) = footprints.split_at(footprints.len() / 2);
    for now in late {
        let has_not_grown = |then: &Footprint| {
            now.resident_mib <= then.resident_mib + SPARE_MIB
                && now.open_files <= then.open_files + SPARE_FILES
        };
        assert!(early.iter().any(has_not_grown), "it grows: {footprints:#?}");
    }
}
