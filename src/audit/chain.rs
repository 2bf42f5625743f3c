//! The hashes that tie lines together.

use hmac::{Hmac, KeyInit, Mac};
use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest, Sha256};

/// How a line's canonical form is hashed.
pub enum Key {
    None,
    Hmac(Box<Hmac<Sha256>>),
}

impl Key {
    pub fn new(secret: Option<&SecretString>) -> Self {
        // HMAC takes a key of any length, so a key that is given is always used.
        secret
            .and_then(|secret| Hmac::new_from_slice(secret.expose_secret().as_bytes()).ok())
            .map_or(Self::None, |mac| Self::Hmac(Box::new(mac)))
    }

    pub fn hash(&self, canonical: &[u8]) -> [u8; 32] {
        match self {
            Self::None => Sha256::digest(canonical).into(),
            Self::Hmac(keyed) => {
                let mac = Hmac::clone(keyed).chain_update(canonical);
                mac.finalize().into_bytes().into()
            }
        }
    }

    /// Whether `hash` is the lower-case hex hash of `canonical`.
    pub fn signed(&self, canonical: &[u8], hash: &str) -> bool {
        let mut expected = [0; 64];
        hex::encode_to_slice(self.hash(canonical), &mut expected).is_ok()
            && hash.as_bytes() == expected
    }
}

/// The digest of a run of torn lines. The next line carries it in its `torn` field, which is
/// what tells the remains of a crash from text that was put in later.
#[derive(Default)]
pub struct TornDigest(Sha256);

impl TornDigest {
    pub fn add(&mut self, line: &[u8]) {
        self.0.update(line);
        self.0.update(b"\n");
    }

    pub fn finish(self) -> String {
        hex::encode(self.0.finalize())
    }
}
