//! What verifying a log finds.

use serde_json::{Map, Value};

use super::line::MAX_LINE;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Report {
    pub status: Status,
    /// Lines that are not blank.
    pub total: u64,
    /// Lines whose hash and link hold, also after a bad one.
    pub chained: u64,
    /// Lines without a hash before the chain begins.
    pub unverified: u64,
    /// Lines that a crash cut short.
    pub torn: u64,
    pub first_torn_line: Option<u64>,
    pub last_hash: Option<String>,
    /// The last entries, oldest first.
    pub tail: Vec<Record>,
}

impl Report {
    pub(super) fn absent() -> Self {
        Self {
            status: Status::Absent,
            ..Self::default()
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Status {
    /// There is no file.
    Absent,
    #[default]
    Intact,
    /// `line` is the first bad one, counted from 1.
    Broken { line: u64, fault: Fault },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("its hash does not match its content, so it was edited")]
    Edited,
    #[error(
        "its hash does not match its content: it was edited, or the key may have changed \
         (PROXMOX_AUDIT_HMAC_KEY)"
    )]
    EditedOrOtherKey,
    #[error(
        "it is hashed without a key: it was forged, or the key may have changed \
         (PROXMOX_AUDIT_HMAC_KEY was not set when it was written)"
    )]
    Unkeyed,
    #[error("it does not follow the line before it, so lines were removed, added or moved")]
    OutOfOrder,
    #[error("it has no hash, though the chain had begun")]
    Unhashed,
    #[error("it is not a well-formed chained entry")]
    Damaged,
    #[error("it is incomplete, and not as a crash left it")]
    Incomplete,
    #[error("the torn line that it records has been removed")]
    TornLineRemoved,
    #[error("it is longer than {MAX_LINE} bytes")]
    TooLong,
}

/// An entry read back, masked, with long values cut.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Record {
    pub line: u64,
    /// Its own hash and link hold.
    pub is_sound: bool,
    pub fields: Map<String, Value>,
}

impl Record {
    /// The field `name`, or `""` if it is missing or no string.
    pub fn text(&self, name: &str) -> &str {
        let value = self.fields.get(name);
        value.and_then(Value::as_str).unwrap_or_default()
    }
}
