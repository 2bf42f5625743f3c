//! SSH public keys on their way into a guest.

use russh::keys::PublicKey;
use schemars::JsonSchema;
use serde::Deserialize;

use super::endpoint::percent_encode;

/// One or more keys in the form of `authorized_keys`, without options.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(description = "")]
pub struct PublicKeys(String);

impl TryFrom<String> for PublicKeys {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        if text.contains("PRIVATE KEY") || text.contains("PuTTY-User-Key-File") {
            return Err(
                "this is a private key, which must stay secret and was not sent on. Give the line \
                 from its .pub file",
            );
        }
        let lines = text.trim_start_matches('\u{feff}').lines();
        let keys: Vec<_> = lines
            .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
            .filter(|line| !line.is_empty() && !line.starts_with('#'))
            .collect();
        let is_key = |line: &String| {
            !line.contains(char::is_control) && PublicKey::from_openssh(line).is_ok()
        };
        if keys.is_empty() || !keys.iter().all(is_key) {
            return Err(
                "expected whole OpenSSH public keys, one to a line, such as ssh-ed25519 AAAA… name",
            );
        }
        Ok(Self(keys.join("\n")))
    }
}

impl PublicKeys {
    /// As a VM's `sshkeys` takes them: encoded once before the request encodes them again.
    pub fn encoded(&self) -> String {
        percent_encode(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: &str =
        "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8g";

    #[test]
    fn a_file_as_windows_saves_it_gives_the_same_keys() {
        let saved = format!("\u{feff}# mine\r\n{KEY}\tme@desk\r\n\r\n  {KEY}\r\n");
        assert_eq!(
            PublicKeys::try_from(saved).unwrap().0,
            format!("{KEY} me@desk\n{KEY}")
        );
    }

    #[test]
    fn what_is_not_a_whole_public_key_is_refused() {
        for text in [
            "# none",
            "~/.ssh/id_ed25519.pub",
            KEY.split_at(60).0,
            &format!("{KEY}\nruncmd: [reboot]"),
        ] {
            assert!(PublicKeys::try_from(text.to_owned()).is_err(), "{text}");
        }
    }
}
