//! What can go wrong with a request, and what to tell the admin about it.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;

use super::lenient;
use crate::error::Error;
use crate::render::{inline, listed};

#[derive(Debug, Clone, thiserror::Error)]
pub enum ApiError {
    /// Nothing left this machine: a bad setting, or a host that could not be reached.
    #[error("{0}")]
    NotSent(String),
    #[error("Request timed out after {}s. Check the node's load, or raise PROXMOX_TIMEOUT.", .0.as_secs_f64())]
    TimedOut(Duration),
    /// One part of a report was given up on.
    #[error("no answer within {}s", .0.as_secs_f64())]
    Slow(Duration),
    #[error("The connection to {0} broke before the answer was complete.")]
    Lost(String),
    #[error("The API's answer could not be read: {0}.")]
    Garbled(String),
    #[error("{}", explain(*code, text))]
    Status { code: u16, text: String },
}

impl ApiError {
    /// Proxmox's own words: from the body where it has them, else from the status line.
    pub(super) fn from_reply(code: u16, phrase: &str, body: &str) -> Self {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Body {
            message: String,
            errors: BTreeMap<String, String>,
        }

        let body = body.trim();
        let Body { message, errors } = lenient::parse(body).unwrap_or_default();
        let plain = if body.starts_with(['{', '<']) {
            ""
        } else {
            body
        };
        let headline = [message.trim(), plain, phrase]
            .into_iter()
            .find(|text| !text.is_empty())
            .unwrap_or_default();
        let details = listed(
            errors
                .iter()
                .map(|(name, why)| format!("{name}: {}", why.trim())),
        );
        Self::Status {
            code,
            text: format!("{headline} {details}").trim_end().to_owned(),
        }
    }

    pub fn status(&self) -> Option<u16> {
        match self {
            Self::Status { code, .. } => Some(*code),
            _ => None,
        }
    }

    /// Whether Proxmox rejected the request with these words.
    pub fn says(&self, words: &str) -> bool {
        matches!(self, Self::Status { text, .. } if text.contains(words))
    }

    /// Whether no token at all may do this.
    pub fn is_root_only(&self) -> bool {
        self.status() == Some(403) && self.says("!= root@pam")
    }

    /// Whether a write that failed this way may have been carried out all the same.
    pub fn leaves_outcome_unknown(&self) -> bool {
        match self {
            Self::NotSent(_) => false,
            Self::Status { code, .. } => matches!(code, 502 | 504 | 596..=599),
            _ => true,
        }
    }
}

fn explain(code: u16, text: &str) -> String {
    let text = inline(text);
    let text = text.trim_end_matches('.');
    match code {
        300..=399 => format!(
            "The API redirected (HTTP {code}), which is never followed. Point PROXMOX_HOST and \
             PROXMOX_PORT at Proxmox itself."
        ),
        401 => "Authentication failed. Check PROXMOX_TOKEN_VALUE. PROXMOX_USER and \
                PROXMOX_TOKEN_NAME must name that token, and it must not have expired."
            .to_owned(),
        403 if text.contains("!= root@pam") => format!(
            "Permission denied. Token lacks privileges. {text}: only the root@pam login may do \
             this, never a token."
        ),
        403 => format!(
            "Permission denied. Token lacks privileges. {text}. `proxmox-mcp doctor` prints the \
             commands that grant them."
        ),
        500 if text.contains("hostname lookup") => {
            format!("There is no such node ({text}). proxmox_list_nodes names them.")
        }
        501 => format!("This Proxmox version does not take the request (HTTP 501): {text}."),
        595 => format!("The node cannot be reached and may be offline (HTTP 595, {text})."),
        596..=599 => format!("The node stopped answering (HTTP {code}, {text})."),
        _ => format!("Proxmox answered HTTP {code}: {text}."),
    }
}

impl From<ApiError> for Error {
    fn from(error: ApiError) -> Self {
        Self::Failed(error.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cause_is_found_wherever_proxmox_put_it() {
        for (phrase, body, expected) in [
            (
                "first line",
                r#"{"data":null,"message":"VM is locked\n"}"#,
                "VM is locked.",
            ),
            ("VM is locked", r#"{"data":null}"#, "VM is locked."),
            (
                "Verification failed.",
                r#"{"errors":{"vmid":"taken\n"}}"#,
                "Verification failed. vmid: taken.",
            ),
            ("Bad Gateway", "<html>", "Bad Gateway."),
            ("", "plain words", "plain words."),
        ] {
            assert_eq!(
                ApiError::from_reply(500, phrase, body).to_string(),
                format!("Proxmox answered HTTP 500: {expected}")
            );
        }
    }
}
