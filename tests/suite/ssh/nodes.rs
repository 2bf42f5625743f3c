//! A command lands on the node that was asked for, or nowhere.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::json;

use super::exec;
use crate::support::client::{Client, Reply};
use crate::support::site::{Site, confirmed};
use crate::support::ssh::{Sandbox, SshServer};

fn cluster() -> (Site, SshServer, Sandbox) {
    let (site, atlas) = SshServer::with_site();
    let boreas = Sandbox::new("boreas");
    atlas.set_cluster(&[&boreas], &["cronus"]);
    (site, atlas, boreas)
}

#[track_caller]
fn exec_on(client: &Client, node: &str, command: &str) -> Reply {
    client.call(
        "host_exec",
        confirmed(json!({"node": node, "command": command})),
    )
}

#[test]
fn another_node_is_reached_as_proxmox_reaches_it() {
    let (site, atlas, boreas) = cluster();
    let client = site.start(&[]);
    exec_on(&client, "boreas", "touch made; exit 255").ok(&["boreas", "255"]);
    assert!(boreas.read("/srv/made").is_some() && atlas.read("/srv/made").is_none());
    atlas.write("/etc/pve/nodes/boreas/ssh_known_hosts", "");
    exec_on(&client, "Boreas", "hostname").ok(&["boreas"]);
    exec_on(&client, "atlas", "hostname").ok(&["atlas"]);
    let [without_file, with_file] = atlas.calls("ssh").try_into().unwrap();
    assert!(
        without_file.contains("-o BatchMode=yes -o HostKeyAlias=boreas")
            && !without_file.contains("KnownHostsFile")
    );
    assert!(
        with_file
            .contains("nodes/boreas/ssh_known_hosts -o GlobalKnownHostsFile=none root@127.0.1.2")
    );
}

#[test]
fn a_refusal_is_logged_against_the_node_that_was_named() {
    let (site, _atlas, _boreas) = cluster();
    site.start(&[])
        .call("host_exec", json!({"node": "boreas", "command": "reboot"}))
        .refused(&["confirm"]);
    let [entry] = site.audit("host").try_into().unwrap();
    assert_eq!(entry["host"], "boreas");
}

#[test]
fn unknown_and_offline_nodes_are_named_beside_the_real_ones() {
    let (site, atlas, _boreas) = cluster();
    let client = site.start(&[]);
    exec_on(&client, "cronus", "touch made").failed(&["cronus is offline", "atlas, boreas"]);
    exec_on(&client, "zeus", "touch made").failed(&["no node zeus", "atlas, boreas"]);
    assert_eq!(atlas.received("made"), 0);
}

#[test]
fn an_address_that_answers_under_another_name_runs_nothing() {
    let (site, atlas, boreas) = cluster();
    let client = site.start(&[]);
    boreas.rename("cronus");
    exec_on(&client, "boreas", "touch made").failed(&["boreas", "answers as cronus"]);
    atlas.rename("cronus.lan");
    exec_on(&client, "atlas", "touch made").failed(&["atlas", "answers as cronus"]);
    assert!(boreas.read("/srv/made").is_none() && atlas.read("/srv/made").is_none());
    exec(&client, "true").ok(&["cronus"]);
}

#[test]
fn a_hop_that_fails_is_told_from_one_that_breaks() {
    let (site, atlas, _boreas) = cluster();
    let client = site.start(&[]);
    let command = "echo begun-$((1+1)); kill -KILL $SSH_PID";
    let arguments = json!({"node": "boreas", "command": command, "timeout": 5});
    client
        .call("host_exec", confirmed(arguments))
        .failed(&["outcome unknown", "begun-2"]);
    atlas.stand_in("ssh", "echo 'Host key verification failed.' >&2; exit 255");
    exec_on(&client, "boreas", "true").failed(&[
        "boreas",
        "nothing was run",
        "Host key verification failed",
    ]);
}

#[test]
fn a_host_without_etc_pve_still_runs_commands() {
    let (site, atlas) = SshServer::with_site();
    let client = site.start(&[]);
    exec_on(&client, "boreas", "true").failed(&["boreas", "no cluster"]);
    std::fs::remove_dir_all(atlas.path("/etc/pve")).unwrap();
    exec(&client, "true").ok(&["atlas"]);
    exec_on(&client, "boreas", "true").failed(&["boreas", "pve-cluster"]);
}

#[test]
fn any_text_survives_every_shell_on_the_way() {
    let (site, atlas, boreas) = cluster();
    atlas.set_guests(&[(201, "boreas", "lxc")]);
    let client = site.start(&[]);
    let config = Config {
        cases: 20,
        rng_seed: RngSeed::Fixed(22),
        failure_persistence: None,
        ..Config::default()
    };
    let texts = r#"(['"\\$`!*;&|<>(){}#~% \n\t-]|\PC){0,40}"#;
    let survives = |text: String| {
        let command = format!("printf %s '{}' >copy", text.replace('\'', r"'\''"));
        let reply = exec(&client, &command);
        prop_assert_eq!(
            atlas.read("/srv/copy"),
            Some(text.clone()),
            "{}",
            reply.text
        );
        let reply = client.call(
            "lxc_exec",
            confirmed(json!({"vmid": 201, "command": command})),
        );
        prop_assert_eq!(boreas.read("/srv/copy"), Some(text), "{}", reply.text);
        Ok(())
    };
    TestRunner::new(config).run(&texts, survives).unwrap();
}
