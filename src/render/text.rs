//! Placing text from outside into Markdown so that it stays text.

use std::borrow::Cow;
use std::collections::BTreeMap;

const MAX_INLINE_CHARS: usize = 600;

/// Control characters, and those that make text display as other than it is.
fn is_deceptive(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` on one line and of bounded length.
pub fn inline(text: &str) -> String {
    let words: Vec<_> = text
        .split(is_deceptive)
        .map(str::trim)
        .filter(|part| !part.is_empty())
        .collect();
    shorten(&words.join(" "), MAX_INLINE_CHARS).replace("```", "'''")
}

/// `text` cut to `max_chars`, with `…` where it was cut.
pub fn shorten(text: &str, max_chars: usize) -> Cow<'_, str> {
    match text
        .char_indices()
        .nth(max_chars)
        .and_then(|(end, _)| text.get(..end))
    {
        Some(head) => Cow::Owned(format!("{head}…")),
        None => Cow::Borrowed(text),
    }
}

/// A code block that nothing in `text` can close.
pub fn fence(text: &str) -> String {
    const LONGEST_RUN: usize = 16;
    let mut body = String::with_capacity(text.len());
    let (mut run, mut longest) = (0, 2);
    for c in without_colours(text)
        .trim_end()
        .trim_start_matches(['\r', '\n'])
        .replace("\r\n", "\n")
        .chars()
    {
        // A run is broken up before it makes the fence itself long.
        if c == '`' && run == LONGEST_RUN {
            body.push(' ');
            run = 0;
        }
        run = if c == '`' { run + 1 } else { 0 };
        longest = longest.max(run);
        body.push(match c {
            '\n' | '\t' => c,
            '\r' => '\n',
            _ if is_deceptive(c) => char::REPLACEMENT_CHARACTER,
            _ => c,
        });
    }
    let fence = "`".repeat(longest + 1);
    format!("{fence}\n{body}\n{fence}")
}

/// Programs colour their output even with no terminal to show it on.
fn without_colours(text: &str) -> String {
    let mut parts = text.split("\x1b[");
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |plain, part| {
        let after_code = part.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';');
        plain + after_code.strip_prefix(['m', 'K']).unwrap_or(part)
    })
}

/// At most `max_chars` of `text`: its start and its end, and a line on what lay between.
pub fn head_and_tail(text: &str, max_chars: usize) -> Cow<'_, str> {
    const MARK_CHARS: usize = 50;
    let length = text.chars().count();
    if length <= max_chars {
        return Cow::Borrowed(text);
    }
    let half = max_chars.saturating_sub(MARK_CHARS) / 2;
    let head: String = text.chars().take(half).collect();
    let tail: String = text.chars().skip(length - half).collect();
    Cow::Owned(format!(
        "{head}\n[... {} characters left out ...]\n{tail}",
        length - 2 * half
    ))
}

/// A line per item, up to `max_chars`, and then how many more there are.
pub fn bullets(items: &[impl AsRef<str>], max_chars: usize) -> String {
    let mut lines = Vec::new();
    let mut used = 0;
    for item in items {
        let line = format!("- {}", inline(item.as_ref()));
        used += line.len() + 1;
        if used > max_chars {
            lines.push(format!("- and {} more", items.len() - lines.len()));
            break;
        }
        lines.push(line);
    }
    lines.join("\n")
}

/// A `- Label: value` line for each value that is not empty.
pub fn facts<'a>(facts: impl IntoIterator<Item = (&'a str, String)>) -> String {
    let known = facts
        .into_iter()
        .filter(|(_, value)| !value.trim().is_empty());
    let lines: Vec<_> = known
        .map(|(label, value)| format!("- {label}: {}", inline(&value)))
        .collect();
    lines.join("\n")
}

/// The parts that are not empty, with commas between.
pub fn listed(parts: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let parts: Vec<_> = parts
        .into_iter()
        .filter(|part| !part.as_ref().is_empty())
        .collect();
    parts
        .iter()
        .map(AsRef::as_ref)
        .collect::<Vec<_>>()
        .join(", ")
}

/// `text` if the condition holds, else nothing.
pub fn when(condition: bool, text: impl Into<String>) -> String {
    if condition {
        text.into()
    } else {
        String::new()
    }
}

/// `3 running, 1 stopped`, the commonest first.
pub fn tally<'a>(labels: impl IntoIterator<Item = &'a str>) -> String {
    const MOST_LABELS: usize = 40;
    let mut counts = BTreeMap::new();
    for label in labels {
        *counts.entry(label).or_insert(0_usize) += 1;
    }
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    let parts: Vec<_> = counts
        .iter()
        .take(MOST_LABELS)
        .map(|(label, count)| format!("{count} {label}"))
        .collect();
    inline(&parts.join(", "))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_cut_list_says_how_much_is_missing() {
        assert_eq!(
            bullets(&["one", "two", "three"], 12),
            "- one\n- two\n- and 1 more"
        );
    }

    #[test]
    fn colour_codes_are_dropped() {
        assert_eq!(fence("\x1b[1;31mred\x1b[0m\x1b[K"), "```\nred\n```");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn nothing_closes_a_fence(text in "[`a\n\r ]{0,60}") {
            let block = fence(&text);
            let opening = block.lines().next().unwrap();
            prop_assert_eq!(block.matches(opening).count(), 2);
        }

        #[test]
        fn a_cut_text_fits_and_keeps_both_ends(middle in "(?s).{0,300}", max in 60..200usize) {
            let text = format!("<{middle}>");
            let cut = head_and_tail(&text, max);
            prop_assert!(cut.chars().count() <= max && cut.starts_with('<') && cut.ends_with('>'));
        }
    }
}
