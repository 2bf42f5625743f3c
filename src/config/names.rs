//! The names of the settings, and what a misspelt one costs.

use super::env_file::PREFIX;
use crate::spelling::nearest;

/// Ignoring one of these would leave a limit off that the admin believes is on.
const SAFETY: &[&str] = &[
    "APPROVAL",
    "APPROVAL_REQUIRED",
    "AUDIT_HMAC_KEY",
    "CA_FILE",
    "DISABLED_TOOLS",
    "PROTECTED_GUESTS",
    "READ_ONLY",
    "TLS_FINGERPRINT",
    "TOOLSETS",
    "VERIFY_SSL",
];

const ORDINARY: &[&str] = &[
    "AUDIT_DIR",
    "ENV_FILE",
    "HOST",
    "PORT",
    "SSH_AGENT",
    "SSH_HOST",
    "SSH_KEY_PASSPHRASE",
    "SSH_KEY_PATH",
    "SSH_KNOWN_HOSTS",
    "SSH_PASSWORD",
    "SSH_PORT",
    "SSH_TIMEOUT",
    "SSH_USER",
    "TIMEOUT",
    "TOKEN_NAME",
    "TOKEN_VALUE",
    "USER",
    "VM_HOSTS_FILE",
];

/// Every setting, without the prefix.
pub fn setting_names() -> impl Iterator<Item = &'static str> {
    SAFETY.iter().chain(ORDINARY).copied()
}

/// A name that looks like a misspelling of a setting.
pub struct Misspelling {
    pub message: String,
    pub of_safety_setting: bool,
}

/// Other programs use `PROXMOX_` variables too, so only near misses count.
pub fn misspelling(name: &str) -> Option<Misspelling> {
    let typed = name.strip_prefix(PREFIX)?;
    if setting_names().any(|known| known == typed) {
        return None;
    }
    let has_same_words = |known: &&str| {
        let stem = |word: &str| word.chars().take(5).collect::<String>();
        let stems: Vec<_> = known.split('_').map(stem).collect();
        typed.len() > 6 && typed.split('_').all(|word| stems.contains(&stem(word)))
    };
    let meant =
        nearest(typed, setting_names()).or_else(|| SAFETY.iter().copied().find(has_same_words))?;
    Some(Misspelling {
        message: format!("{name} is not a setting. Did you mean {PREFIX}{meant}?"),
        of_safety_setting: SAFETY.contains(&meant),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn near_misses_of_safety_settings_are_caught() {
        for (typed, is_safety) in [
            ("PROXMOX_READONLY", Some(true)),
            ("PROXMOX_PROTECTED", Some(true)),
            ("PROXMOX_PROTECT_GUEST", Some(true)),
            ("PROXMOX_REQUIRE_APPROVAL", Some(true)),
            ("PROXMOX_SSL_VERIFY", Some(true)),
            ("PROXMOX_FINGERPRINT", Some(true)),
            ("PROXMOX_TOOLSET", Some(true)),
            ("PROXMOX_HOTS", Some(false)),
            ("PROXMOX_READ_ONLY", None),
            ("PROXMOX_VE_ENDPOINT", None),
            ("PROXMOX_PASSWORD", None),
        ] {
            assert_eq!(
                misspelling(typed).map(|found| found.of_safety_setting),
                is_safety,
                "{typed}"
            );
        }
    }
}
