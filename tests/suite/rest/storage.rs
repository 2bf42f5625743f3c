//! Storages, disks, LVM and ZFS pools.

use serde_json::json;

use super::{awaited, on_alder};
use crate::support::cluster::Action;
use crate::support::site::{Site, accepting_loss, confirmed};

#[test]
fn a_storage_of_another_node_is_no_fault() {
    let (site, client) = Site::started();
    site.cluster.state().storage("filer").active = false;
    let list = client
        .call("list_storage", json!({"node": "birch"}))
        .ok(&["225.0 GiB"]);
    list.line("filer").says(&["inactive"]);
    assert!(
        !list.has("| thin") || !list.line("| thin").has("inactive"),
        "{}",
        list.text
    );
}

#[test]
fn usage_takes_several_content_types_and_honours_top_n() {
    let (_site, client) = Site::started();
    let usage = |more| client.call("storage_usage_detail", on_alder(more));
    usage(json!({"storage": "local", "content_filter": "iso,backup"}))
        .ok(&["alpine-3.22.iso", "vzdump-"])
        .omits(&["noble-cloud"]);
    usage(json!({"storage": "flash"})).ok(&["vm-110-disk-0", "provisioned"]);
    let largest = usage(json!({"storage": "flash", "top_n": 1, "response_format": "json"}))
        .json()
        .to_string();
    assert_eq!(largest.matches("volid").count(), 1, "{largest}");
    assert!(largest.contains("vm-110-disk-0"), "{largest}");
    usage(json!({"storage": "local/../flash"})).failed(&["storage"]);
}

#[test]
fn isos_and_definitions_are_listed() {
    let (_site, client) = Site::started();
    client
        .call("list_isos", on_alder(json!({})))
        .ok(&["local:iso/alpine-3.22.iso"])
        .omits(&["vztmpl"]);
    let list = client.call("list_cluster_storage", json!({})).ok(&[]);
    list.line("| filer").says(&["filer.example", "/srv/pve"]);
    list.line("| vault").says(&["vault.example", "offsite"]);
}

#[test]
fn disks_show_their_verdict_and_the_life_they_have_left() {
    let (_site, client) = Site::started();
    let list = client
        .call("list_disks", on_alder(json!({})))
        .ok(&["left"])
        .omits(&["nvme0n1p3"]);
    list.line("| /dev/sdb").says(&["FAILED"]);
    list.line("INTEL").says(&["71"]);
    client
        .call("list_disks", on_alder(json!({"include_partitions": true})))
        .ok(&["nvme0n1p3"]);
    let smart = |disk| client.call("get_disk_smart", on_alder(json!({"disk": disk})));
    smart("/dev/sdb")
        .ok(&["FAILED", "33 (Min/Max 19/47)"])
        .line("51872")
        .says(&["NOW"]);
    smart("/dev/nvme0n1").ok(&["Percentage Used"]);
}

#[test]
fn volume_groups_and_thin_pools_show_real_usage() {
    let (_site, client) = Site::started();
    client
        .call("list_lvm", on_alder(json!({})))
        .ok(&["vg0", "/dev/sdc", "960.0 GiB"]);
    client
        .call("list_lvm_thin", on_alder(json!({})))
        .ok(&[])
        .line("vg0")
        .says(&["225.0 GiB", "25", "10"]);
    client
        .call("list_lvm_thin", json!({"node": "birch"}))
        .ok(&["0 thin pools"]);
}

#[test]
fn a_sick_pool_comes_with_its_explanation() {
    let (_site, client) = Site::started();
    client
        .call("list_zfs", on_alder(json!({})))
        .ok(&[])
        .line("bulk")
        .says(&["DEGRADED"]);
    let pool = |name| client.call("get_zfs_pool", on_alder(json!({"name": name})));
    pool("bulk")
        .ok(&["persistent errors", "Replace the faulted device", "spares"])
        .line("/dev/sdb1")
        .says(&["FAULTED", "58"]);
    pool("absent").failed(&["absent"]);
}

