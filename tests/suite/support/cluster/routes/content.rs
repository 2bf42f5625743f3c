//! What a storage holds: listing, deleting and downloading.

use serde_json::{Value, json};

use super::super::state::{DAY, GIB, Volume, now, storage_of};
use super::super::wire::{Answer, Fault, die, list, ok, with};
use super::super::{Request, State};
use super::{backups, nodes, storage};

const CONTENT_TYPES: [&str; 7] = [
    "images", "rootdir", "iso", "vztmpl", "backup", "snippets", "import",
];
const APPLIANCES: [&str; 3] = [
    "ubuntu-24.04-standard_24.04-2_amd64.tar.zst",
    "alpine-3.22-default_20250617_amd64.tar.xz",
    "rockylinux-9-default_20240912_amd64.tar.xz",
];

pub fn route(state: &mut State, request: &Request, node: &str, id: &str, path: &[&str]) -> Answer {
    state.need(&format!("/storage/{id}"), "Datastore.Audit")?;
    let store = storage::usable(state, node, id)?.clone();
    match (request.method.as_str(), path) {
        ("GET", ["status"]) => ok(storage::status(&store, node)),
        // It grows by one GiB a day.
        ("GET", ["rrddata"]) => nodes::history(
            state,
            request,
            |age| json!({"total": store.total, "used": store.used.saturating_sub(age * GIB / DAY)}),
        ),
        ("GET", ["content"]) => index(state, request, node, id),
        ("GET", ["content", name @ ..]) => {
            ok(row(storage::volume(state, node, &full_volid(id, name))?))
        }
        ("DELETE", ["content", name @ ..]) => delete(state, node, full_volid(id, name)),
        (_, ["prunebackups"]) => backups::prune(state, request, node, id),
        ("POST", ["download-url"]) => {
            request.only(
                "url content filename checksum checksum-algorithm verify-certificates compression",
            )?;
            state.need(&format!("/nodes/{node}"), "Sys.AccessNetwork")?;
            request.required("url")?;
            if request.param("checksum").is_some() {
                request.required("checksum-algorithm")?;
            }
            download(
                state,
                node,
                id,
                request.required("content")?,
                request.required("filename")?,
            )
        }
        _ => request.not_implemented(),
    }
}

fn full_volid(id: &str, name: &[&str]) -> String {
    let name = name.join("/");
    if name.starts_with(&format!("{id}:")) {
        name
    } else {
        format!("{id}:{name}")
    }
}

fn content_type(text: &str) -> Result<&'static str, Fault> {
    let known = CONTENT_TYPES.into_iter().find(|known| *known == text);
    known.ok_or_else(|| {
        Fault::parameter(
            "content",
            format!("invalid format - invalid content type '{text}'"),
        )
    })
}

fn guest_disks(state: &State, node: &str, id: &str) -> Vec<Volume> {
    let shared = state.storages[id].is_shared();
    let guests = state
        .guests
        .values()
        .filter(|guest| shared || guest.node == node);
    guests
        .flat_map(|guest| {
            guest
                .disks()
                .filter(|(_, volid, _)| storage_of(volid) == id)
                .map(|(_, volid, size)| Volume {
                    volid: volid.to_owned(),
                    content: if guest.is_vm() { "images" } else { "rootdir" },
                    vmid: Some(guest.vmid),
                    size,
                    ..Volume::default()
                })
        })
        .collect()
}

/// Backups and disks that the token may not change are left out without a word.
fn is_visible(state: &State, volume: &Volume) -> bool {
    state.may("Datastore.Allocate")
        || match volume.content {
            "backup" => state.may("Datastore.AllocateSpace") && state.may("VM.Backup"),
            "images" | "rootdir" => state.may("VM.Config.Disk"),
            _ => true,
        }
}

