//! The check on the node, where links and globs can be resolved.

use super::rule::Reach;
use super::secrets::{
    HOLDS_SECRET, IS_OUTSIDE, IS_SECRET, OPEN_FOLDERS, PASSWORD_LINE, PUBLIC, VM_CONFIGS,
    secret_patterns,
};
use crate::safety::shell::shown;

/// The exit code of a script whose guard refused: `EX_NOPERM`.
pub const GUARD_REFUSED: i32 = 77;
const MARK: &str = "proxmox-mcp guard: ";

/// The guard names a reason by its key, so that the script stays short and holds no prose.
const REASONS: &[(&str, &str)] = &[
    ("secret", IS_SECRET),
    ("tree", HOLDS_SECRET),
    ("outside", IS_OUTSIDE),
    ("device", "is a device, pipe or socket, not a file"),
    ("folder", "is a folder; name the files"),
    (
        "password",
        "holds a cloud-init password, which `qm config` masks",
    ),
    (
        "unresolved",
        "could not be resolved to a file of this machine",
    ),
];

const CHECKS: &[(Reach, &str)] = &[
    (Reach::File, r#"[ -d "$p" ] || check_path"#),
    (
        Reach::NoFolder,
        r#"[ -d "$p" ] && refuse folder; check_path"#,
    ),
    (Reach::Tree, r#"check_path && [ -d "$p" ] && check_tree"#),
];

/// `line`, after a guard for the paths that it `reads`. With none, just `line`.
pub fn before(line: &str, reads: &[(Reach, String)]) -> String {
    if reads.is_empty() {
        return line.to_owned();
    }
    let reads_trees = reads.iter().any(|(reach, _)| *reach == Reach::Tree);
    let mut script = functions(reads_trees);
    for (reach, check) in CHECKS {
        let paths: Vec<_> = reads
            .iter()
            .filter(|(of, _)| of == reach)
            .map(|(_, path)| path.as_str())
            .collect();
        if !paths.is_empty() {
            script.extend(["for p in ", &paths.join(" "), "; do ", check, "; done\n"]);
        }
    }
    script + "exec " + line
}

/// Each function looks at the path `$p`, which `check_path` resolves to `$r`.
///
/// The `-ef` test catches the kernel's own links, such as /proc/PID/root, which open another file
/// than their text names. It cannot hold inside /proc, where `self` is `readlink` itself.
fn functions(reads_trees: bool) -> String {
    let secret = secret_patterns().collect::<Vec<_>>().join("|");
    let public = PUBLIC.replace(' ', "|");
    let open = OPEN_FOLDERS.replace(' ', "/*|") + "/*";
    let mut text = format!(
        r#"refuse() {{ printf '{MARK}%s %s\n' "$1" "$p" >&2; exit {GUARD_REFUSED}; }}
check_path() {{
r=$(readlink -f -- "$p") || {{ [ -e "$p" ] && refuse unresolved; return 1; }}
case $r in /proc/*) ;; *) [ ! -e "$p" ] || [ "$p" -ef "$r" ] || refuse unresolved;; esac
case $r in {public}) return 0;; {secret}) refuse secret;; esac
[ -f "$p" ] || [ -d "$p" ] || [ ! -e "$p" ] || refuse device
case $r/ in {open}) ;; *) refuse outside;; esac
case $r in {VM_CONFIGS}) grep -qs '{PASSWORD_LINE}' "$r" && refuse password;; esac
return 0
}}
"#
    );
    if reads_trees {
        let secret = any_path(secret_patterns());
        let public = any_path(PUBLIC.split_whitespace());
        text += &format!(
            r#"check_tree() {{
find / -prune -quit || refuse unresolved
[ -z "$(find "$r" -type f ! {public} \( {secret} -o -path '{VM_CONFIGS}' -exec grep -qs '{PASSWORD_LINE}' {{}} \; \) -print -quit 2>/dev/null)" ] || refuse tree
}}
"#
        );
    }
    text
}

/// A test for `find` that holds where one of `patterns` matches.
fn any_path<'a>(patterns: impl Iterator<Item = &'a str>) -> String {
    let tests: Vec<_> = patterns
        .map(|pattern| format!("-path \"{pattern}\""))
        .collect();
    format!(r"\( {} \)", tests.join(" -o "))
}

/// The guard's reason, if this is how a refusing guard ends.
pub fn refusal(code: Option<i32>, stderr: &str) -> Option<String> {
    let said = stderr.lines().find_map(|line| line.strip_prefix(MARK));
    let (key, path) = said
        .filter(|_| code == Some(GUARD_REFUSED))?
        .split_once(' ')?;
    let (_, why) = REASONS.iter().find(|(known, _)| *known == key)?;
    Some(format!(
        "`{}` {why}. Nothing was read. Anything else needs proxmox_host_exec.",
        shown(path)
    ))
}
