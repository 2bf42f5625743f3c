use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::Value;

use super::super::line::MAX_LINE;
use super::super::report::Fault;
use super::*;

fn lines() -> [&'static str; 3] {
    let lines: Vec<_> = PLAIN.split_inclusive('\n').collect();
    lines.try_into().unwrap()
}

fn broken(line: u64, fault: Fault) -> Status {
    Status::Broken { line, fault }
}

#[test]
fn pythons_logs_verify_and_go_on_however_they_were_saved() {
    for (log, secret) in [(PLAIN, None), (KEYED, KEY)] {
        for saved in [
            log.to_owned(),
            log.trim_end().to_owned(),
            log.replace('\n', "\r\n"),
            log.replace('\n', "\n\n  \n"),
            format!("\u{feff}{log}"),
        ] {
            assert_eq!(tally(&check(&saved, secret)), (Status::Intact, [3, 0, 0]));
            let longer = check(continued(&saved, secret), secret);
            assert_eq!(tally(&longer), (Status::Intact, [4, 0, 0]));
        }
    }
}

#[test]
fn tampering_is_found_at_its_line() {
    let [one, two, three] = lines();
    let repeated_name = two.replacen('{', r#"{"cmd": "other", "#, 1);
    let deep = two.replacen(
        '{',
        &format!(r#"{{"a":{}{},"#, "[".repeat(9999), "]".repeat(9999)),
        1,
    );
    let long = "x".repeat(2 * MAX_LINE) + "\n";
    for (second, fault) in [
        (two.replace("web", "db"), Fault::Edited),
        (String::new(), Fault::OutOfOrder),
        (one.to_owned(), Fault::OutOfOrder),
        ([three, two].concat(), Fault::OutOfOrder),
        (["{\"cmd\": \"forged\"}\n", two].concat(), Fault::Unhashed),
        (["{\"cmd\": \"forged\n", two].concat(), Fault::Incomplete),
        (repeated_name, Fault::Damaged),
        (deep, Fault::Damaged),
        (long + two, Fault::TooLong),
    ] {
        let report = check([one, &second, three].concat(), None);
        assert_eq!(report.status, broken(2, fault));
        assert!(three.contains(&report.last_hash.unwrap()));
    }
    assert_eq!(
        check([two, three].concat(), None).status,
        broken(1, Fault::OutOfOrder)
    );
    assert_eq!(
        check(one.replace("hash", "hush"), None).status,
        broken(1, Fault::Damaged)
    );
}

#[test]
fn another_key_is_named_as_a_cause() {
    assert_eq!(check(PLAIN, KEY).status, broken(1, Fault::Unkeyed));
    for other in [None, Some("other")] {
        assert_eq!(
            check(KEYED, other).status,
            broken(1, Fault::EditedOrOtherKey)
        );
    }
}

#[test]
fn lines_from_before_the_chain_are_counted() {
    let old = "[2025-01-01] rc=0 cmd=cat <<E\n{\nE\n{\"cmd\": \"ls\"}\n";
    assert_eq!(
        tally(&check([old, PLAIN].concat(), None)),
        (Status::Intact, [3, 4, 0])
    );
    assert_eq!(
        tally(&check(continued(old, KEY), KEY)),
        (Status::Intact, [1, 4, 0])
    );
}

#[test]
fn a_line_torn_anywhere_is_reported_and_the_chain_goes_on() {
    let log = PLAIN.as_bytes();
    for cut in (1..log.len()).filter(|cut| log[*cut] != b'\n' && log[cut - 1] != b'\n') {
        let whole = log[..cut].iter().filter(|byte| **byte == b'\n').count() as u64;
        assert_eq!(
            tally(&check(&log[..cut], None)),
            (Status::Intact, [whole, 0, 1]),
            "{cut}"
        );
        let longer = check(continued(&log[..cut], None), None);
        assert_eq!(tally(&longer), (Status::Intact, [whole + 1, 0, 1]), "{cut}");
        assert_eq!(longer.first_torn_line, Some(whole + 1));
    }
}

#[test]
fn two_crashes_in_a_row_and_a_power_cut_are_torn_lines() {
    for (remains, torn) in [
        ("{\"ts\": \"20\n{\"t", 2),
        ("{\"ts\0\0\0", 1),
        ("\0\0\0", 1),
    ] {
        let report = check(continued([KEYED, remains].concat(), KEY), KEY);
        assert_eq!(tally(&report), (Status::Intact, [4, 0, torn]));
    }
}

#[test]
fn a_torn_line_cannot_be_changed_removed_or_faked() {
    let log = String::from_utf8(continued([KEYED, "{\"cut"].concat(), KEY)).unwrap();
    let faked = continued([KEYED, "{\"cut\n"].concat(), KEY);
    assert_eq!(check(faked, KEY).status, broken(4, Fault::Incomplete));
    assert_eq!(
        check(log.replace("{\"cut", "{\"cat"), KEY).status,
        broken(4, Fault::Incomplete)
    );
    assert_eq!(
        check(log.replace("{\"cut\n", ""), KEY).status,
        broken(4, Fault::TornLineRemoved)
    );
}

#[test]
fn the_tail_is_the_newest_entries_masked() {
    let log = io::Cursor::new(PLAIN.replace("web", "db"));
    let tail = verifier::verify(log, &Key::None, &Masker::default(), 2)
        .unwrap()
        .tail;
    let marks: Vec<_> = tail
        .iter()
        .map(|record| (record.line, record.is_sound))
        .collect();
    assert_eq!(marks, [(2, false), (3, true)]);
    assert_eq!(tail[1].text("cmd"), "TOKEN=*** ./sync");
    assert_eq!(tail[1].text("stdout_preview"), "sent ***");
}

/// What a log says, apart from how it is spelt.
fn meaning(log: &[u8]) -> Vec<Option<Value>> {
    let lines = log.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii);
    let written = lines.filter(|line| !line.is_empty());
    written
        .map(|line| serde_json::from_slice(line).ok())
        .collect()
}

#[test]
fn no_byte_can_be_changed_removed_or_added_unnoticed() {
    let [one, ..] = lines();
    for log in [one.as_bytes(), PLAIN.as_bytes()] {
        // The last newline is left alone: without it, the log is one whose end was cut off.
        for at in 0..log.len() - 1 {
            let flipped = [log[at] ^ 1];
            for (removed, added) in [
                (1, &flipped[..]),
                (1, b""),
                (0, b"\n"),
                (0, b"\""),
                (0, b"0"),
            ] {
                let edited = [&log[..at], added, &log[at + removed..]].concat();
                let report =
                    verifier::verify(io::Cursor::new(&edited), &Key::None, &Masker::default(), 0);
                let is_noticed = report.unwrap().status != Status::Intact;
                assert!(
                    is_noticed || meaning(&edited) == meaning(log),
                    "{}",
                    edited.escape_ascii()
                );
            }
        }
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn any_single_edit_is_found(at: Index, removed in 0..600_usize, added in r#"[ -~\n]{0,8}|[\n{}":,\\]{0,4}"#) {
        let log = KEYED.as_bytes();
        let start = at.index(log.len() - 1);
        let end = (start + removed).min(log.len() - 1);
        let edited = [&log[..start], added.as_bytes(), &log[end..]].concat();
        let report = check(&edited, KEY);
        let is_cut_off = meaning(log).starts_with(&meaning(&edited));
        prop_assert!(report.status != Status::Intact || report.unverified > 0 || is_cut_off);
    }

    #[test]
    fn no_bytes_make_a_chain(log in prop::collection::vec(prop_oneof![any::<u8>(), prop::sample::select(&b"{}[]\":,\\u\n\0"[..])], 0..200)) {
        prop_assert_eq!(check(&log, KEY).chained, 0);
        prop_assert_eq!(check(continued(&log, KEY), KEY).chained, 1);
    }
}
