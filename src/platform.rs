//! The flags of the built-in `cluster-version`, and what the commands do with a payload.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use opwright_cluster_version::{Archive, ClusterVersion, FOLDERS, Filter, Payload, Settings, by_digest};
use opwright_engine::FrontEnd;
use opwright_project::image::Image;
use opwright_source::Access;
use opwright_source::oci::config_file;

use crate::output;

/// Where a release's image has its payload.
const IMAGE_ROOT: &str = "/";

#[derive(clap::Args)]
#[command(next_help_heading = "With --builtin cluster-version")]
pub struct PlatformArgs {
    /// The operator's own release: a folder with manifests/ and release-manifests/ [default: /, if it has them]
    #[arg(long, value_name = "DIR", requires = "builtin")]
    payload_dir: Option<PathBuf>,
    /// The image of the operator's own release, for the history and for .ReleaseImage
    #[arg(long, value_name = "NAME")]
    release_image: Option<String>,
    /// A Docker config.json with the login for the registry of other releases
    #[arg(long, value_name = "FILE")]
    release_pull_secret: Option<PathBuf>,
    /// Pull releases without TLS; a registry on loopback needs no flag
    #[arg(long)]
    release_plain_http: bool,
    /// The profile in which a manifest must be included
    #[arg(long, value_name = "NAME", env = "CLUSTER_PROFILE", default_value = Filter::PROFILE)]
    cluster_profile: String,
    /// Leave out the manifests that exclude themselves by this identifier
    #[arg(long, value_name = "ID", env = "EXCLUDE_MANIFESTS")]
    exclude_manifests: Option<String>,
    /// The feature set that manifests are chosen by
    #[arg(long, value_name = "NAME", default_value = Filter::FEATURE_SET)]
    feature_set: String,
    /// The feature gates that are on
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    enabled_feature_gates: Vec<String>,
}

impl PlatformArgs {
    pub fn front_end(&self) -> Box<dyn FrontEnd> {
        let or = |given: &str, default: &str| if given.is_empty() { default } else { given }.to_owned();
        let filter = Filter {
            profile: or(&self.cluster_profile, Filter::PROFILE),
            exclude: self.exclude_manifests.clone(),
            feature_set: or(&self.feature_set, Filter::FEATURE_SET),
            feature_gates: self.enabled_feature_gates.iter().map(|gate| gate.trim().to_owned()).collect(),
        };
        let in_image = Some(PathBuf::from(IMAGE_ROOT)).filter(|root| Archive::is_in(root));
        Box::new(ClusterVersion(Settings {
            payload_dir: self.payload_dir.clone().or(in_image),
            release_image: self.release_image.clone().filter(|image| !image.is_empty()),
            access: Access { plain_http: self.release_plain_http, ..access(self.release_pull_secret.clone()) },
            filter,
        }))
    }
}

fn access(pull_secret: Option<PathBuf>) -> Access {
    Access { docker_configs: pull_secret.into_iter().chain(config_file()).collect(), ..Access::default() }
}

/// The payload that a command's argument names, if it is a payload's folder or an image by digest; with that image.
pub fn payload_at(place: &Path) -> Result<Option<(Archive, Option<String>)>> {
    let name = place.to_string_lossy();
    let (archive, image) = match by_digest(&name) {
        _ if Archive::is_in(place) => (Archive::of_folder(place), None),
        Ok(image) if !place.exists() => (Archive::pull(&image, &access(None)), Some(name.to_string())),
        _ => return Ok(None),
    };
    Ok(Some((archive.map_err(|cause| anyhow!(cause)).with_context(|| name.to_string())?, image)))
}

/// Reads a payload's folder, and refuses it where the operator would under any profile.
pub fn checked_payload(folder: &Path) -> Result<Payload> {
    let load = || Payload::check(Arc::new(Archive::of_folder(folder)?));
    let payload = load().map_err(|cause| anyhow!(cause)).with_context(|| folder.display().to_string())?;
    payload.skipped.iter().for_each(output::warn);
    Ok(payload)
}

pub fn with_payload(image: Image, payload: &Payload) -> Result<Image> {
    let mut files = Vec::new();
    let listed = payload.archive.each(|path, content| {
        files.push((path.to_owned(), content));
        Ok(())
    });
    listed.map_err(|cause| anyhow!(cause))?;
    Ok(image.with_payload(&FOLDERS, files, opwright_cluster_version::NAME)?)
}
