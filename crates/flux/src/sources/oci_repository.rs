//! OCIRepository: one layer of an artifact in a registry.

use opwright_source::limits::MAX_DOWNLOAD_BYTES;
use opwright_source::oci::{Reference, Session};
use opwright_source::{Access, Fault, Tree};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::credentials::access_for;
use super::spec::{Common, Failure, Fetched, Named, Spec};
use super::work::Work;
use super::{Artifact, SourceKind};

/// Of a manifest's annotations, which go into the status.
const MOST_METADATA_BYTES: usize = 32 << 10;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct OciRepository {
    url: String,
    r#ref: Selection,
    layer_selector: Option<LayerSelector>,
    secret_ref: Option<Named>,
    cert_secret_ref: Option<Named>,
    service_account_name: String,
    insecure: bool,
    ignore: Option<String>,
    #[serde(flatten)]
    common: Common,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Selection {
    digest: String,
    semver: String,
    semver_filter: String,
    tag: String,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct LayerSelector {
    #[serde(skip_serializing_if = "String::is_empty")]
    media_type: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    operation: String,
}

impl Spec for OciRepository {
    const KIND: SourceKind = SourceKind::OciRepository;

    fn common(&self) -> &Common {
        &self.common
    }

    fn fetch(&self, work: &Work) -> Result<Fetched, Failure> {
        let (not_pulled, bad_layer) =
            (Failure::of_fetch("OCIArtifactPullFailed"), Failure::of_fetch("OCIArtifactLayerOperationFailed"));
        let place = Reference::of_url(&self.url).map_err(&not_pulled)?;
        if place.pinned().is_some() {
            return Err(not_pulled(Fault::Address.because("a tag or digest belongs in spec.ref, not in the URL")));
        }
        let access = self.access(work, &place.registry)?;
        let mut session = Session::open(&place, &access, "pull").map_err(&not_pulled)?;
        let Selection { digest, semver, semver_filter, tag } = &self.r#ref;
        let version = match &work.pinned {
            Some(revision) => revision.rsplit('@').next().unwrap_or_default().to_owned(),
            None if !digest.is_empty() => digest.clone(),
            None if !semver.is_empty() => session.highest_tag(semver, semver_filter).map_err(&not_pulled)?,
            None if !tag.is_empty() => tag.replace('+', "_"),
            None => "latest".to_owned(),
        };
        let manifest = session.manifest(&version).map_err(&not_pulled)?;
        let selector = self.layer_selector.clone().unwrap_or_default();
        let layer = manifest.layer(&selector.media_type).map_err(&bad_layer)?;

        let storage = &work.sources.storage;
        let blob =
            work.once(("layer", &self.url, access.digest(), &layer.digest, &selector.operation, &self.ignore), || {
                let copy = storage.keep(|out| session.copy_layer(&layer, MAX_DOWNLOAD_BYTES, out))?;
                if selector.operation == "copy" {
                    return Ok(copy);
                }
                let mut tree = Tree::unpack(copy.open()?, &storage.folder)?;
                tree.ignore(self.ignore.as_deref().unwrap_or_default())?;
                storage.keep(|out| tree.pack(out))
            });

        let revision = match &work.pinned {
            Some(revision) => revision.clone(),
            None if version == manifest.digest => version,
            None => format!("{version}@{}", manifest.digest),
        };
        let artifact = Artifact::new(revision, &format!("{}.tar.gz", manifest.digest), blob.map_err(bad_layer)?);
        let observed =
            vec![("observedIgnore", json!(self.ignore)), ("observedLayerSelector", json!(self.layer_selector))];
        let (mut metadata, mut room) = (manifest.annotations(), MOST_METADATA_BYTES);
        metadata.retain(|key, value| room.checked_sub(key.len() + value.len()).map(|left| room = left).is_some());
        Ok(Fetched { metadata, ..Fetched::new(artifact, observed) })
    }
}

impl OciRepository {
    fn access(&self, work: &Work, registry: &str) -> Result<Access, Failure> {
        let mut access = access_for(self.common.timeout()?);
        access.plain_http = self.insecure;
        if let Some(secret) = work.secret(self.secret_ref.as_ref())? {
            access.login = secret.registry_login(registry)?;
        }
        if access.login.is_none() && !self.service_account_name.is_empty() {
            access.login = work.login_of_account(&self.service_account_name, registry)?;
        }
        if let Some(secret) = work.secret(self.cert_secret_ref.as_ref())? {
            secret.add_tls_to(&mut access)?;
        }
        Ok(access)
    }
}