#[test]
fn a_gpt_is_written_with_a_post_and_only_to_a_blank_disk() {
    let (site, client) = Site::started();
    let prepare = |action, disk| {
        client.call(
            "disk_prepare",
            accepting_loss(on_alder(
                json!({"action": action, "disk": disk, "via": "api"}),
            )),
        )
    };
    prepare("init_gpt", "/dev/sde").ok(&[]);
    site.cluster
        .only_write()
        .is("POST /nodes/alder/disks/initgpt", &[("disk", "/dev/sde")]);
    prepare("init_gpt", "/dev/sdc").failed(&["/dev/sdc"]);
    prepare("wipe", "/dev/sde").failed(&["root@pam"]);
}

#[test]
fn pools_and_groups_are_created_with_their_storage() {
    let (site, client) = Site::started();
    let mirror = json!({"action": "create", "name": "pair", "raidlevel": "mirror", "devices": ["/dev/sde", "/dev/sdf"]});
    client
        .call("zfs_pool_manage", awaited(on_alder(mirror)))
        .ok(&[]);
    site.cluster.only_write().is(
        "POST /nodes/alder/disks/zfs",
        &[
            ("devices", "/dev/sde,/dev/sdf"),
            ("ashift", "12"),
            ("compression", "lz4"),
            ("add_storage", "1"),
        ],
    );
    site.cluster.reset();
    client.call("lvm_manage", awaited(on_alder(json!({"action": "create_thin", "name": "slim", "device": "/dev/sdf", "add_storage": false})))).ok(&[]);
    site.cluster.only_write().is(
        "POST /nodes/alder/disks/lvmthin",
        &[("name", "slim"), ("device", "/dev/sdf")],
    );
    assert!(!site.cluster.state().storages.contains_key("slim"));
}

#[test]
fn a_layout_that_cannot_work_is_not_sent() {
    let (site, client) = Site::started();
    for (tool, arguments, culprit) in [
        (
            "zfs_pool_manage",
            json!({"action": "create", "name": "pair", "devices": ["/dev/sde", "/dev/sdf"]}),
            "single",
        ),
        (
            "zfs_pool_manage",
            json!({"action": "create", "name": "pair", "devices": ["/dev/sde,/dev/sda"]}),
            "devices",
        ),
        (
            "zfs_pool_manage",
            json!({"action": "create", "name": "pair"}),
            "devices",
        ),
        (
            "lvm_manage",
            json!({"action": "create_vg", "name": "vg1"}),
            "device",
        ),
        (
            "lvm_manage",
            json!({"action": "create_vg", "name": "_vg", "device": "/dev/sde"}),
            "name",
        ),
    ] {
        client
            .call(tool, confirmed(on_alder(arguments)))
            .failed(&[culprit]);
    }
    site.cluster.assert_no_writes();
}

#[test]
fn destroying_names_the_guest_disks_that_go_with_it() {
    let (site, client) = Site::started();
    let thin = on_alder(json!({"action": "destroy_thin", "name": "data", "volume_group": "vg0"}));
    client
        .call("lvm_manage", thin.clone())
        .refused(&["vm-114-disk-0"]);
    client
        .call(
            "zfs_pool_manage",
            json!({"node": "birch", "action": "destroy", "name": "flash", "dry_run": true}),
        )
        .ok(&["vm-111-disk-0", "subvol-211-disk-0"])
        .omits(&["vm-110"]);
    site.cluster
        .on("GET", "/content", Action::fail(500, "got timeout"));
    client
        .call("lvm_manage", accepting_loss(thin))
        .failed(&["got timeout"]);
    site.cluster.assert_no_writes();
}

