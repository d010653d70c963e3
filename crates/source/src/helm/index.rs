//! Finds a chart in a repository's index, holding one version's entry at a time.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek};

use opwright_manifest::{items, text};
use opwright_template::semver::Version;

use super::{index_json, index_yaml};
use crate::limits::{Limited, MAX_RECORD_BYTES};
use crate::versions::Range;
use crate::{Error, Fault, Json};

/// Is given each entry of the wanted chart.
pub(super) type Visit<'a> = dyn FnMut(Json) + 'a;

pub fn check_index(file: &File) -> Result<(), Error> {
    read(file, "", &mut drop)
}

/// Whose way of choosing from a range is followed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Dialect {
    /// `1.2` is a version, and of equals the first listed wins.
    Helm,
    /// A version has three parts, and of equals the newest wins, and then the last listed.
    Flux,
}

/// Helm and Flux pass over an entry that no chart could have as its metadata.
fn is_valid(entry: &Json) -> bool {
    let is_named = !entry["name"].is_null() && entry["name"] != "" && !text(&entry["name"]).contains('/');
    is_named
        && Version::parse(text(&entry["version"])).is_ok()
        && matches!(text(&entry["type"]), "" | "application" | "library")
}

/// The entry with exactly that version; failing that, the highest in the range.
pub(super) fn choose(file: &File, chart: &str, wanted: &str, dialect: Dialect) -> Result<Json, Error> {
    let (range, mut is_listed) = (Range::parse(wanted), false);
    let rank_of = |entry: &Json| {
        let (range, version) = (range.as_ref().ok()?, text(&entry["version"]));
        match dialect {
            Dialect::Helm => Some((range.admit(version)?, None)),
            Dialect::Flux => Some((range.admit_tag(version)?, text(&entry["created"]).parse::<jiff::Timestamp>().ok())),
        }
    };
    let (mut exact, mut best) = (None, None);
    read(file, chart, &mut |mut entry| {
        is_listed = true;
        if entry["version"].is_number() {
            entry["version"] = entry["version"].to_string().into();
        }
        if !is_valid(&entry) {
            return;
        }
        if entry["version"] == wanted {
            exact.get_or_insert(entry);
        } else if let Some(rank) = rank_of(&entry)
            && best.as_ref().is_none_or(|(best, _)| rank > *best || (rank == *best && dialect == Dialect::Flux))
        {
            best = Some((rank, entry));
        }
    })?;
    exact.or(best.map(|(_, entry)| entry)).ok_or_else(|| match range {
        _ if !is_listed => Fault::Reference.because(format_args!("there is no chart {chart:?}")),
        Ok(_) => Fault::Reference.because(format_args!("the chart {chart:?} has no version in the range {wanted:?}")),
        Err(error) => error,
    })
}

fn read(mut file: &File, chart: &str, visit: &mut Visit) -> Result<(), Error> {
    file.rewind()?;
    let mut source = BufReader::with_capacity(64 << 10, file);
    if source.fill_buf()?.starts_with("\u{feff}".as_bytes()) {
        source.consume(3);
    }
    let is_json = source.fill_buf()?.trim_ascii_start().starts_with(b"{");
    let streamed =
        if is_json { index_json::read(source, chart, visit) } else { index_yaml::read(source, chart, visit) };
    // YAML that no tool writes, such as aliases from one entry to another, needs the whole document.
    let outcome = streamed.or_else(|cause| read_whole(file, chart, visit).ok_or(cause));
    outcome.map_err(|cause| Fault::Content.because(format_args!("not a valid index: {cause}")))
}