fn index(state: &State, request: &Request, node: &str, id: &str) -> Answer {
    request.only("content vmid")?;
    let (content, vmid) = (
        request.param("content").map(content_type).transpose()?,
        request.number("vmid")?,
    );
    let disks = if content.is_none_or(|content| ["images", "rootdir"].contains(&content)) {
        guest_disks(state, node, id)
    } else {
        Vec::new()
    };
    let volumes = state
        .volumes
        .iter()
        .filter(|volume| volume.is_on(node, id))
        .chain(&disks);
    list(
        volumes
            .filter(|volume| {
                content.is_none_or(|content| content == volume.content)
                    && (vmid.is_none() || vmid == volume.vmid)
                    && is_visible(state, volume)
            })
            .map(row),
    )
}

fn row(volume: &Volume) -> Value {
    let format = match volume.content {
        "backup" if volume.volid.contains("/vm/") => "pbs-vm",
        "backup" if volume.volid.contains("/ct/") => "pbs-ct",
        "backup" if volume.guest_kind() == "qemu" => "vma.zst",
        "backup" => "tar.zst",
        "rootdir" => "subvol",
        _ => volume
            .volid
            .rsplit_once('.')
            .map_or("raw", |(_, suffix)| suffix),
    };
    with(
        json!({"volid": volume.volid, "content": volume.content, "format": format, "size": volume.size}),
        json!({
            "vmid": volume.vmid, "ctime": (volume.ctime > 0).then_some(volume.ctime), "notes": volume.notes,
            "subtype": (volume.content == "backup").then(|| volume.guest_kind()), "protected": volume.protected.then_some(1),
            "verification": volume.verification.map(|state| json!({"state": state})),
        }),
    )
}

/// Takes a guest's disk as readily as a backup.
fn delete(state: &mut State, node: &str, volid: String) -> Answer {
    let id = storage_of(&volid).to_owned();
    state.need(&format!("/storage/{id}"), "Datastore.AllocateSpace")?;
    let is_disk = guest_disks(state, node, &id)
        .iter()
        .any(|disk| disk.volid == volid);
    let protected = !is_disk && storage::volume(state, node, &volid)?.protected;
    state.spawn(node, "imgdel", id, move |state| {
        if protected {
            return Err(format!("cannot remove protected volume '{volid}'"));
        }
        state.volumes.retain(|volume| volume.volid != volid);
        Ok(())
    })
}

fn download(state: &mut State, node: &str, id: &str, content: &str, name: &str) -> Answer {
    state.need(&format!("/storage/{id}"), "Datastore.AllocateTemplate")?;
    let content = content_type(content)?;
    let store = storage::usable(state, node, id)?;
    if !store.holds(content) {
        return die(format!(
            "storage '{id}' is not configured for content-type '{content}'"
        ));
    }
    if content == "import"
        && ![".qcow2", ".raw", ".vmdk", ".ova"]
            .iter()
            .any(|suffix| name.ends_with(suffix))
    {
        return Err(Fault::parameter(
            "filename",
            "invalid filename or wrong extension",
        ));
    }
    let volume = Volume {
        volid: format!("{id}:{content}/{name}"),
        node: (!store.is_shared()).then(|| node.to_owned()),
        content,
        size: GIB / 2,
        ctime: now(),
        ..Volume::default()
    };
    let exists = storage::volume(state, node, &volume.volid).is_ok();
    state.spawn(node, "download", name, move |state| {
        if exists {
            return Err(format!(
                "refusing to override existing file '{}'",
                volume.volid
            ));
        }
        state.volumes.push(volume);
        Ok(())
    })
}

pub fn appliances(state: &mut State, request: &Request, node: &str) -> Answer {
    match request.method.as_str() {
        "GET" => list(APPLIANCES.map(|template| {
            let package = template.split('_').next();
            json!({"template": template, "package": package, "type": "lxc", "section": "system", "os": template.split('-').next(), "headline": package})
        })),
        "POST" if APPLIANCES.contains(&request.required("template")?) => download(state, node, request.required("storage")?, "vztmpl", request.required("template")?),
        "POST" => Err(Fault::parameter("template", "no such template")),
        _ => request.not_implemented(),
    }
}
