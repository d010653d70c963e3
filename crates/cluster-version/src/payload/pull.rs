//! Takes a payload out of an image's layers.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufRead, BufReader, Read};
use std::thread;
use std::time::{Duration, Instant};

use flate2::bufread::MultiGzDecoder;
use opwright_source::Access;
use opwright_source::oci::{Reference, Session};

use super::archive::{Allowance, Archive, FOLDERS, counts, read_file};

const LARGEST_LAYER: u64 = 2 << 30;
const LARGEST_UNPACKED_LAYER: u64 = 8 << 30;
const LONGEST_PULL: Duration = Duration::from_secs(20 * 60);
const WHITEOUT: &str = ".wh.";
const OPAQUE: &str = ".wh..opq";

/// A tag can come to mean other content, so only a digest will do.
pub fn by_digest(image: &str) -> Result<Reference, String> {
    let reference: Reference = image.parse().map_err(|error| format!("{image:?} is no image: {error}"))?;
    Some(reference)
        .filter(Reference::has_digest)
        .ok_or_else(|| format!("{image} must be named by digest, as NAME@sha256:…"))
}

impl Archive {
    /// Blocks. The manifest and each layer are held against their digests.
    pub fn pull(image: &Reference, access: &Access) -> Result<Self, String> {
        let access = Access { deadline: Some(Instant::now() + LONGEST_PULL), ..access.clone() };
        let told = |error: opwright_source::Error| error.to_string();
        let mut session = Session::open(image, &access, "pull").map_err(told)?;
        let mut files = Files::default();
        for layer in
            session.manifest_of_any_platform(image.version()).and_then(|manifest| manifest.layers()).map_err(told)?
        {
            let (reader, writer) = io::pipe().map_err(|error| error.to_string())?;
            let (copied, unpacked) = thread::scope(|scope| {
                let unpacking = scope.spawn(|| {
                    let mut reader = BufReader::new(reader);
                    let unpacked = files.add_layer(&mut reader);
                    // The digest covers the whole layer, and says more than a damaged tar does.
                    io::copy(&mut reader, &mut io::sink()).and(unpacked)
                });
                let copied = session.copy_layer(&layer, LARGEST_LAYER, writer);
                (copied, unpacking.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            });
            copied.map_err(told)?;
            unpacked.map_err(|error| format!("cannot unpack the layer {}: {error}", layer.digest))?;
        }
        files.pack()
    }
}

/// The payload's part of the file system that the layers so far add up to.
#[derive(Default)]
struct Files {
    contents: BTreeMap<String, Vec<u8>>,
    folders: BTreeSet<String>,
    allowance: Allowance,
}

impl Files {
    fn add_layer(&mut self, layer: &mut impl BufRead) -> io::Result<()> {
        let plain: Box<dyn Read + '_> = match layer.fill_buf()? {
            [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(layer)),
            [0x28, 0xb5, 0x2f, 0xfd, ..] => return Err(io::Error::other("zstd is not supported; use gzip")),
            _ => Box::new(layer),
        };
        // Whiteouts hide only what the layers below have.
        let mut added = BTreeMap::new();
        for entry in tar::Archive::new(plain.take(LARGEST_UNPACKED_LAYER)).entries()? {
            let entry = entry?;
            let written = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
            let path = written.trim_start_matches("./").trim_matches('/');
            let (folder, name) = path.split_once('/').unwrap_or((path, ""));
            let kind = entry.header().entry_type();
            if let Some(removed) = path.strip_prefix(WHITEOUT) {
                self.hide_folder(removed);
                self.folders.remove(removed);
            } else if FOLDERS.contains(&folder) {
                self.folders.insert(folder.to_owned());
                match name.strip_prefix(WHITEOUT) {
                    Some(OPAQUE) => self.hide_folder(folder),
                    Some(removed) => drop(self.contents.remove(&format!("{folder}/{removed}"))),
                    None if !counts(path) || kind.is_dir() => {}
                    // Passing over a link would make its objects look dropped.
                    None if !kind.is_file() => return Err(io::Error::other(format!("{path} is not a plain file"))),
                    None => {
                        let content = read_file(entry).map_err(|error| io::Error::other(format!("{path}: {error}")))?;
                        self.allowance.spend(content.len())?;
                        added.insert(path.to_owned(), content);
                    }
                }
            }
        }
        self.contents.append(&mut added);
        Ok(())
    }

    fn hide_folder(&mut self, folder: &str) {
        self.contents.retain(|path, _| path.split('/').next() != Some(folder));
    }

    fn pack(mut self) -> Result<Archive, String> {
        if let Some(missing) = FOLDERS.iter().find(|folder| !self.folders.contains(**folder)) {
            return Err(format!("the image has no folder /{missing}, so it is no release"));
        }
        Archive::pack(self.contents.keys().cloned().collect(), |path| {
            Ok(self.contents.remove(path).unwrap_or_default())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn layer(files: &[(&str, &str)]) -> Vec<u8> {
        let mut tar = tar::Builder::new(Vec::new());
        for (path, content) in files {
            let mut header = tar::Header::new_gnu();
            header.set_size(content.len() as u64);
            tar.append_data(&mut header, path, content.as_bytes()).unwrap();
        }
        tar.into_inner().unwrap()
    }

    #[test]
    fn upper_layers_replace_and_hide_what_lower_ones_have() {
        let lower = [
            ("manifests/hidden.yaml", "1"),
            ("release-manifests/changed.yaml", "1"),
            ("release-manifests/gone.yaml", "1"),
            ("release-manifests/deeper/no.yaml", "1"),
            ("etc/no.yaml", "1"),
        ];
        let upper = [
            ("./manifests/a.yaml", "2"),
            ("manifests/.wh..wh..opq", ""),
            ("release-manifests/.wh.gone.yaml", ""),
            ("release-manifests/changed.yaml", "2"),
        ];
        let mut files = Files::default();
        [&lower[..], &upper].iter().for_each(|each| files.add_layer(&mut &layer(each)[..]).unwrap());
        let expected =
            ["manifests/a.yaml", "release-manifests/changed.yaml"].map(|path| (path.to_owned(), b"2".to_vec()));
        assert_eq!(files.contents, expected.into());
    }

    #[test]
    fn a_tag_is_not_enough() {
        assert!(by_digest("example.com/platform:1.1").unwrap_err().contains("by digest"));
        assert!(by_digest(&format!("example.com/platform:1.1@sha256:{}", "0".repeat(64))).is_ok());
    }
}