fn read_whole(mut file: &File, chart: &str, visit: &mut Visit) -> Option<()> {
    file.rewind().ok()?;
    let bytes = Limited::new(file, "", MAX_RECORD_BYTES / 4).whole().ok()?;
    let index = opwright_yaml::to_json(&String::from_utf8_lossy(&bytes)).ok()?;
    let is_index = index["apiVersion"].is_string() && (index["entries"].is_object() || index["entries"].is_null());
    is_index.then(|| items(&index["entries"][chart]).iter().cloned().for_each(visit))
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use serde_json::json;

    use super::*;

    fn chosen(index: &str, chart: &str, range: &str) -> Result<String, String> {
        chosen_by(Dialect::Flux, index, chart, range)
    }

    fn chosen_by(dialect: Dialect, index: &str, chart: &str, range: &str) -> Result<String, String> {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(index.as_bytes()).unwrap();
        choose(&file, chart, range, dialect)
            .map(|entry| text(&entry["version"]).to_owned())
            .map_err(|error| error.to_string())
    }

    #[test]
    fn the_exact_version_wins_and_then_the_highest_release() {
        let versions = ["1.2.0+b", "v1.10.0", "2.0.0-rc.1", "1.2.0+a", "odd"]
            .map(|version| json!({"name": "a", "version": version}));
        let index = json!({"apiVersion": "v1", "entries": {"a": versions, "b": [{"version": "9.0.0"}]}});
        for index in [index.to_string(), opwright_yaml::from_json(&index)] {
            for (range, version) in [("*", "v1.10.0"), ("", "v1.10.0"), (">=1-0", "2.0.0-rc.1"), ("1.2.0+a", "1.2.0+a")]
            {
                assert_eq!(chosen(&index, "a", range).as_deref(), Ok(version), "{range}");
            }
            assert!(chosen(&index, "a", "3.x").unwrap_err().contains("no version in the range"));
            assert!(chosen(&index, "c", "*").unwrap_err().contains("no chart"));
        }
    }

    #[test]
    fn loose_invalid_and_equal_versions_are_treated_as_flux_or_helm_treats_them() {
        let entry = |version, created| json!({"name": "a", "version": version, "created": created});
        let entries = json!([
            entry("1.0.0+early", "2024-01-01T12:00:00+05:00"), entry("1.0.0+late", "2024-01-01T08:00:00Z"),
            entry("1.1", ""), entry("0.1.0+first", ""), entry("0.1.0+last", ""), entry("odd", ""),
            {"version": "3.0.0"}, {"name": "a", "version": "2.0.0", "type": "plugin"},
        ]);
        let index = json!({"apiVersion": "v1", "entries": {"a": entries}}).to_string();
        for (range, by_flux, by_helm) in [
            ("*", "1.0.0+late", "1.1"),
            ("1.0.x", "1.0.0+late", "1.0.0+early"),
            ("0.x", "0.1.0+last", "0.1.0+first"),
            ("1.1", "1.1", "1.1"),
        ] {
            let chosen = [Dialect::Flux, Dialect::Helm].map(|dialect| chosen_by(dialect, &index, "a", range).unwrap());
            assert_eq!(chosen, [by_flux, by_helm], "{range}");
        }
        assert!(["odd", "2.0.0", "3.0.0"].iter().all(|version| chosen(&index, "a", version).is_err()));
    }

    #[test]
    fn yaml_as_people_write_it_is_read() {
        for index in [
            "\u{feff}---\r\n# note\r\nentries: # all\r\n  'a':\r\n    -\r\n      name: a\r\n      version: 1.0.0\r\napiVersion: v1\r\n",
            "apiVersion: v1\nentries:\n  a: [{name: a, version: 1.0.0}]\n",
            "{apiVersion: v1, entries: {a: [{name: a, version: 1.0.0}]}}",
            "apiVersion: v1\nentries:\n  b:\n  - version: &v 1.0.0\n  a:\n  - version: *v\n    name: a\n",
        ] {
            assert_eq!(chosen(index, "a", "*").as_deref(), Ok("1.0.0"), "{index}");
        }
        for junk in ["", "<html>\n</html>", "{\"apiVersion\": \"v1\", \"entries\": {", "apiVersion: v1\nentries: 3"] {
            assert!(chosen(junk, "a", "*").unwrap_err().starts_with("not a valid index"), "{junk}");
        }
    }

    #[test]
    fn streaming_finds_what_reading_the_whole_would() {
        let mut random = fastrand::Rng::with_seed(7);
        let words = ["a:", "- ", "\n", "  ", "entries:", "#", "'", "\"", "b", "---", "word word word word word word "];
        for _ in 0..300 {
            let mut entry = || {
                let description: String = (0..random.usize(..12)).map(|_| words[random.usize(..words.len())]).collect();
                json!({"description": description, "urls": [description]})
            };
            let index =
                json!({"apiVersion": "v1", "entries": {"a": [entry(), entry()], "b": [entry()], "y": [entry()]}});
            for chart in ["a", "b", "y"] {
                let (written, mut found) = (opwright_yaml::from_json(&index), Vec::new());
                index_yaml::read(written.as_bytes(), chart, &mut |entry| found.push(entry)).unwrap();
                assert_eq!(json!(found), index["entries"][chart], "{written}");
            }
        }
    }
}
