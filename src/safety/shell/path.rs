//! What the text of a path says, without asking a file system.

/// The program that `path` names.
pub fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// An absolute path without `.`, `..` and doubled or trailing slashes.
pub fn tidy(path: &str) -> String {
    let mut kept = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(kept.pop()),
            name => kept.push(name),
        }
    }
    format!("/{}", kept.join("/"))
}

/// Matches as a shell's `case` does, for patterns whose only wildcard is `*`.
pub fn matches(pattern: &str, text: &str) -> bool {
    let Some((start, others)) = pattern.split_once('*') else {
        return pattern == text;
    };
    let (middle, end) = others.rsplit_once('*').unwrap_or(("", others));
    let inner = text
        .strip_prefix(start)
        .and_then(|text| text.strip_suffix(end));
    inner
        .and_then(|inner| {
            middle
                .split('*')
                .try_fold(inner, |rest, part| Some(rest.split_once(part)?.1))
        })
        .is_some()
}

/// Whether one of the space-separated `patterns` matches.
pub fn matches_any(patterns: &str, text: &str) -> bool {
    patterns
        .split_whitespace()
        .any(|pattern| matches(pattern, text))
}
