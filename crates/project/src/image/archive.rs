//! An image as one file: OCI's layout, with the list that `docker load` reads.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use serde_json::json;

use super::layer::append_file;
use super::{Image, MAX_IMAGE_BYTES, Reference};
use crate::Error;
use crate::files::write_whole;

fn path_of(digest: &str) -> String {
    format!("blobs/{}", digest.replace(':', "/"))
}

impl Image {
    pub fn write_archive(&self, file: &Path, name: &Reference) -> Result<(), Error> {
        let (manifest, config) = (self.manifest(), self.config());
        let mut descriptor = manifest.descriptor();
        descriptor["annotations"] =
            json!({"io.containerd.image.name": name.to_string(), "org.opencontainers.image.ref.name": name.version()});
        let layers: Vec<_> = self.layers.iter().map(|layer| path_of(&layer.digest)).collect();
        let lists = [
            ("oci-layout", json!({"imageLayoutVersion": "1.0.0"})),
            ("index.json", json!({"schemaVersion": 2, "manifests": [descriptor]})),
            (
                "manifest.json",
                json!([{"Config": path_of(&config.digest), "RepoTags": [name.to_string()], "Layers": layers}]),
            ),
        ];
        let blobs: BTreeMap<_, _> =
            self.layers.iter().chain([&manifest, &config]).map(|blob| (path_of(&blob.digest), &blob.content)).collect();
        write_whole(file, |opened| {
            let mut archive = tar::Builder::new(BufWriter::new(opened));
            for (path, list) in lists {
                append_file(&mut archive, Path::new(path), 0o644, list.to_string().as_bytes())?;
            }
            for (path, content) in blobs {
                append_file(&mut archive, Path::new(&path), 0o644, content)?;
            }
            archive.into_inner()?.flush()
        })
    }

    pub fn read_archive(file: &Path, architecture: &str) -> Result<Self, Error> {
        let opened = File::open(file).map_err(Error::reading(file))?;
        // The tar reader's own messages quote the broken header.
        let files = read_all(opened).unwrap_or_default();
        let index = files.get(Path::new("index.json")).ok_or_else(|| Error::unusable(file, "not an OCI archive"))?;
        let mut fetch =
            |digest: &str, _| files.get(Path::new(&path_of(digest))).cloned().ok_or(format!("it lacks {digest}"));
        Self::assemble(index, architecture, &mut fetch).map_err(|cause| Error::unusable(file, cause))
    }
}

fn read_all(archive: File) -> io::Result<HashMap<PathBuf, Vec<u8>>> {
    let mut files = HashMap::new();
    for entry in tar::Archive::new(archive.take(MAX_IMAGE_BYTES)).entries()? {
        let mut entry = entry?;
        if entry.header().entry_type().is_file() {
            let (path, mut content) = (entry.path()?.into_owned(), Vec::new());
            entry.read_to_end(&mut content)?;
            files.insert(path.strip_prefix(".").unwrap_or(&path).to_owned(), content);
        }
    }
    Ok(files)
}
