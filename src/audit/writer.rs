//! Adding a line to a log.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
#[cfg(unix)]
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::time::Duration;

use serde_json::{Map, Value};

use super::Durability;
use super::chain::{Key, TornDigest};
use super::line::{self, Line, MAX_LINE};
use super::lock;

/// How far from the end the last chained line is looked for. Nearly always the first is enough.
const LOOK_BACK: [usize; 3] = [4 << 10, 128 << 10, 4 * MAX_LINE];

pub fn append(
    path: &Path,
    key: &Key,
    fields: Map<String, Value>,
    durability: Durability,
    wait: Duration,
) -> io::Result<()> {
    let file = open(path)?;
    lock::with_lock(&file, File::try_lock, wait, |mut file| {
        let length = file.metadata()?.len();
        if length == 0 {
            sync_name(path);
        }
        let end = End::of(file, length)?;
        let newline = if end.is_open { "\n" } else { "" };
        file.write_all(format!("{newline}{}\n", seal(fields, end, key)?).as_bytes())
    })?;
    // Outside the lock, so that writers share the wait for the disk instead of queuing for it.
    match durability {
        Durability::Synced => file.sync_data(),
        Durability::Buffered => Ok(()),
    }
}

/// Tries what `append` needs, without creating the log or its folder.
pub fn probe(path: &Path) -> io::Result<()> {
    if lock::exists(path)? {
        return options().open(path).map(drop);
    }
    let nearest = path.ancestors().find(|folder| folder.exists());
    let trial = nearest
        .unwrap_or(Path::new("."))
        .join(format!(".proxmox-mcp-{:x}", getrandom::u64().unwrap_or(0)));
    File::create_new(&trial)?;
    fs::remove_file(trial)
}

fn options() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).append(true);
    #[cfg(unix)]
    options.mode(0o600);
    options
}

fn open(path: &Path) -> io::Result<File> {
    if !lock::exists(path)?
        && let Some(folder) = path.parent()
    {
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        builder.mode(0o700);
        builder.recursive(true).create(folder)?;
    }
    let file = options().create(true).open(path)?;
    #[cfg(unix)]
    if file.metadata()?.permissions().mode() & 0o077 != 0 {
        // A log that is append-only, or someone else's, keeps its mode and is still written.
        let _ = file.set_permissions(fs::Permissions::from_mode(0o600));
    }
    Ok(file)
}

/// Makes a new log's name survive a power cut, on systems that can sync a folder.
fn sync_name(path: &Path) {
    if let Some(Ok(folder)) = path.parent().map(File::open) {
        let _ = folder.sync_all();
    }
}

/// `fields` as a line that continues the chain at `end`.
fn seal(fields: Map<String, Value>, end: End, key: &Key) -> io::Result<String> {
    let now = format!("{:.0}", jiff::Timestamp::now());
    let mut object = Map::from_iter([("ts".to_owned(), now.into())]);
    object.extend(fields);
    object.extend(end.torn.map(|digest| ("torn".to_owned(), digest.into())));
    object.insert("prev".to_owned(), end.hash.unwrap_or_default().into());
    let canonical = line::canonical_form(&serde_json::to_string(&object)?)?;
    object.insert("hash".to_owned(), hex::encode(key.hash(&canonical)).into());
    let line = serde_json::to_string(&object)?;
    if line.len() > MAX_LINE {
        let cause = format!("the entry is longer than {MAX_LINE} bytes");
        return Err(io::Error::other(cause));
    }
    Ok(line)
}

/// What the next line needs to know about the log.
#[derive(Default)]
struct End {
    /// The last line has no newline.
    is_open: bool,
    /// That of the last chained line.
    hash: Option<String>,
    /// The digest of the torn lines at the very end.
    torn: Option<String>,
}

impl End {
    fn of(mut file: &File, length: u64) -> io::Result<Self> {
        let mut end = Self::default();
        for reach in LOOK_BACK {
            let start = length.saturating_sub(reach as u64);
            let mut bytes = Vec::with_capacity(reach);
            file.seek(SeekFrom::Start(start))?;
            file.take(length - start).read_to_end(&mut bytes)?;
            end = Self::within(&bytes, start == 0);
            if end.hash.is_some() || start == 0 {
                break;
            }
        }
        Ok(end)
    }

    fn within(bytes: &[u8], is_whole_log: bool) -> Self {
        let mut end = Self {
            is_open: bytes.last().is_some_and(|byte| *byte != b'\n'),
            ..Self::default()
        };
        let mut lines = bytes.split(|byte| *byte == b'\n').map(line::trim);
        if !is_whole_log {
            lines.next();
        }
        // A crash leaves no newline. A cut line that has one was edited, and gets no digest.
        let mut in_torn_run = end.is_open;
        let (mut torn, mut canonical) = (Vec::new(), Vec::new());
        for (from_end, text) in lines.rev().enumerate() {
            match line::read(text, &mut canonical) {
                Line::Chained(link) => {
                    end.hash = Some(link.hash.into_owned());
                    break;
                }
                Line::Torn if in_torn_run => torn.push(text),
                Line::Blank if from_end > 0 => {}
                _ => in_torn_run = false,
            }
        }
        end.torn = (!torn.is_empty()).then(|| {
            let mut digest = TornDigest::default();
            torn.iter().rev().for_each(|text| digest.add(text));
            digest.finish()
        });
        end
    }
}
