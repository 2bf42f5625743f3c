//! Logging in, host keys, and the life of a connection.

use russh::MethodKind;
use russh::keys::HashAlg;
use russh::keys::ssh_key::LineEnding;
use serde_json::json;

use super::exec;
use crate::support::site::{Site, confirmed};
use crate::support::ssh::{PASSWORD, SshServer, client_key, key};

#[test]
fn without_a_credential_the_settings_are_named() {
    let (_site, client) = Site::started();
    exec(&client, "true").failed(&[
        "PROXMOX_SSH_KEY_PATH",
        "PROXMOX_SSH_AGENT",
        "PROXMOX_SSH_PASSWORD",
    ]);
}

#[test]
fn a_key_saved_on_windows_logs_in() {
    let (site, atlas) = SshServer::with_site();
    let text = client_key().to_openssh(LineEnding::CRLF).unwrap();
    atlas.write("/client/id", format!("\u{feff}{}", *text));
    exec(&site.start(&[]), "hostname").ok(&["atlas"]);
}

#[test]
fn a_key_that_does_not_work_says_why() {
    let (site, atlas) = SshServer::with_site();
    let client = site.start(&[]);
    atlas.write("/client/id", client_key().public_key().to_string());
    exec(&client, "true").failed(&["public key", ".pub"]);
    atlas.write("/client/id", key(9).to_openssh(LineEnding::LF).unwrap());
    exec(&client, "true").failed(&["authentication failed", "root", "authorized_keys"]);
    assert_eq!(atlas.logins(), 0);
}

#[test]
fn a_password_is_given_plainly_or_at_a_prompt() {
    for method in [MethodKind::Password, MethodKind::KeyboardInteractive] {
        let (site, atlas) = SshServer::with_site();
        atlas.state().methods = vec![method];
        let with = |password| {
            site.start(&[
                ("PROXMOX_SSH_KEY_PATH", ""),
                ("PROXMOX_SSH_PASSWORD", password),
            ])
        };
        exec(&with(PASSWORD), "hostname").ok(&["atlas"]);
        let mistaken = with("hunter2");
        exec(&mistaken, "true")
            .failed(&["PROXMOX_SSH_PASSWORD"])
            .omits(&["hunter2"]);
        assert!(!mistaken.log().contains("hunter2"));
    }
}

#[test]
fn an_unproven_host_gets_no_login() {
    let (site, atlas) = SshServer::with_site();
    let client = site.start(&[]);
    let right = atlas.known_hosts_line();
    let fingerprint = atlas
        .state()
        .host_key
        .fingerprint(HashAlg::Sha256)
        .to_string();
    let other = key(9).public_key().to_string();
    for (file, cause) in [
        (String::new(), "not known"),
        (format!("# old\n[127.0.0.?]:* {other}"), "line 2"),
        (format!("{right}@revoked {right}"), "revoked"),
        (format!("@cert-authority * {other}"), "no certificate"),
    ] {
        atlas.write("/client/known_hosts", file);
        exec(&client, "true").failed(&["host key", &fingerprint, cause]);
    }
    assert_eq!(atlas.logins(), 0);
}

#[test]
fn the_line_in_the_error_mends_it_without_a_restart() {
    let (site, atlas) = SshServer::with_site();
    let client = site.start(&[]);
    atlas.write("/client/known_hosts", "");
    let line = exec(&client, "true").line("[127.0.0.1]:").text;
    atlas.write("/client/known_hosts", format!("\u{feff}{line}\r\n"));
    exec(&client, "hostname").ok(&["atlas"]);
}

#[test]
fn one_login_serves_a_burst_even_where_sessions_are_few() {
    for max_sessions in [10, 2] {
        let (site, atlas) = SshServer::with_site();
        atlas.state().max_sessions = max_sessions;
        let client = site.start(&[]);
        let begin = |n| {
            client.begin(
                "host_exec",
                confirmed(json!({"command": format!("echo call-$((100 + {n}))")})),
            )
        };
        for (n, call) in Vec::from_iter((0..25).map(begin)).into_iter().enumerate() {
            client.finish(call).ok(&[&format!("call-{}", 100 + n)]);
        }
        assert_eq!((atlas.logins(), atlas.received("echo call-")), (1, 25));
    }
}

#[test]
fn a_burst_shares_one_failure_and_the_next_call_tries_again() {
    let (site, atlas) = SshServer::with_site();
    atlas.state().is_mute = true;
    let client = site.start(&[("PROXMOX_SSH_TIMEOUT", "3")]);
    let begin = |_| client.begin("host_read_exec", json!({"command": "hostname"}));
    for call in Vec::from_iter((0..25).map(begin)) {
        client
            .finish(call)
            .failed(&["Cannot connect to 127.0.0.1", "timed out"]);
    }
    assert_eq!(atlas.state().sockets.len(), 1);
    atlas.state().is_mute = false;
    exec(&client, "hostname").ok(&["atlas"]);
}

#[test]
fn an_interrupted_command_has_an_unknown_outcome_and_is_not_run_again() {
    let (site, atlas) = SshServer::with_site();
    let client = site.start(&[]);
    let command = "echo run >>/srv/runs; sleep 5";
    let call = client.begin("host_exec", confirmed(json!({"command": command})));
    atlas.await_file("/srv/runs");
    atlas.drop_connections();
    client.finish(call).failed(&["outcome unknown"]);
    exec(&client, "hostname").ok(&["atlas"]);
    assert_eq!(atlas.read("/srv/runs").unwrap(), "run\n");
    assert_eq!((atlas.logins(), atlas.received("echo run")), (2, 1));
}

#[test]
fn a_login_that_died_while_idle_is_replaced_unnoticed() {
    let (site, atlas) = SshServer::with_site();
    let client = site.start(&[]);
    for logins in 1..=3 {
        exec(&client, "hostname").ok(&["atlas"]);
        assert_eq!(atlas.logins(), logins);
        atlas.drop_connections();
    }
}

#[test]
fn a_server_that_opens_no_session_runs_nothing() {
    let (site, atlas) = SshServer::with_site();
    atlas.state().max_sessions = 0;
    exec(&site.start(&[]), "true").failed(&["MaxSessions", "nothing was run"]);
}
