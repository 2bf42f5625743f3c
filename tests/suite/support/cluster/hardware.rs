//! A node's disks, and the volume groups and pools on them.

use serde_json::{Value, json};

use super::state::GIB;
use super::wire::with;

#[derive(Clone, Default)]
pub struct Hardware {
    pub disks: Vec<Disk>,
    pub volume_groups: Vec<VolumeGroup>,
    pub pools: Vec<Pool>,
}

#[derive(Clone)]
pub struct Disk {
    pub path: String,
    /// `nvme`, `ssd` or `hdd`.
    pub kind: &'static str,
    pub model: String,
    /// `PASSED`, `FAILED!`, `OK` or `UNKNOWN`.
    pub health: &'static str,
    /// Percent of life left.
    pub wearout: Option<u8>,
    /// What uses the whole disk.
    pub used: Option<&'static str>,
    /// What uses each partition.
    pub partitions: Vec<&'static str>,
}

#[derive(Clone)]
pub struct VolumeGroup {
    pub name: String,
    pub device: String,
    pub thin_pool: Option<String>,
}

#[derive(Clone)]
pub struct Pool {
    pub name: String,
    /// The last device of a pool that is not `ONLINE` is faulted.
    pub health: &'static str,
    pub devices: Vec<String>,
}

impl Disk {
    pub(super) fn partition_path(&self, number: usize) -> String {
        format!(
            "{}{}{number}",
            self.path,
            if self.kind == "nvme" { "p" } else { "" }
        )
    }

    pub(super) fn is_used(&self) -> bool {
        self.used.is_some() || !self.partitions.is_empty()
    }

    pub(super) fn rows(&self, with_partitions: bool, smart: bool) -> Vec<Value> {
        // Without its partitions, a disk is said to be used as the first of them is.
        let first_use = self
            .partitions
            .first()
            .map(|used| if with_partitions { "partitions" } else { used });
        let disk = json!({
            "devpath": self.path, "type": self.kind, "vendor": "ATA     ", "model": self.model,
            "serial": format!("SN-{}", self.path.trim_start_matches("/dev/").to_uppercase()),
            "size": 960 * GIB, "rpm": if self.kind == "hdd" { json!("5400") } else { json!(0) },
            "gpt": u8::from(!self.partitions.is_empty()), "osdid": -1, "osdid-list": null,
            "health": if smart { self.health } else { "UNKNOWN" },
            "wearout": self.wearout.filter(|_| smart).map_or(json!("N/A"), Value::from),
        });
        let partitions = self.partitions.iter().zip(1..).filter(|_| with_partitions).map(|(used, number)| {
            json!({"devpath": self.partition_path(number), "parent": self.path, "type": "partition",
                   "gpt": 1, "size": 100 * GIB, "used": used, "osdid": -1})
        });
        std::iter::once(with(disk, json!({"used": self.used.or(first_use)})))
            .chain(partitions)
            .collect()
    }

    pub(super) fn smart(&self) -> Value {
        if self.kind == "nvme" {
            let text = format!(
                "\nTemperature:  38 Celsius\nPercentage Used:  {}%\nUnsafe Shutdowns:  4\n",
                100 - self.wearout.unwrap_or(100)
            );
            return json!({"health": self.health, "type": "text", "text": text, "wearout": self.wearout});
        }
        let (fail, value, raw) = if self.health == "FAILED!" {
            ("NOW", 3, "51872")
        } else {
            ("-", 100, "0")
        };
        json!({"health": self.health, "type": "ata", "attributes": [
            {"id": "  5", "name": "Reallocated_Sector_Ct", "flags": "PO--CK", "fail": fail, "raw": raw,
             "value": value, "normalized": value, "worst": value, "threshold": 10},
            {"id": "194", "name": "Temperature_Celsius", "flags": "-O---K", "fail": "-", "raw": "33 (Min/Max 19/47)",
             "value": 33, "normalized": 33, "worst": 47, "threshold": 0},
        ]})
    }
}

impl VolumeGroup {
    pub(super) fn row(&self) -> Value {
        let (size, free) = (960 * GIB, GIB / 8);
        json!({"name": self.name, "leaf": 0, "size": size, "free": free, "lvcount": u8::from(self.thin_pool.is_some()),
               "children": [{"name": self.device, "leaf": 1, "size": size, "free": free}]})
    }

    /// A quarter of the data and a tenth of the metadata are in use.
    pub(super) fn thin_row(&self) -> Option<Value> {
        Some(
            json!({"vg": self.name, "lv": self.thin_pool.as_ref()?, "lv_type": "t", "lv_size": 900 * GIB, "used": 225 * GIB,
                    "metadata_size": 10 * GIB, "metadata_used": GIB, "ctime": "1740000000"}),
        )
    }
}

impl Pool {
    pub(super) fn row(&self) -> Value {
        json!({"name": self.name, "health": self.health, "size": 928 * GIB, "alloc": 232 * GIB, "free": 696 * GIB, "frag": 7, "dedup": 1})
    }

    pub(super) fn detail(&self) -> Value {
        let sick = self.health != "ONLINE";
        let vdev = |name: &str, state: &str, more| {
            with(
                json!({"name": name, "state": state, "read": 0, "write": 0, "cksum": 0, "msg": "", "leaf": 1}),
                more,
            )
        };
        let mut members: Vec<_> = self
            .devices
            .iter()
            .map(|device| vdev(device, "ONLINE", Value::Null))
            .collect();
        if let Some(last) = members.last_mut().filter(|_| sick) {
            *last = with(
                last.take(),
                json!({"state": "FAULTED", "read": 58, "cksum": 2.4, "msg": "too many errors"}),
            );
        }
        if members.len() > 1 {
            members = vec![vdev(
                "mirror-0",
                self.health,
                json!({"leaf": 0, "children": members}),
            )];
        }
        let mut children = vec![vdev(
            &self.name,
            self.health,
            json!({"leaf": 0, "children": members}),
        )];
        if sick {
            children.push(json!({"name": "spares", "leaf": 0, "msg": "", "children": [{"name": "/dev/sdz1", "state": "AVAIL", "leaf": 1, "msg": ""}]}));
        }
        with(
            json!({"name": self.name, "state": self.health, "leaf": 0, "errors": "No known data errors", "children": children,
                   "scan": "scrub repaired 0B in 01:12:40 with 0 errors on Sun Mar  8 01:36:41 2026"}),
            json!({"status": sick.then_some("One or more devices are faulted in response to persistent errors."),
                   "action": sick.then_some("Replace the faulted device, or use 'zpool clear' to mark the device repaired.")}),
        )
    }
}
