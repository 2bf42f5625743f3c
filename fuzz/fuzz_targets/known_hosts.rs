#![no_main]

use proxmox_mcp_fuzz::known_hosts::{Record, Verdict};
use ssh_key::public::{Ed25519PublicKey, PublicKey};

const NAME: &str = "pve.lan";

/// Wildcards by their definition: the lengths of `NAME`'s beginnings that the pattern can cover.
fn covers(pattern: &str) -> bool {
    let ends = pattern
        .bytes()
        .fold(vec![0], |ends, wanted| match (wanted, ends.first()) {
            (b'*', Some(&shortest)) => (shortest..=NAME.len()).collect(),
            _ => {
                let fits = |seen: &u8| wanted == b'?' || wanted.eq_ignore_ascii_case(seen);
                let going_on = ends
                    .into_iter()
                    .filter(|&end| NAME.as_bytes().get(end).is_some_and(fits));
                going_on.map(|end| end + 1).collect()
            }
        });
    ends.contains(&NAME.len())
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let key = PublicKey::from(Ed25519PublicKey([7; 32]));
    let written = key.to_openssh().unwrap();
    let judge = |file: &str| Record::of(NAME, &file.replace("KEY", &written)).judge(&key);

    let verdict = judge(text);
    assert_eq!(
        judge(&text.replace('\n', "\r\n")),
        verdict,
        "line ends matter"
    );
    assert_eq!(
        judge(&format!("#{}", text.replace('\n', "\n#"))),
        Verdict::Unknown
    );
    assert!(matches!(
        judge(&format!("{text}\n@revoked * KEY")),
        Verdict::Revoked(_)
    ));
    if !matches!(verdict, Verdict::Revoked(_)) {
        assert_eq!(judge(&format!("{text}\n{NAME} KEY")), Verdict::Known);
    }

    if !text.contains(char::is_whitespace)
        && !text.starts_with(['#', '@', '|'])
        && !text.contains("KEY")
    {
        let is_excluded = text
            .split(',')
            .filter_map(|pattern| pattern.strip_prefix('!'))
            .any(covers);
        let is_covered = text.split(',').any(covers) && !is_excluded;
        assert_eq!(judge(&format!("{text} KEY")) == Verdict::Known, is_covered);
    }
});
