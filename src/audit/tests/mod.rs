mod verifying;
mod writing;

use super::*;

/// Made with Python's `json`, `hashlib` and `hmac`. The second has `ensure_ascii` on.
const PLAIN: &str = include_str!("python-sha256.jsonl");
const KEYED: &str = include_str!("python-hmac.jsonl");
const KEY: Option<&str> = Some("fixture-key");

fn key(secret: Option<&str>) -> Key {
    Key::new(secret.map(Into::into).as_ref())
}

fn check(log: impl AsRef<[u8]>, secret: Option<&str>) -> Report {
    verifier::verify(io::Cursor::new(log), &key(secret), &Masker::default(), 10).unwrap()
}

/// `log` after the writer has added a line to it.
fn continued(log: impl AsRef<[u8]>, secret: Option<&str>) -> Vec<u8> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, log).unwrap();
    let fields = entry("echo 'ğ' \u{1b}").into_fields(&Masker::default());
    writer::append(
        file.path(),
        &key(secret),
        fields,
        Durability::Buffered,
        LOCK_WAIT,
    )
    .unwrap();
    std::fs::read(&file).unwrap()
}

fn entry(cmd: &str) -> Entry {
    Entry {
        cmd: cmd.into(),
        ..Entry::default()
    }
}

/// The status, then how many lines are chained, unverified and torn.
fn tally(report: &Report) -> (Status, [u64; 3]) {
    (
        report.status,
        [report.chained, report.unverified, report.torn],
    )
}
