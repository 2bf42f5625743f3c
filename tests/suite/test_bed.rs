//! The simulated cluster is as strict as Proxmox where other tests rely on that.

use serde_json::Value;

use crate::support::cluster::{Cluster, TOKEN_NAME, TOKEN_VALUE, USER};

fn send(cluster: &Cluster, line: &str, body: &'static str) -> (u16, Value) {
    let (method, path) = line.split_once(' ').unwrap();
    let authority = reqwest::Certificate::from_pem(cluster.ca_pem.as_bytes()).unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    runtime.block_on(async {
        let client = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([authority])
            .build()
            .unwrap();
        let request = client
            .request(
                method.parse().unwrap(),
                format!("https://{}/api2/json{path}", cluster.address()),
            )
            .header(
                "Authorization",
                format!("PVEAPIToken={USER}!{TOKEN_NAME}={TOKEN_VALUE}"),
            );
        let response = request.body(body).send().await.unwrap();
        let status = response.status().as_u16();
        (
            status,
            serde_json::from_slice(&response.bytes().await.unwrap()).unwrap_or_default(),
        )
    })
}

#[test]
fn it_rejects_what_proxmox_rejects() {
    let cluster = Cluster::start();
    for (line, body, status) in [
        ("GET /nodes/alder/journal?lastentries=1", "", 200),
        ("GET /nodes/cedar/status", "", 595),
        ("GET /nodes/alder/qemu/111/config", "", 500),
        ("GET /cluster/nextid?vmid=112", "", 400),
        (
            "GET /nodes/alder/storage/local/content?content=iso,backup",
            "",
            400,
        ),
        ("PUT /nodes/alder/disks/initgpt", "disk=/dev/sde", 501),
        ("PUT /nodes/alder/disks/wipedisk", "disk=/dev/sde", 403),
        (
            "DELETE /nodes/birch/qemu/111/snapshot/golden",
            "force=1",
            501,
        ),
        (
            "POST /nodes/alder/qemu/900/clone",
            "newid=150&full=true",
            400,
        ),
        ("POST /nodes/alder/vzdump", "vmid=110&compress=none", 400),
        (
            "PUT /nodes/alder/qemu/110/config",
            "cores=4&digest=stale",
            500,
        ),
    ] {
        assert_eq!(send(&cluster, line, body).0, status, "{line}");
    }
}

#[test]
fn a_backup_on_the_wrong_node_says_ok_and_does_nothing() {
    let cluster = Cluster::start();
    assert_eq!(
        send(&cluster, "POST /nodes/alder/vzdump", "vmid=111").1["data"],
        "OK"
    );
    assert!(cluster.state().tasks.history.is_empty());
}
