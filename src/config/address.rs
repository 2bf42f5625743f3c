//! A host and port, as typed or pasted from a browser.

use std::fmt;
use std::net::Ipv6Addr;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Address {
    /// A name or an IP address, without brackets.
    pub host: String,
    pub port: u16,
}

impl Address {
    /// Takes `pve`, `pve:8006`, `fd00::1`, `[fd00::1]:8006` or `https://pve:8006/#v1:0`.
    pub fn parse(text: &str, default_port: u16) -> Option<Self> {
        let text = text.split_once("://").map_or(text, |(_, rest)| rest);
        let authority = text.split(['/', '#', '?']).next()?;
        let (host, port) = match authority.rsplit_once(':') {
            Some((host, port)) if !host.contains(':') || host.ends_with(']') => {
                (host, port.parse().ok().filter(|port| *port > 0)?)
            }
            _ => (authority, default_port),
        };
        let host = host.trim_start_matches('[').trim_end_matches(']');
        let is_name = host.starts_with(|c: char| c.is_ascii_alphanumeric())
            && host
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
        (is_name || host.parse::<Ipv6Addr>().is_ok()).then(|| Self {
            host: host.to_ascii_lowercase(),
            port,
        })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.host.contains(':') {
            write!(f, "[{}]:{}", self.host, self.port)
        } else {
            write!(f, "{}:{}", self.host, self.port)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_as_people_paste_them() {
        for (text, expected) in [
            ("PVE.lan", Some("pve.lan:8006")),
            ("10.0.0.1:443", Some("10.0.0.1:443")),
            ("https://pve:8007/#v1:0:18:4:::::::", Some("pve:8007")),
            ("fd00::1", Some("[fd00::1]:8006")),
            ("[fd00::1]", Some("[fd00::1]:8006")),
            ("https://[fd00::1]:9/", Some("[fd00::1]:9")),
            ("root@pve", None),
            ("pve:port", None),
            ("two words", None),
            ("https://", None),
        ] {
            let parsed = Address::parse(text, 8006).map(|address| address.to_string());
            assert_eq!(parsed.as_deref(), expected, "{text}");
        }
    }
}
