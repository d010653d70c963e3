//! Reads a `.tgz` into memory. Nothing is written to disk, and no link in it is followed.

use std::io::{self, Read};

use flate2::read::MultiGzDecoder;

use super::Loader;
use crate::Error;
use crate::chart::File;
use crate::limits::{Limit, MAX_CHART_BYTES};

pub(super) fn read(origin: &str, compressed: impl Read, loader: &mut Loader) -> Result<Vec<File>, Error> {
    let unpacked = MultiGzDecoder::new(compressed);
    if unpacked.header().is_none() {
        return Err(Error::new(origin, "not a chart: expected a folder or a gzipped archive"));
    }
    // The tar reader keeps extended headers in memory, so they are counted as well as the files.
    let room = MAX_CHART_BYTES.saturating_sub(loader.bytes) as u64;
    let mut archive = tar::Archive::new(unpacked.take(room));
    let bytes_before = loader.bytes;
    let files = read_entries(origin, &mut archive, loader);
    let room_left = archive.into_inner().limit();
    if room_left == 0 {
        return Err(Error::new(origin, Limit::ChartBytes));
    }
    loader.bytes = loader.bytes.max(bytes_before + (room - room_left) as usize);
    files
}

fn read_entries(origin: &str, archive: &mut tar::Archive<impl Read>, loader: &mut Loader) -> Result<Vec<File>, Error> {
    // The tar reader's own messages quote the broken header, control characters and all.
    let damaged = |_: io::Error| Error::new(origin, "the archive is damaged");
    let mut files = Vec::new();
    for entry in archive.entries().map_err(damaged)? {
        let mut entry = entry.map_err(damaged)?;
        if entry.path_bytes().len() > crate::limits::MAX_PATH_BYTES {
            return Err(Error::new(origin, Limit::PathBytes));
        }
        let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        loader.count_entry(&name).map_err(|limit| Error::new(origin, limit))?;
        let kind = entry.header().entry_type();
        if kind.is_dir() || kind.is_pax_global_extensions() || name.ends_with('/') {
            continue;
        }
        let escapes = || Error::new(origin, format_args!("the entry {name:?} lies outside the chart's folder"));
        let path = path_in_chart(&name).ok_or_else(escapes)?;
        let data = loader.read_data(&mut entry).map_err(|error| Error::new(format_args!("{origin}/{path}"), error))?;
        files.push(File::new(path, data));
    }
    Ok(files)
}

/// The path below the archive's one top folder, if it stays there.
fn path_in_chart(name: &str) -> Option<String> {
    let mut parts = name.split(['/', '\\']).skip(1).peekable();
    if parts.peek().is_none_or(|first| first.is_empty() || first.len() == 2 && first.ends_with(':')) {
        return None;
    }
    let mut kept = Vec::new();
    for part in parts {
        match part {
            "" | "." => {}
            ".." => drop(kept.pop()?),
            _ => kept.push(part),
        }
    }
    (!kept.is_empty()).then(|| kept.join("/"))
}
