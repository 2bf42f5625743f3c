//! Markdown tables, whole or a page at a time.

use super::{MAX_CHARS, Reply, bullets, inline, paragraphs};

/// What stands above a list.
#[derive(Debug, Default)]
pub struct Listing {
    /// The tallies, or the sentence that says the list is empty.
    pub intro: String,
    /// What could not be read, which makes the list partial.
    pub gaps: Vec<String>,
    /// The most rows that the caller asked for.
    pub limit: Option<usize>,
}

impl Listing {
    pub fn new(intro: impl Into<String>) -> Self {
        Self {
            intro: intro.into(),
            ..Self::default()
        }
    }

    pub fn with_gaps(self, gaps: Vec<String>) -> Self {
        Self { gaps, ..self }
    }

    pub fn limited(self, limit: usize) -> Self {
        Self {
            limit: Some(limit),
            ..self
        }
    }

    /// The rows from `offset` on that fit in a reply. Only those are rendered.
    pub(super) fn page<T, const N: usize>(
        &self,
        offset: usize,
        headers: [&str; N],
        rows: &[T],
        cells: impl Fn(&T) -> [String; N],
    ) -> Reply {
        const FOOTER_CHARS: usize = 120;
        const GAP_CHARS: usize = 3000;
        let gaps = match self.gaps.as_slice() {
            [] => String::new(),
            gaps => format!("This list is partial:\n{}", bullets(gaps, GAP_CHARS)),
        };
        let room = MAX_CHARS.saturating_sub(self.intro.len() + gaps.len() + FOOTER_CHARS);
        let wanted = rows
            .iter()
            .skip(offset)
            .take(self.limit.unwrap_or(usize::MAX));
        let fitting = fit(headers, wanted.map(cells), room);
        let end = offset.saturating_add(fitting.len());
        let footer = if end < rows.len() {
            format!(
                "Rows {} to {end} of {}; {} left out. Go on with offset={end}.",
                offset + 1,
                rows.len(),
                rows.len() - end
            )
        } else if fitting.is_empty() && !rows.is_empty() {
            format!(
                "offset={offset} is past the last of the {} rows.",
                rows.len()
            )
        } else {
            String::new()
        };
        Reply::of([self.intro.clone(), gaps, lay_out(headers, &fitting), footer])
    }
}

/// A table for one part of a reply, cut to `max_chars`. Columns that are empty throughout are left out.
pub fn table<const N: usize>(
    headers: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
    max_chars: usize,
) -> String {
    let rows: Vec<_> = rows.into_iter().collect();
    let total = rows.len();
    let fitting = fit(headers, rows.into_iter(), max_chars);
    let more = match total - fitting.len() {
        0 => String::new(),
        more => format!("{more} more left out."),
    };
    paragraphs([lay_out(headers, &fitting), more])
}

fn fit<const N: usize>(
    headers: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
    max_chars: usize,
) -> Vec<[String; N]> {
    let mut used: usize = headers.iter().map(|header| header.len() + 6).sum();
    rows.map(|row| row.map(|text| cell(&text)))
        .take_while(|row| {
            used += row.iter().map(|cell| cell.len() + 3).sum::<usize>() + 2;
            used <= max_chars
        })
        .collect()
}

fn lay_out<const N: usize>(headers: [&str; N], rows: &[[String; N]]) -> String {
    let filled: Vec<_> = (0..N)
        .filter(|&n| {
            rows.iter()
                .filter_map(|row| row.get(n))
                .any(|cell| !cell.is_empty())
        })
        .collect();
    if filled.is_empty() {
        return String::new();
    }
    let line = |cells: [&str; N]| {
        let cells: Vec<_> = filled
            .iter()
            .filter_map(|&n| cells.get(n).copied())
            .collect();
        format!("| {} |", cells.join(" | "))
    };
    let mut lines = vec![line(headers), format!("|{}", "-|".repeat(filled.len()))];
    lines.extend(
        rows.iter()
            .map(|row| line(row.each_ref().map(String::as_str))),
    );
    lines.join("\n")
}

fn cell(text: &str) -> String {
    let text = inline(text);
    if text.contains('|') {
        text.replace('\\', r"\\").replace('|', r"\|")
    } else {
        text
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn an_empty_column_is_left_out() {
        let rows = [["1".to_owned(), String::new(), "x".to_owned()]];
        assert_eq!(
            table(["Id", "Lock", "Name"], rows, 100),
            "| Id | Name |\n|-|-|\n| 1 | x |"
        );
    }

    #[test]
    fn pages_cover_every_row_once() {
        let rows: Vec<_> = (0..3000)
            .map(|n| format!("row-{n}-{}", "x".repeat(20)))
            .collect();
        let mut seen = 0;
        while seen < rows.len() {
            let page = Listing::new("3000 rows.")
                .page(seen, ["Name"], &rows, |row| [row.clone()])
                .text;
            assert!(page.len() <= MAX_CHARS && page.contains(&rows[seen]));
            seen += page.matches("row-").count();
            assert_eq!(
                page.ends_with(&format!("offset={seen}.")),
                seen < rows.len()
            );
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_text_leaves_its_cell(text in "[a|\\\\`\n\r\u{2028} ]{0,30}") {
            let shown = table(["A", "B"], [[format!("x{text}"), "y".to_owned()]], 1000);
            let row = shown.lines().last().unwrap().replace(r"\\", "").replace(r"\|", "");
            prop_assert_eq!((shown.lines().count(), row.matches('|').count()), (3, 3));
        }
    }
}
