use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use opwright_chart::limits::{MAX_FILE_BYTES, MAX_FILES, MAX_SUBCHART_DEPTH};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;
use tar::{EntryType, Header};

use crate::*;

/// Built by hand, because the `tar` crate refuses to write the names that these tests need.
fn header(name: &str, kind: EntryType, size: usize) -> Vec<u8> {
    let mut header = Header::new_gnu();
    header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
    header.set_entry_type(kind);
    header.set_size(size as u64);
    if kind.is_symlink() {
        header.set_link_name("../../outside").unwrap();
    }
    header.set_cksum();
    header.as_bytes().to_vec()
}

fn entry(name: &str, data: &[u8]) -> Vec<u8> {
    let mut bytes = [&header(name, EntryType::Regular, data.len()), data].concat();
    bytes.resize(bytes.len().next_multiple_of(512), 0);
    bytes
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// Gzip streams can be joined, which makes a large archive cheap to build.
fn archive(compressed_entries: &[u8]) -> Vec<u8> {
    [&gzip(&entry("demo/Chart.yaml", CHART_YAML.as_bytes())), compressed_entries].concat()
}

fn load_entries(compressed_entries: &[u8]) -> Result<Chart, Error> {
    Chart::from_archive("demo.tgz", &archive(compressed_entries))
}

#[test]
fn an_archive_is_the_same_chart_as_its_folder() {
    let packed = load_entries(&gzip(&entry(r"demo\templates\.\a.yaml", b"\xEF\xBB\xBFkind: A"))).unwrap();
    assert_eq!(packed.digest(), load(&[("templates/a.yaml", "kind: A")]).unwrap().digest());
}

#[test]
fn no_entry_can_leave_the_chart() {
    for name in ["demo/../x", "demo/a/../../x", r"demo\..\x", "demo//etc/x", "demo/c:/x", "x", "demo/a/.."] {
        assert_refused(load_entries(&gzip(&entry(name, b"x"))), "outside the chart's folder");
    }
}

#[test]
fn a_link_in_an_archive_is_an_empty_file() {
    let template = entry("demo/templates/a.yaml", br#"a: "{{ .Files.Get "link" }}""#);
    let chart = load_entries(&gzip(&[header("demo/link", EntryType::Symlink, 0), template].concat())).unwrap();
    assert!(render(&chart, json!({})).unwrap().manifest.ends_with("a: \"\"\n"));
}

#[test]
fn a_gzip_bomb_is_refused_with_the_limit_named() {
    let mebibytes = |count| gzip(&vec![0; 1 << 20]).repeat(count);
    let with_header = |kind, count: usize| [gzip(&header("demo/x", kind, count << 20)), mebibytes(count)].concat();
    assert_refused(load_entries(&with_header(EntryType::Regular, 1000)), "file size limit");
    assert_refused(
        load_entries(&with_header(EntryType::Regular, MAX_FILE_BYTES >> 20).repeat(200)),
        "chart size limit",
    );
    assert_refused(load_entries(&with_header(EntryType::GNULongName, 1000)), "chart size limit");
    assert_refused(load_entries(&gzip(&entry("demo/x", b"").repeat(MAX_FILES))), "file count limit");
}

#[test]
fn archives_within_archives_share_the_limits() {
    let large = archive(&gzip(&entry("demo/x", &vec![0; MAX_FILE_BYTES])).repeat(12));
    let twice = [entry("demo/charts/a.tgz", &large), entry("demo/charts/b.tgz", &large)].concat();
    assert_refused(load_entries(&gzip(&twice)), "chart size limit");

    let wrap = |inner: Vec<u8>, _| gzip(&entry("demo/charts/a.tgz", &archive(&inner)));
    assert_refused(load_entries(&(0..=MAX_SUBCHART_DEPTH).fold(Vec::new(), wrap)), "subchart depth limit");
}

#[test]
fn what_is_no_archive_is_called_that() {
    assert_refused(Chart::from_archive("values.yaml", b"a: 1"), "values.yaml: not a chart");
    assert_refused(Chart::from_archive("a.gz", &gzip(&[b'x'; 600])), "a.gz: the archive is damaged");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_accepted_path_stays_inside(name in r"demo([/\\](a|\.|\.\.|)){1,6}") {
        if let Ok(chart) = load_entries(&gzip(&entry(&name, b""))) {
            for file in chart.record()["files"].as_array().unwrap() {
                prop_assert!(file["name"].as_str().unwrap().split('/').all(|part| part == "a"));
            }
        }
    }
}
