//! Reading one line of a log: what kind it is, and the canonical form that its hash covers.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, Error as _, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

/// The longest line, in bytes. A command of 100 KB fits even if every character needs escaping.
pub const MAX_LINE: usize = 1 << 20;

/// The server writes flat objects; other writers' fields may nest this deep.
const MAX_DEPTH: usize = 8;

const BOM: &[u8] = "\u{feff}".as_bytes();

pub enum Line<'a> {
    Blank,
    Chained(Link<'a>),
    /// The start of an object without its end, as a crash leaves it.
    Torn,
    /// Text or an object that never was part of a chain.
    Unhashed,
    /// Has the marks of a chained line, but cannot be read as one.
    Damaged,
    TooLong,
}

/// The fields that tie a line to the ones before it.
pub struct Link<'a> {
    pub prev: Cow<'a, str>,
    pub hash: Cow<'a, str>,
    pub torn: Option<Cow<'a, str>>,
}

/// `line` without what editors and other systems put around it.
pub fn trim(line: &[u8]) -> &[u8] {
    line.strip_prefix(BOM).unwrap_or(line).trim_ascii()
}

/// Classifies a trimmed line. That of a chained one leaves its canonical form in `canonical`.
pub fn read<'a>(line: &'a [u8], canonical: &mut Vec<u8>) -> Line<'a> {
    if line.is_empty() {
        Line::Blank
    } else if line.len() > MAX_LINE {
        Line::TooLong
    } else if let Some(link) = link(line, canonical) {
        Line::Chained(link)
    } else if is_torn(line) {
        Line::Torn
    } else if has_chain_marks(line) {
        Line::Damaged
    } else {
        Line::Unhashed
    }
}

/// Python's `json.dumps(object, sort_keys=True, separators=(",", ":"), ensure_ascii=False)`.
pub fn canonical_form(object: &str) -> serde_json::Result<Vec<u8>> {
    let mut canonical = Vec::with_capacity(object.len());
    Members::of(object)?.write(&mut canonical, 0)?;
    Ok(canonical)
}

/// Whether `line` holds an empty `prev` or a `hash`. No single edit takes both from a first line.
pub fn has_chain_marks(line: &[u8]) -> bool {
    let line = String::from_utf8_lossy(line);
    let values = |key| line.split(key).skip(1).map(str::trim_start);
    let is_hash = |value: &str| {
        let digits = value.as_bytes().get(1..65);
        digits.is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit))
    };
    values("\"prev\":").any(|value| value.starts_with("\"\"")) || values("\"hash\":").any(is_hash)
}

fn link<'a>(line: &'a [u8], canonical: &mut Vec<u8>) -> Option<Link<'a>> {
    let mut members = Members::of(str::from_utf8(line).ok()?).ok()?;
    let link = Link {
        prev: members.text("prev")?,
        hash: members.text("hash")?,
        torn: members.text("torn"),
    };
    members.0.retain(|(name, _)| name.0 != "hash");
    canonical.clear();
    members.write(canonical, 0).ok()?;
    Some(link)
}

fn is_torn(line: &[u8]) -> bool {
    // After a power cut, a file system may give zeros for the bytes that it lost.
    let Some(last) = line.iter().rposition(|byte| *byte != 0) else {
        return true;
    };
    let written = line.get(..=last).unwrap_or_default();
    // serde_json takes half a number at the very end for a bad number, not for an early end.
    let written = match written {
        [rest @ .., b'-' | b'.'] => rest,
        _ => written,
    };
    written.starts_with(b"{")
        && serde_json::from_slice::<IgnoredAny>(written).is_err_and(|error| error.is_eof())
}

/// A JSON string, borrowed unless it holds an escape.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// An object's members, sorted by name, with their values still unparsed.
struct Members<'a>(Vec<(Text<'a>, &'a RawValue)>);

impl<'a> Members<'a> {
    fn of(object: &'a str) -> serde_json::Result<Self> {
        let mut json = serde_json::Deserializer::from_str(object);
        let mut members = json.deserialize_map(Self(Vec::with_capacity(16)))?;
        json.end()?;
        members.sort_unstable_by(|(a, _), (b, _)| a.0.cmp(&b.0));
        // Readers disagree on which of two values counts, so the other one could hide an edit.
        if members.array_windows().any(|[(a, _), (b, _)]| a.0 == b.0) {
            return Err(serde_json::Error::custom("a name is repeated"));
        }
        Ok(Self(members))
    }

    fn text(&self, wanted: &str) -> Option<Cow<'a, str>> {
        let (_, value) = self.0.iter().find(|(name, _)| name.0 == wanted)?;
        Some(serde_json::from_str::<Text>(value.get()).ok()?.0)
    }

    fn write(&self, out: &mut Vec<u8>, depth: usize) -> serde_json::Result<()> {
        write_list(out, *b"{}", &self.0, |out, (name, value)| {
            serde_json::to_writer(&mut *out, &name.0)?;
            out.push(b':');
            write_value(out, value.get(), depth)
        })
    }
}

impl<'a> Visitor<'a> for Members<'a> {
    type Value = Vec<(Text<'a>, &'a RawValue)>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(mut self, mut map: M) -> Result<Self::Value, M::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self.0)
    }
}

fn write_value(out: &mut Vec<u8>, json: &str, depth: usize) -> serde_json::Result<()> {
    match json.as_bytes().first() {
        Some(b'{' | b'[') if depth == MAX_DEPTH => Err(serde_json::Error::custom("too deep")),
        Some(b'{') => Members::of(json)?.write(out, depth + 1),
        Some(b'[') => {
            let items: Vec<&RawValue> = serde_json::from_str(json)?;
            write_list(out, *b"[]", &items, |out, item| {
                write_value(out, item.get(), depth + 1)
            })
        }
        // Only these escapes have another spelling; serde_json picks the one that Python does.
        Some(b'"') if json.contains("\\u") || json.contains("\\/") => {
            serde_json::to_writer(out, &serde_json::from_str::<String>(json)?)
        }
        _ => {
            out.extend_from_slice(json.as_bytes());
            Ok(())
        }
    }
}

fn write_list<T>(
    out: &mut Vec<u8>,
    [open, close]: [u8; 2],
    items: &[T],
    write: impl Fn(&mut Vec<u8>, &T) -> serde_json::Result<()>,
) -> serde_json::Result<()> {
    out.push(open);
    for (index, item) in items.iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        write(out, item)?;
    }
    out.push(close);
    Ok(())
}
