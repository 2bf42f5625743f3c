//! Settings for the REST API.

use std::path::PathBuf;
use std::time::Duration;

use secrecy::SecretString;

use super::Address;
use super::values::{Values, invalid};
use crate::error::{Error, Result};

#[derive(Debug, Clone)]
pub struct ApiSettings {
    /// Never empty. Tried in turn when one cannot be reached.
    pub hosts: Vec<Address>,
    /// `user@realm`.
    pub user: String,
    pub token_name: String,
    pub token_value: SecretString,
    pub trust: Trust,
    pub timeout: Duration,
}

/// What makes a server's certificate acceptable.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Trust {
    Any,
    SystemRoots,
    CaFile(PathBuf),
    /// SHA-256 digests of the accepted certificates.
    Pins(Vec<[u8; 32]>),
}

impl ApiSettings {
    /// `hint` says where settings were looked for.
    pub(super) fn read(values: &Values, hint: &str) -> Result<Self> {
        let token = values.text("PROXMOX_TOKEN_NAME");
        let (owner, token_name) = match token.and_then(|id| id.split_once('!')) {
            Some((owner, name)) => (Some(owner), Some(name)),
            None => (None, token),
        };
        let required = [
            ("PROXMOX_HOST", values.list("PROXMOX_HOST").next()),
            ("PROXMOX_USER", values.text("PROXMOX_USER").or(owner)),
            ("PROXMOX_TOKEN_NAME", token_name),
            ("PROXMOX_TOKEN_VALUE", values.text("PROXMOX_TOKEN_VALUE")),
        ];
        let [Some(_), Some(user), Some(token_name), Some(token_value)] =
            required.map(|(_, value)| value)
        else {
            let missing: Vec<_> = required
                .iter()
                .filter(|(_, value)| value.is_none())
                .map(|(name, _)| *name)
                .collect();
            return Err(Error::failed(format!(
                "Missing settings: {}. {hint}",
                missing.join(", ")
            )));
        };
        if !user.contains('@') || user.contains(['!', '=']) || user.contains(char::is_whitespace) {
            return Err(invalid(
                "PROXMOX_USER",
                "a user with its realm, such as root@pam",
            ));
        }
        if owner.is_some_and(|owner| owner != user) {
            return Err(invalid(
                "PROXMOX_TOKEN_NAME",
                "a token of the user in PROXMOX_USER",
            ));
        }
        if token_name.is_empty()
            || !token_name
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        {
            return Err(invalid(
                "PROXMOX_TOKEN_NAME",
                "a token id, such as mcp or root@pam!mcp",
            ));
        }
        if !token_value.chars().all(|c| c.is_ascii_graphic()) {
            return Err(invalid(
                "PROXMOX_TOKEN_VALUE",
                "the token's secret, with no spaces or accents",
            ));
        }
        Ok(Self {
            hosts: hosts(values)?,
            user: user.to_owned(),
            token_name: token_name.to_owned(),
            // Pasted whole, a token reads `user@realm!name=secret`.
            token_value: token_value
                .split_once(&format!("!{token_name}="))
                .map_or(token_value, |(_, secret)| secret)
                .into(),
            trust: Trust::read(values)?,
            timeout: values.timeout("PROXMOX_TIMEOUT")?,
        })
    }

    /// `user@realm!name`.
    pub fn token_id(&self) -> String {
        format!("{}!{}", self.user, self.token_name)
    }
}

fn hosts(values: &Values) -> Result<Vec<Address>> {
    let port = values.port("PROXMOX_PORT", 8006)?;
    values
        .list("PROXMOX_HOST")
        .map(|host| Address::parse(host, port))
        .collect::<Option<_>>()
        .ok_or_else(|| {
            invalid(
                "PROXMOX_HOST",
                "host names, IP addresses or URLs, separated by commas",
            )
        })
}

impl Trust {
    pub(super) fn read(values: &Values) -> Result<Self> {
        let verify = values.flag("PROXMOX_VERIFY_SSL")?;
        let pins: Vec<_> = values
            .list("PROXMOX_TLS_FINGERPRINT")
            .map(parse_fingerprint)
            .collect::<Option<_>>()
            .filter(|pins: &Vec<_>| {
                !pins.is_empty() || values.text("PROXMOX_TLS_FINGERPRINT").is_none()
            })
            .ok_or_else(|| {
                invalid(
                    "PROXMOX_TLS_FINGERPRINT",
                    "SHA-256 fingerprints (64 hex digits each), separated by commas",
                )
            })?;
        match (values.path("PROXMOX_CA_FILE"), pins.is_empty()) {
            (Some(_), false) => Err(invalid(
                "PROXMOX_CA_FILE",
                "either it or PROXMOX_TLS_FINGERPRINT, not both",
            )),
            (Some(path), true) => Ok(Self::CaFile(path)),
            (None, false) => Ok(Self::Pins(pins)),
            (None, true) if verify => Ok(Self::SystemRoots),
            (None, true) => Ok(Self::Any),
        }
    }
}

/// Also takes what `openssl x509 -fingerprint` prints: `sha256 Fingerprint=AB:CD:...`.
fn parse_fingerprint(text: &str) -> Option<[u8; 32]> {
    let digits = text.rsplit('=').next()?.to_ascii_lowercase();
    let digits = digits.trim_start_matches("sha256").replace([':', ' '], "");
    hex::decode(digits).ok()?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    const BASE: &str =
        "PROXMOX_HOST=a, b:9\nPROXMOX_TOKEN_NAME=mcp@pve!agent\nPROXMOX_TOKEN_VALUE=s3cret\n";

    fn read(more: &str) -> Result<ApiSettings> {
        ApiSettings::read(&Values::of(&format!("{BASE}{more}")), "")
    }

    #[test]
    fn a_full_token_id_supplies_the_user() {
        let settings = read("").unwrap();
        assert_eq!(settings.token_id(), "mcp@pve!agent");
        assert_eq!(
            settings
                .hosts
                .iter()
                .map(|host| host.port)
                .collect::<Vec<_>>(),
            [8006, 9]
        );
        assert!(!format!("{settings:?}").contains("s3cret"));
    }

    #[test]
    fn a_bad_value_is_named_and_not_echoed() {
        for line in [
            "PROXMOX_USER=oops",
            "PROXMOX_PORT=oops",
            "PROXMOX_TIMEOUT=oops",
            "PROXMOX_VERIFY_SSL=oops",
            "PROXMOX_TLS_FINGERPRINT=oops",
            "PROXMOX_TOKEN_VALUE=oops oops",
        ] {
            let error = read(line).unwrap_err().to_string();
            assert!(
                error.contains(line.split('=').next().unwrap()) && !error.contains("oops"),
                "{error}"
            );
        }
    }

    #[test]
    fn a_pin_turns_checking_on() {
        let pin = format!(
            "PROXMOX_VERIFY_SSL=false\nPROXMOX_TLS_FINGERPRINT=sha256 Fingerprint={}AB",
            "AB:".repeat(31)
        );
        assert_eq!(read(&pin).unwrap().trust, Trust::Pins(vec![[0xab; 32]]));
    }
}
