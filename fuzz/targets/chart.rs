//! Loads any bytes as a chart, and renders those that load.
//!
//! Text that has `-- path --` lines is cut into files and loaded both as an archive and as a folder, since blind
//! changes to a tar file rarely survive its checksums. Other input is taken for a tar or gzip file as it is.

#![no_main]

use std::io::Write;
use std::path::{Component, Path};

use flate2::Compression;
use flate2::write::GzEncoder;
use opwright_chart::{Capabilities, Chart, Error, HelmVersion, Offline, Release, Request, Tape};

const METADATA: (&[u8], &[u8]) = (b"chart/Chart.yaml", b"{apiVersion: v2, name: c, version: 1.0.0}");
const GZIP_MAGIC: &[u8] = b"\x1f\x8b";

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let files = split_files(bytes);
    let archive = match files.as_slice() {
        [] if bytes.starts_with(GZIP_MAGIC) => bytes.to_vec(),
        [] => gzip(bytes),
        files => gzip(&tar(files)),
    };
    render(Chart::from_archive("fuzz.tgz", &archive), HelmVersion::V3);
    let scratch = tempfile::tempdir().expect("a scratch folder");
    if write_folder(scratch.path(), &files).is_some() {
        render(Chart::load(&scratch.path().join("chart")), HelmVersion::V4);
    }
});

type File<'a> = (&'a [u8], Vec<u8>);

fn split_files(bytes: &[u8]) -> Vec<File<'_>> {
    let mut files: Vec<File> = Vec::new();
    for line in bytes.split_inclusive(|byte| *byte == b'\n') {
        match (line.strip_prefix(b"-- ").and_then(|rest| rest.strip_suffix(b" --\n")), files.last_mut()) {
            (Some(name), _) => files.push((name, Vec::new())),
            (None, Some((_, content))) => content.extend_from_slice(line),
            (None, None) => {}
        }
    }
    if !files.is_empty() && files.iter().all(|(name, _)| *name != METADATA.0) {
        files.push((METADATA.0, METADATA.1.to_vec()));
    }
    files
}

/// Names go into the headers unchecked, so that the loader meets `..` and the like.
fn tar(files: &[File]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (name, content) in files {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name.iter_mut().zip(*name).for_each(|(slot, byte)| *slot = *byte);
        header.set_size(content.len() as u64);
        header.set_cksum();
        builder.append(&header, content.as_slice()).expect("memory takes any write");
    }
    builder.into_inner().expect("memory takes any write")
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::none());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).expect("memory takes any write")
}

/// Gives up on a name that would leave the folder.
fn write_folder(root: &Path, files: &[File]) -> Option<()> {
    for (name, content) in files {
        let name = Path::new(str::from_utf8(name).ok()?);
        name.components().all(|part| matches!(part, Component::Normal(_))).then_some(())?;
        std::fs::create_dir_all(root.join(name.parent()?)).ok()?;
        std::fs::write(root.join(name), content).ok()?;
    }
    Some(())
}

fn render(loaded: Result<Chart, Error>, helm_version: HelmVersion) {
    let rendered = loaded.and_then(|chart| {
        assert!(chart.record().is_object() && !chart.digest().is_empty());
        let release = Release { name: "rel".into(), namespace: "default".into(), revision: 1, is_upgrade: false };
        let (values, capabilities) = (Default::default(), Capabilities::offline(helm_version));
        let request = Request { values: &values, release, capabilities: &capabilities, helm_version };
        chart.render(&request, &mut Offline, &mut Tape::default())
    });
    if let Err(error) = rendered {
        assert!(!error.to_string().is_empty() && !error.report().is_empty());
    }
}
