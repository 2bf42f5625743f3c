//! `_api_audit.log`. `catalogue.rs` checks that every tool writes to it.

use std::sync::mpsc;

use serde_json::json;

use super::{delete_golden, start_ci};
use crate::support::client::{CLIENT_NAME, Options, decline};
use crate::support::cluster::Action;
use crate::support::site::{Site, with};

#[test]
fn a_write_is_on_disk_before_it_arrives_and_its_outcome_after() {
    let (site, client) = Site::started();
    let (log, (sender, seen)) = (site.audit_path("api"), mpsc::channel());
    site.cluster.hook(move |request| {
        if request.method == "POST" {
            sender
                .send(std::fs::read_to_string(&log).unwrap_or_default())
                .unwrap();
        }
        None
    });
    let upid = client
        .call(
            "vm_power",
            with(&start_ci(), json!({"reason": "release day"})),
        )
        .ok(&[])
        .upid();
    assert!(
        seen.try_recv()
            .unwrap()
            .contains("POST /nodes/birch/qemu/111/status/start")
    );

    let [intent, outcome] = site.audit("api").try_into().unwrap();
    assert_eq!(
        [&intent["reason"], &intent["client"]],
        ["release day", CLIENT_NAME]
    );
    assert_eq!(outcome["upid"], upid);
    assert_eq!(outcome["prev"], intent["hash"]);
}

#[test]
fn failures_and_the_operators_refusals_are_recorded() {
    let site = Site::new();
    let client = site.start_as(Options::default().asking(decline), &[]);
    let last = || site.audit("api").pop().unwrap();
    client.call("snapshot", delete_golden()).refused(&[]);
    assert_eq!(
        [&last()["phase"], &last()["approval"]],
        ["refused", "declined"]
    );

    for (action, words) in [
        (Action::fail(500, "out of memory"), "out of memory"),
        (Action::LoseReply, "outcome unknown"),
    ] {
        site.cluster.on("POST", "/start", action);
        client.call("vm_power", start_ci()).failed(&[words]);
        assert!(
            last().to_string().to_lowercase().contains(words),
            "{}",
            last()
        );
    }
}

#[test]
fn reads_and_dry_runs_are_not_recorded() {
    let (site, client) = Site::started();
    client.call("list_vms", json!({})).ok(&[]);
    client
        .call("vm_power", with(&start_ci(), json!({"dry_run": true})))
        .ok(&[]);
    assert!(site.audit("api").is_empty());
}

#[test]
fn several_servers_share_one_chain_and_an_edit_breaks_it() {
    let site = Site::new();
    let clients = [(); 3].map(|()| site.start(&[("PROXMOX_AUDIT_HMAC_KEY", "pepper")]));
    let calls: Vec<_> = clients
        .iter()
        .cycle()
        .take(12)
        .map(|client| {
            (
                client,
                client.begin(
                    "resize_vm",
                    json!({"vmid": 111, "cores": 4, "confirm": true}),
                ),
            )
        })
        .collect();
    for (client, call) in calls {
        client.finish(call);
    }
    assert_eq!(site.audit("api").len(), 2 * site.cluster.writes().len());
    let verify = || clients[0].call("audit_verify", json!({"which": "api"}));
    verify().ok(&["INTACT"]);

    let log = std::fs::read_to_string(site.audit_path("api")).unwrap();
    std::fs::write(site.audit_path("api"), log.replacen("/111/", "/112/", 1)).unwrap();
    verify().says(&["BROKEN"]);
}

#[cfg(unix)]
#[test]
fn the_log_is_private() {
    use std::os::unix::fs::PermissionsExt;

    let (site, client) = Site::started();
    client.call("vm_power", start_ci()).ok(&[]);
    assert_eq!(
        site.audit_path("api")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o600
    );
}

#[test]
fn a_password_that_the_reason_repeats_is_masked() {
    let (site, client) = Site::started();
    let new = json!({"vmid": 290, "node": "alder", "ostemplate": "local:vztmpl/a.tar.zst", "disk_storage": "flash",
        "password": "hunter2-pw", "reason": "root gets hunter2-pw"});
    client.call("create_container", new).refused(&["confirm"]);
    assert_eq!(site.audit("api")[0]["reason"], "root gets ***");
}
