//! The guests, in a list and one by one.

use schemars::JsonSchema;
use serde::Deserialize;

use super::Target;
use crate::error::Result;
use crate::proxmox::{Guest, GuestKind, NodeName, Vmid, pick};
use crate::render::{
    Listing, Reply, bullets, bytes, count, duration, facts, inline, listed, paragraphs, percent,
    tally, usage, when,
};
use crate::tool::Context;

#[derive(Deserialize, JsonSchema)]
pub struct Filter {
    node: Option<NodeName>,
    vmid: Option<Vmid>,
    status: Option<Power>,
    guest_type: Option<GuestKind>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Power {
    Running,
    Stopped,
}

/// A paused VM counts as running.
fn power(guest: &Guest) -> Option<Power> {
    match guest.status.as_str() {
        "stopped" => Some(Power::Stopped),
        "unknown" | "" => None,
        _ => Some(Power::Running),
    }
}

impl Filter {
    fn admits(&self, guest: &Guest) -> bool {
        self.node.as_deref().is_none_or(|node| node == guest.node)
            && self.vmid.is_none_or(|vmid| vmid.0 == guest.vmid)
            && self
                .status
                .is_none_or(|status| power(guest) == Some(status))
            && self.guest_type.is_none_or(|kind| kind == guest.kind())
    }
}

pub async fn list(cx: Context, filter: Filter) -> Result<Reply> {
    let (nodes, guests) = tokio::join!(cx.api.nodes(), cx.api.guest_rows());
    let mut guests = cx.api.unless_hidden(guests?, "VM.Audit").await?;
    let nodes = nodes.unwrap_or_default();
    if let (Some(node), false) = (&filter.node, nodes.is_empty()) {
        pick(&nodes, Some(node))?;
    }
    guests.retain(|guest| filter.admits(guest));

    // A dead node's guests look as they last did for five minutes.
    let offline: Vec<_> = nodes
        .iter()
        .filter(|node| !node.may_answer())
        .map(|node| node.name.as_str())
        .collect();
    let live = match (filter.vmid, guests.first()) {
        (Some(_), Some(only)) if !cx.view.is_json() && !offline.contains(&only.node.as_str()) => {
            cx.api.guest_status(only).await.ok()
        }
        _ => None,
    };
    let state = |guest| {
        state(
            guest,
            live.as_deref().map(|status| status.state()),
            &offline,
        )
    };
    let is_odd = |guest| !matches!(state(guest), "running" | "stopped" | "template");
    let troubled = guests
        .iter()
        .filter(|guest| !guest.lock.is_empty() || guest.hastate == "error" || is_odd(guest));
    let troubles: Vec<_> = troubled
        .map(|guest| format!("{}: {}", **guest, listed([state(guest), &marks(guest)])))
        .collect();
    let intro = match guests.len() {
        0 => "No guest matches.".to_owned(),
        number => format!(
            "{}: {}.",
            count(number, "guest"),
            tally(guests.iter().map(|guest| state(guest)))
        ),
    };
    // In a short list, trouble is plain to see in the table.
    let attention = when(
        guests.len() > 25 && !troubles.is_empty() && cx.view.offset == 0,
        format!("Needing attention:\n{}", bullets(&troubles, 1500)),
    );

    let headers = [
        "VMID", "Name", "Type", "Node", "State", "CPU", "Memory", "Up", "Tags",
    ];
    cx.view.list(
        Listing::new(paragraphs([intro, attention])),
        headers,
        &guests,
        |guest| {
            let state = self::state(
                guest,
                live.as_deref().map(|status| status.state()),
                &offline,
            );
            let is_up = power(guest) == Some(Power::Running);
            let (cpu, memory) = match is_up {
                true => (
                    format!("{} of {}", percent(guest.cpu), guest.maxcpu),
                    format!("{} of {}", bytes(guest.mem), bytes(guest.maxmem)),
                ),
                false => (
                    when(guest.maxcpu > 0.0, guest.maxcpu.to_string()),
                    when(guest.maxmem > 0, bytes(guest.maxmem)),
                ),
            };
            [
                guest.vmid.to_string(),
                guest.name.clone(),
                guest.kind().label().to_owned(),
                guest.node.clone(),
                listed([state, &marks(guest)]),
                cpu,
                memory,
                when(is_up, duration(guest.uptime)),
                guest.tags.clone(),
            ]
        },
    )
}

fn state<'a>(guest: &'a Guest, live: Option<&'a str>, offline: &[&str]) -> &'a str {
    if offline.contains(&guest.node.as_str()) {
        "unknown (node offline)"
    } else if guest.template {
        "template"
    } else {
        live.unwrap_or(&guest.status)
    }
}

fn marks(guest: &Guest) -> String {
    listed([
        when(!guest.lock.is_empty(), format!("locked ({})", guest.lock)),
        when(!guest.hastate.is_empty(), format!("HA {}", guest.hastate)),
    ])
}

pub async fn get(cx: Context, target: Target) -> Result<Reply> {
    let guest = target.to_read(&cx.api).await?;
    let status = cx
        .api
        .guest_status(&guest)
        .await
        .map_err(|error| crate::error::Error::failed(format!("{guest}: {error}")))?;
    let running = |text: String| when(status.is_running(), text);
    let or_size = |used: u64, total: u64| {
        if status.is_running() && used > 0 {
            usage(used, total)
        } else {
            when(total > 0, bytes(total))
        }
    };
    let either = |live: &str, listed: &str| if live.is_empty() { listed } else { live }.to_owned();
    cx.view.object(&status, || {
        let state = if status.template || guest.template {
            "a template"
        } else {
            status.state()
        };
        [
            inline(&format!(
                "{guest} is {state}{}.",
                running(format!(", up {}", duration(status.uptime)))
            )),
            facts([
                ("Lock", either(&status.lock, &guest.lock)),
                (
                    "HA",
                    when(
                        status.ha.managed,
                        listed(["managed", &either(&status.ha.state, &guest.hastate)]),
                    ),
                ),
                ("Tags", either(&status.tags, &guest.tags)),
                (
                    "CPU",
                    format!(
                        "{}{} vCPU",
                        running(format!("{} of ", percent(status.cpu))),
                        status.cpus
                    ),
                ),
                ("Memory", or_size(status.mem, status.maxmem)),
                ("Swap", or_size(status.swap, status.maxswap)),
                ("Disk", or_size(status.disk, status.maxdisk)),
                (
                    "Disk I/O",
                    running(format!(
                        "{} read, {} written",
                        bytes(status.diskread),
                        bytes(status.diskwrite)
                    )),
                ),
                (
                    "Network",
                    running(format!(
                        "{} in, {} out",
                        bytes(status.netin),
                        bytes(status.netout)
                    )),
                ),
                ("Guest agent", when(status.agent, "configured")),
            ]),
        ]
    })
}
