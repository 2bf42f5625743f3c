//! Guests registered in `vm_ssh_hosts.json`.

use serde_json::{Value, json};

use crate::support::client::{Client, Reply};
use crate::support::site::{Site, confirmed, with};
use crate::support::ssh::{PASSWORD, SshServer, key};

fn register(site: &Site, guest: &SshServer, more: Value) {
    let entry = json!({"host": "127.0.0.1", "port": guest.port(), "user": "app"});
    site.write(
        "vm_ssh_hosts.json",
        json!({"_comment": "guests", "web": with(&entry, more)}).to_string(),
    );
}

#[track_caller]
fn hostname(client: &Client) -> Reply {
    client.call(
        "vm_exec",
        confirmed(json!({"alias": "web", "command": "hostname"})),
    )
}

#[test]
fn a_guest_is_trusted_on_first_use_only() {
    let (site, atlas) = SshServer::with_site();
    let guest = SshServer::start("one");
    register(&site, &guest, json!({}));
    let client = site.start(&[]);
    client
        .call("vm_exec", json!({"alias": "web", "command": "hostname"}))
        .refused(&["confirm"]);
    hostname(&client).ok(&["web", "one"]);
    let recorded = std::fs::read_to_string(site.folder().join("vm_known_hosts")).unwrap();
    assert_eq!(recorded, guest.known_hosts_line());
    assert_eq!(site.audit("vm").last().unwrap()["alias"], "web");

    guest.state().host_key = key(9);
    guest.drop_connections();
    hostname(&client).failed(&["host key", "vm_known_hosts"]);
    assert_eq!((guest.logins(), atlas.logins()), (1, 0));
}

#[test]
fn a_changed_entry_is_not_served_by_the_old_login() {
    let (site, _atlas) = SshServer::with_site();
    let client = site.start(&[]);
    for guest in [SshServer::start("first"), SshServer::start("second")].iter() {
        register(&site, guest, json!({}));
        hostname(&client).ok(&[]);
        hostname(&client).ok(&[]);
        assert_eq!((guest.logins(), guest.calls("hostname").len()), (1, 2));
    }
}

#[test]
fn a_jump_goes_through_the_host_and_survives_its_restart() {
    let (site, atlas) = SshServer::with_site();
    let guest = SshServer::start("inner");
    register(&site, &guest, json!({"jump": "host"}));
    let client = site.start(&[]);
    hostname(&client).failed(&["through the Proxmox host", "AllowTcpForwarding"]);
    atlas.state().tunnel_ports.push(guest.port());
    hostname(&client).ok(&["inner"]);
    atlas.drop_connections();
    hostname(&client).ok(&["inner"]);
    assert_eq!((atlas.logins(), guest.logins()), (2, 2));
}

#[test]
fn the_hosts_password_is_never_sent_to_a_guest() {
    let (site, _atlas) = SshServer::with_site();
    let guest = SshServer::start("one");
    register(&site, &guest, json!({}));
    let client = site.start(&[
        ("PROXMOX_SSH_KEY_PATH", ""),
        ("PROXMOX_SSH_PASSWORD", PASSWORD),
    ]);
    hostname(&client).failed(&["key_path"]);
    assert!(guest.state().sockets.is_empty());
}

#[test]
fn the_list_shows_good_and_bad_entries_of_a_file_saved_on_windows() {
    let (site, client) = Site::started();
    client
        .call("vm_list_hosts", json!({}))
        .ok(&["vm_ssh_hosts.json"]);
    let text = "\u{feff}{\r\n\"web\": {\"host\": \"web.lan\", \"port\": \"2222\", \"user\": \
                \"app\", \"description\": \"günlük\"},\r\n\"db\": {\"host\": \"db.lan\"}\r\n}";
    site.write(
        "vm_ssh_hosts.json",
        Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes)),
    );
    let list = client
        .call("vm_list_hosts", json!({}))
        .ok(&["line 3", "db has no user"]);
    list.line("web.lan").says(&["2222", "app", "günlük"]);
    let list = client
        .call("vm_list_hosts", json!({"response_format": "json"}))
        .json();
    assert_eq!(
        (&list[0]["alias"], &list[0]["port"]),
        (&json!("web"), &json!(2222))
    );
    client
        .call("vm_read_file", json!({"alias": "mail", "path": "/srv/x"}))
        .failed(&["mail", "web, db"]);
}

#[test]
fn the_example_file_is_valid() {
    let (site, client) = Site::started();
    site.write(
        "vm_ssh_hosts.json",
        include_str!("../../../vm_ssh_hosts.example.json"),
    );
    client
        .call("vm_list_hosts", json!({}))
        .ok(&["web", "db"])
        .omits(&["line "]);
}

#[test]
fn a_file_is_read_by_any_name_up_to_a_limit() {
    let (site, _atlas) = SshServer::with_site();
    let guest = SshServer::start("one");
    register(&site, &guest, json!({}));
    let client = site.start(&[]);
    let path = "/srv/it's $(touch made).conf";
    let read = |more| {
        client.call(
            "vm_read_file",
            with(&json!({"alias": "WEB", "path": path}), more),
        )
    };
    read(json!({})).failed(&["No such file"]);
    guest.write(path, format!("port = 8080\n{}end", "x".repeat(50_000)));
    read(json!({}))
        .ok(&["port = 8080", "xend"])
        .omits(&["max_bytes", "left out"]);
    read(json!({"max_bytes": 11}))
        .ok(&["port = 8080", "max_bytes"])
        .omits(&["xx"]);
    assert_eq!(guest.read("/srv/made"), None);
}
