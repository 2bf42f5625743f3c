//! Sharing a log with other tasks and processes.
//!
//! Each use opens the file anew, so the one file lock also keeps a process's own tasks apart.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom};
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

const FIRST_PAUSE: Duration = Duration::from_micros(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(5);
const READ_BUFFER: usize = 128 << 10;

/// Runs `work` under the lock that `try_lock` takes, which it waits for no longer than `wait`.
pub fn with_lock<T>(
    file: &File,
    try_lock: fn(&File) -> Result<(), TryLockError>,
    wait: Duration,
    work: impl FnOnce(&File) -> io::Result<T>,
) -> io::Result<T> {
    let (start, mut pause) = (Instant::now(), FIRST_PAUSE);
    while let Err(refusal) = try_lock(file) {
        if let TryLockError::Error(cause) = refusal {
            return Err(cause);
        }
        if start.elapsed() >= wait {
            let cause = format!("another process has kept it locked for {wait:?}");
            return Err(io::Error::new(ErrorKind::TimedOut, cause));
        }
        thread::sleep(pause);
        pause = LONGEST_PAUSE.min(pause * 2);
    }
    let outcome = work(file);
    file.unlock()?;
    outcome
}

/// Whether there is a log at `path`. A device would swallow lines, and a pipe would hang.
pub fn exists(path: &Path) -> io::Result<bool> {
    match fs::metadata(path) {
        Ok(found) if found.is_file() => Ok(true),
        Ok(_) => Err(io::Error::other("it is not a regular file")),
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(false),
        Err(cause) => Err(cause),
    }
}

/// The log as it is now, between two writes. Writers go on while it is read.
pub fn snapshot(path: &Path, wait: Duration) -> io::Result<Option<impl BufRead + Seek + use<>>> {
    if !exists(path)? {
        return Ok(None);
    }
    let file = File::open(path)?;
    let length = with_lock(&file, File::try_lock_shared, wait, File::metadata)?.len();
    let reader = BesideWriters { file, wait }.take(length);
    Ok(Some(BufReader::with_capacity(READ_BUFFER, reader)))
}

/// On Windows a writer's lock makes others' reads fail, so each read waits for its turn.
struct BesideWriters {
    file: File,
    wait: Duration,
}

impl Read for BesideWriters {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut read = |mut file: &File| file.read(buffer);
        if cfg!(windows) {
            with_lock(&self.file, File::try_lock_shared, self.wait, read)
        } else {
            read(&self.file)
        }
    }
}

impl Seek for BesideWriters {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.file.seek(to)
    }
}
