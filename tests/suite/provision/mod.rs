//! The provision toolset.

mod images;
mod vms;

use serde_json::Value;

use crate::support::site::Site;

#[test]
fn the_two_toolsets_stay_within_their_share_of_the_tool_list() {
    let tools = Site::new()
        .start(&[("PROXMOX_TOOLSETS", "lifecycle,provision")])
        .tools();
    let size = Value::from_iter(tools.values().cloned()).to_string().len();
    assert!(tools.len() == 10 && size <= 11_000, "{size} bytes");
}