#[test]
fn what_a_guest_has_by_its_path_is_neither_destroyed_nor_overwritten() {
    let site = Site::new();
    let client = site.start(&[("PROXMOX_PROTECTED_GUESTS", "113,213")]);
    site.cluster.state().guests.remove(&114);
    let pool = (
        "zfs_pool_manage",
        json!({"action": "destroy", "name": "idle"}),
    );
    let group = ("lvm_manage", json!({"action": "destroy_vg", "name": "vg0"}));
    let thin = (
        "lvm_manage",
        json!({"action": "destroy_thin", "name": "data", "volume_group": "vg0"}),
    );
    let new_pool = (
        "zfs_pool_manage",
        json!({"action": "create", "name": "new", "devices": ["/dev/sde"]}),
    );
    let new_group = (
        "lvm_manage",
        json!({"action": "create_vg", "name": "new", "device": "/dev/sde"}),
    );
    let gpt = (
        "disk_prepare",
        json!({"action": "init_gpt", "disk": "/dev/sde", "via": "api"}),
    );
    for ((tool, arguments), vmid, key, path, why) in [
        (&pool, 213, "mp0", "/idle/media", "use it by path"),
        (&pool, 213, "mp0", "/mnt/idle/media", "protected guest: 213"),
        (&pool, 113, "scsi1", "/dev/zvol/idle/data", "use it by path"),
        (
            &group,
            113,
            "scsi1",
            "/dev/mapper/vg0-raw",
            "use it by path",
        ),
        (&thin, 113, "scsi1", "/dev/vg0/raw", "protected guest: 113"),
        (&pool, 213, "dev0", "/dev/zvol/idle/raw", "use it by path"),
        (&new_pool, 113, "scsi1", "/dev/sde", "use it by path"),
        (&new_group, 113, "scsi1", "/dev/sde", "use it by path"),
        (&gpt, 113, "scsi1", "/dev/sde", "passed through"),
    ] {
        site.cluster.state().guest(vmid).set(key, path);
        client
            .call(tool, accepting_loss(on_alder(arguments.clone())))
            .refused(&[why, &format!("{path} as {key}")]);
        site.cluster.state().guest(vmid).config.remove(key);
    }
    let raw_lines = json!([["lxc.mount.entry", "/idle/media srv none bind"]]);
    site.cluster
        .state()
        .guest(213)
        .set("lxc", &raw_lines.to_string());
    client
        .call(pool.0, accepting_loss(on_alder(pool.1.clone())))
        .refused(&["/idle/media as lxc"]);
    site.cluster.state().guest(213).config.remove("lxc");
    site.cluster.state().deny(&["VM.Audit"]);
    for (tool, arguments) in [&pool, &group, &thin, &new_pool, &new_group, &gpt] {
        client
            .call(tool, accepting_loss(on_alder(arguments.clone())))
            .refused(&["VM.Audit on /vms"]);
    }
    site.cluster.state().denied.clear();
    site.cluster.assert_no_writes();

    site.cluster
        .state()
        .guest(113)
        .set("scsi1", "/dev/mapper/vg0--old-raw");
    client
        .call(group.0, accepting_loss(on_alder(group.1)))
        .ok(&[]);
    site.cluster
        .on("GET", "/213/config", Action::fail(500, "got timeout"));
    client
        .call(pool.0, accepting_loss(on_alder(pool.1)))
        .refused(&["could not check"]);
}

#[test]
fn a_directory_that_may_lie_on_a_pool_is_named() {
    let site = Site::new();
    let client = site.start(&[("PROXMOX_PROTECTED_GUESTS", "110")]);
    let destroy_with_local_at = |path: &str| {
        site.cluster
            .state()
            .storage("local")
            .config
            .insert("path".into(), path.into());
        let arguments = on_alder(json!({"action": "destroy", "name": "idle"}));
        client.call("zfs_pool_manage", accepting_loss(arguments))
    };
    destroy_with_local_at("/idle/vz").refused(&["protected guest: 110", "is lost"]);
    destroy_with_local_at("/mnt/idle/vz")
        .refused(&["may lie on it: local (/mnt/idle/vz)", "protected"]);
    site.cluster.assert_no_writes();
    destroy_with_local_at("/mnt/pve/idle")
        .ok(&[])
        .omits(&["may lie"]);
}

#[test]
fn removing_a_storage_says_what_is_lost_or_stranded() {
    let (site, client) = Site::started();
    let remove = |storage| json!({"action": "remove", "storage": storage});
    client
        .call("storage_config", confirmed(remove("vault")))
        .refused(&["encryption key", "i_understand_data_loss"]);
    client
        .call("storage_config", remove("filer"))
        .refused(&["113"])
        .omits(&["i_understand_data_loss"]);
    site.cluster.assert_no_writes();
}

#[test]
fn a_directory_is_added_for_the_nodes_named() {
    let (site, client) = Site::started();
    let add = json!({"action": "add_dir", "storage": "dumps", "path": "/srv/dumps", "content": "backup,iso", "nodes": "alder,birch"});
    client.call("storage_config", confirmed(add)).ok(&["dumps"]);
    site.cluster.only_write().is(
        "POST /storage",
        &[
            ("type", "dir"),
            ("path", "/srv/dumps"),
            ("content", "backup,iso"),
            ("nodes", "alder,birch"),
        ],
    );
}
