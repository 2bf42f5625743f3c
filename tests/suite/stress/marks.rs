//! Changes that each carry a number of their own, and the places where those numbers turn up.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::client::Client;
use crate::support::site::confirmed;
use crate::support::stage::Stage;

/// Where the marked commands note that they ran.
const RAN: &str = "/srv/ran";

pub const API_TOOLS: [&str; 4] = ["snapshot", "set_guest_config", "backup_job", "agent_exec"];
pub const SSH_TOOLS: [&str; 3] = ["host_exec", "vm_exec", "lxc_exec"];

pub fn mark(number: usize) -> String {
    format!("mark{number}x")
}

/// Arguments with which `tool` makes one change that carries the mark.
pub fn marked(tool: &str, number: usize) -> Value {
    let mark = mark(number);
    let command = format!("echo {mark} >>{RAN}; echo {mark}");
    confirmed(match tool {
        "snapshot" => json!({"vmid": 111, "action": "create", "snapname": mark, "wait_seconds": 5}),
        "set_guest_config" => json!({"vmid": 114, "set": {"description": mark}}),
        "backup_job" => json!({"action": "update", "id": "weekend", "comment": mark}),
        "agent_exec" => json!({"vmid": 110, "command": format!("echo {mark}")}),
        "vm_exec" => json!({"alias": "shop", "command": command}),
        "lxc_exec" => json!({"vmid": 210, "command": command}),
        _ => json!({"command": command}),
    })
}

fn number_in(text: &str) -> Option<usize> {
    text.split_once("mark")?.1.split_once('x')?.0.parse().ok()
}

pub struct Witness<'a> {
    stage: &'a Stage,
    writes: Arc<Mutex<Vec<usize>>>,
}

impl<'a> Witness<'a> {
    /// Sees each write before the hooks that are already there.
    pub fn new(stage: &'a Stage) -> Self {
        let writes = Arc::<Mutex<Vec<_>>>::default();
        let seen = Arc::clone(&writes);
        stage.site.cluster.hook(move |request| {
            if request.method != "GET" {
                seen.lock()
                    .unwrap()
                    .extend(number_in(&format!("{:?}", request.params)));
            }
            None
        });
        Self { stage, writes }
    }

    /// The marks of the writes that reached the cluster.
    pub fn writes(&self) -> Vec<usize> {
        self.writes.lock().unwrap().clone()
    }

    /// The marks of the commands that ran.
    pub fn commands(&self) -> Vec<usize> {
        let ran = self.stage.host.read(RAN).unwrap_or_default();
        ran.lines().filter_map(number_in).collect()
    }

    /// Asserts that no change was made twice or without its intent in a log, and that the logs
    /// verify. Gives the changes.
    #[track_caller]
    pub fn check(&self, client: &Client) -> BTreeSet<usize> {
        let mut made = BTreeSet::new();
        for (numbers, logs) in [
            (self.writes(), &["api"][..]),
            (self.commands(), &["host", "vm"]),
        ] {
            let intents: BTreeSet<_> = logs.iter().flat_map(|log| self.intents(log)).collect();
            for number in numbers {
                assert!(made.insert(number), "{} was made twice", mark(number));
                assert!(
                    intents.contains(&number),
                    "{} is not in {logs:?}",
                    mark(number)
                );
            }
        }
        client
            .call("audit_verify", json!({}))
            .ok(&["api: INTACT"])
            .omits(&["BROKEN", "not checked"]);
        made
    }

    fn intents(&self, log: &str) -> Vec<usize> {
        let text = std::fs::read_to_string(self.stage.site.audit_path(log)).unwrap_or_default();
        // A kill can tear a line.
        let entries = text
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok());
        entries
            .filter(|entry| entry["phase"] == "intent")
            .filter_map(|entry| number_in(entry["cmd"].as_str()?))
            .collect()
    }

    /// Keeps the cluster, and so its replies, from growing with every change.
    pub fn tidy(&self) {
        let cluster = &self.stage.site.cluster;
        cluster.forget_requests();
        let mut state = cluster.state();
        state.finish_tasks();
        state.tasks.history.clear();
        state.guest(111).snapshots.clear();
    }
}
