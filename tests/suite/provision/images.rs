//! Listing and downloading templates and images.

use serde_json::json;

use crate::support::site::{Site, confirmed, with};

#[test]
fn a_download_goes_by_the_files_name_and_carries_its_checksum() {
    let (site, client) = Site::with_all_tools();
    let download = |more| {
        client.call(
            "download_image",
            with(
                &confirmed(json!({"node": "alder", "wait_seconds": 30})),
                more,
            ),
        )
    };
    let digest = "ab".repeat(32);
    let image = json!({"url": "https://images.example/os.img?v=2", "checksum": format!("{} *os.img", digest.to_uppercase())});
    download(image.clone()).ok(&["local:import/os.qcow2", "sha256"]);
    let expected = [
        ("content", "import"),
        ("filename", "os.qcow2"),
        ("checksum", &digest),
        ("checksum-algorithm", "sha256"),
    ];
    site.cluster
        .only_write()
        .is("POST /nodes/alder/storage/local/download-url", &expected);

    site.cluster.forget_requests();
    download(image).ok(&["Nothing was done", "not compared"]);
    for (more, why) in [
        (json!({"url": "file:///srv/os.iso"}), "http"),
        (
            json!({"url": "https://me:plum@images.example/os.iso"}),
            "login",
        ),
        (
            json!({"url": "https://images.example/os.raw.xz"}),
            "filename",
        ),
        (
            json!({"url": "https://images.example/os.iso", "filename": "../os.iso"}),
            "file name",
        ),
        (
            json!({"url": "https://images.example/os.iso", "checksum": "abc123"}),
            "digest",
        ),
        (json!({"name": "plan9"}), "downloadable"),
        (json!({}), "either"),
    ] {
        download(more).failed(&[why]).omits(&["plum"]);
    }
    site.cluster.assert_no_writes();
}

#[test]
fn a_container_template_is_found_and_fetched_by_name() {
    let (site, client) = Site::with_all_tools();
    let template = "rockylinux-9-default_20240912_amd64.tar.xz";
    client
        .call(
            "list_templates",
            json!({"downloadable": true, "search": "ROCKY"}),
        )
        .ok(&[template, "rocky-9"])
        .omits(&["alpine"]);
    client
        .call(
            "download_image",
            confirmed(json!({"node": "alder", "name": "rockylinux-9-default"})),
        )
        .ok(&["started"]);
    site.cluster.only_write().is(
        "POST /nodes/alder/aplinfo",
        &[("storage", "local"), ("template", template)],
    );
}

#[test]
fn a_list_without_storage_privileges_is_partial() {
    let (site, client) = Site::with_all_tools();
    site.cluster.state().deny(&["Datastore.Audit"]);
    client
        .call("list_templates", json!({}))
        .ok(&["ubuntu-base", "partial", "Datastore.Audit"]);
}

#[test]
fn templates_are_counted_by_kind() {
    let (_site, client) = Site::with_all_tools();
    client
        .call("list_templates", json!({}))
        .ok(&["1 VM template, 1 cloud image, 1 container template."]);
    client
        .call("list_templates", json!({"downloadable": true}))
        .ok(&["6 cloud images, "]);
}
