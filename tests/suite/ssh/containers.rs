//! The tools that go through `pct exec`.

use serde_json::json;

use crate::support::site::{Site, confirmed, with};
use crate::support::ssh::SshServer;

fn host() -> (Site, SshServer) {
    let (site, atlas) = SshServer::with_site();
    atlas.set_guests(&[
        (100, "atlas", "qemu"),
        (200, "atlas", "lxc"),
        (204, "cronus", "lxc"),
    ]);
    atlas.set_cluster(&[], &["cronus"]);
    (site, atlas)
}

#[test]
fn a_command_runs_in_the_container_or_says_why_not() {
    let (site, _atlas) = host();
    let client = site.start(&[]);
    let run = |vmid, command| {
        client.call(
            "lxc_exec",
            confirmed(json!({"vmid": vmid, "command": command})),
        )
    };
    run(200, r#"echo "it's $CONTAINER""#).ok(&["it's 200", "atlas"]);
    run(200, "rm -r -f /srv/nothing").refused(&["i_understand_data_loss"]);
    run(100, "true").failed(&["100", "VM", "vm_exec"]);
    run(204, "true").failed(&["204", "cronus is offline"]);
    run(999, "true").failed(&["999", "does not exist"]);
}

#[test]
fn a_protected_container_can_be_read_and_not_changed() {
    let (site, atlas) = host();
    atlas.stand_in("systemctl", "echo active");
    let client = site.start(&[("PROXMOX_PROTECTED_GUESTS", "200")]);
    let service = |action| confirmed(json!({"vmid": 200, "service": "nginx", "action": action}));
    client
        .call(
            "lxc_exec",
            confirmed(json!({"vmid": 200, "command": "true"})),
        )
        .refused(&["protected"]);
    client
        .call("ct_service_action", service("stop"))
        .refused(&["protected"]);
    client
        .call("ct_service_action", service("status"))
        .ok(&["active"]);
    assert_eq!(atlas.calls("systemctl").len(), 1);
}

#[test]
fn only_a_change_to_a_service_needs_consent() {
    let (site, atlas) = host();
    atlas.stand_in("systemctl", "echo inactive; exit 3");
    let client = site.start(&[]);
    let service = |action| json!({"vmid": 200, "service": "getty@tty1.service", "action": action});
    client
        .call("ct_service_action", service("is-active"))
        .ok(&["inactive", "3"]);
    client
        .call("ct_service_action", service("try-restart"))
        .refused(&["confirm"]);
    client
        .call("ct_service_action", confirmed(service("try-restart")))
        .says(&["inactive"]);
    for name in ["--force", "a;b", "*"] {
        let arguments = with(&service("stop"), json!({"service": name}));
        client
            .call("ct_service_action", confirmed(arguments))
            .failed(&["service"]);
    }
    assert_eq!(
        atlas.calls("systemctl"),
        [
            "--no-pager is-active getty@tty1.service",
            "--no-pager try-restart getty@tty1.service"
        ]
    );
}

#[test]
fn starting_a_unit_that_stops_the_container_is_destructive() {
    let (site, _atlas) = host();
    let arguments = json!({"vmid": 200, "service": "poweroff.target", "action": "start"});
    site.start(&[])
        .call("ct_service_action", confirmed(arguments))
        .refused(&["i_understand_data_loss"]);
}

#[test]
fn a_log_is_tailed_and_filtered() {
    let (site, atlas) = host();
    atlas.stand_in("journalctl", r#"echo "journal of $CONTAINER""#);
    atlas.write(
        "/var/log/app's.log",
        "ERROR old\nINFO up app[812]\nERROR disk full\n-WARN slow\n",
    );
    let client = site.start(&[]);
    let tail = |more| client.call("ct_log_tail", with(&json!({"vmid": 200}), more));
    let file = |more| {
        tail(with(
            &json!({"mode": "file", "path": "/var/log/app's.log"}),
            more,
        ))
    };
    tail(json!({"service": "nginx", "lines": 7})).ok(&["journal of 200"]);
    assert_eq!(atlas.calls("journalctl"), ["--no-pager -n 7 -u nginx"]);
    file(json!({"lines": 3}))
        .ok(&["INFO up", "slow"])
        .omits(&["old"]);
    file(json!({"lines": 3, "grep": "-warn|error"}))
        .ok(&["disk full", "slow"])
        .omits(&["old", "INFO"]);
    for pattern in ["^(info|debug) ", r"debug\|info", r"\[[0-9]+]", "app[812]"] {
        file(json!({"grep": pattern}))
            .ok(&["INFO up"])
            .omits(&["disk full"]);
    }
    file(json!({"grep": "panic"})).ok(&["no line"]);
    file(json!({"grep": "app["}))
        .ok(&["INFO up"])
        .omits(&["disk full"]);
    file(json!({"grep": "[error]|[ERR]|[core:warn]|[job 1]"})).ok(&["no line"]);
    file(json!({"path": "/var/log/none", "grep": "error"})).failed(&["No such file"]);
    tail(json!({"mode": "file"})).failed(&["path"]);
    tail(json!({})).failed(&["service"]);
}
