//! OCIRepository: one layer of an artifact in a registry.

use opwright_source::helm::CHART_LAYER;
use opwright_source::limits::MAX_DOWNLOAD_BYTES;
use opwright_source::oci::{Reference, Session};
use opwright_source::{Access, Error, Fault, TagSyntax, Tree};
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
    proxy_secret_ref: Option<Named>,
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
        let place = Reference::of_url(&self.url).map_err(not_pulled)?;
        if place.pinned().is_some() {
            return Err(not_pulled(Fault::Address.because("a tag or digest belongs in spec.ref, not in the URL")));
        }
        let access = self.access(work, &place)?;
        // A digest cannot come to mean anything else.
        if let Some(stored) = work.stored(&self.r#ref.digest) {
            return Ok(stored);
        }
        let mut session = Session::open(&place, &access, "pull").map_err(not_pulled)?;
        let revision = work.pinned.clone().map_or_else(|| self.resolve(&mut session), Ok).map_err(not_pulled)?;
        work.stored(&revision).map_or_else(|| self.pull(revision, &mut session, &access, work), Ok)
    }
}

fn not_pulled(error: Error) -> Failure {
    Failure::of_fetch("OCIArtifactPullFailed")(error)
}

fn bad_layer(error: Error) -> Failure {
    Failure::of_fetch("OCIArtifactLayerOperationFailed")(error)
}

impl OciRepository {
    /// The revision that the spec selects.
    fn resolve(&self, session: &mut Session) -> Result<String, Error> {
        let Selection { digest, semver, semver_filter, tag } = &self.r#ref;
        if !digest.is_empty() {
            return Ok(digest.clone());
        }
        let tag = match (semver.as_str(), tag.as_str()) {
            ("", "") => "latest".to_owned(),
            ("", tag) => tag.replace('+', "_"),
            (range, _) => {
                let is_chart = self.layer_selector.as_ref().is_some_and(|selector| selector.media_type == CHART_LAYER);
                session.highest_tag(range, semver_filter, if is_chart { TagSyntax::Chart } else { TagSyntax::Plain })?
            }
        };
        Ok(format!("{tag}@{}", session.resolve(&tag)?))
    }

    fn pull(&self, revision: String, session: &mut Session, access: &Access, work: &Work) -> Result<Fetched, Failure> {
        let digest = revision.rsplit('@').next().unwrap_or_default();
        if !digest.starts_with("sha256:") {
            return Err(not_pulled(Fault::Reference.because(format_args!("{digest:?} is not a SHA-256 digest"))));
        }
        let (selector, storage) = (self.layer_selector.clone().unwrap_or_default(), &work.sources.storage);
        let (layer, metadata) =
            work.once(("manifest", &self.url, access.digest(), digest, &selector.media_type), || {
                let manifest = session.manifest(digest).map_err(not_pulled)?;
                let (mut metadata, mut room) = (manifest.annotations(), MOST_METADATA_BYTES);
                metadata
                    .retain(|key, value| room.checked_sub(key.len() + value.len()).map(|left| room = left).is_some());
                Ok((manifest.layer(&selector.media_type).map_err(bad_layer)?, metadata))
            })?;
        let packed =
            work.once(("layer", &self.url, access.digest(), &layer.digest, &selector.operation, &self.ignore), || {
                let copy = storage.keep(|out| session.copy_layer(&layer, MAX_DOWNLOAD_BYTES, out))?;
                if selector.operation == "copy" {
                    return Ok((copy, Default::default()));
                }
                let mut tree = Tree::unpack(copy.open()?, &storage.folder)?;
                tree.ignore(self.ignore.as_deref().unwrap_or_default())?;
                storage.keep_tree(tree)
            });

        let artifact = Artifact::with_links(revision.clone(), &format!("{digest}.tar.gz"), packed.map_err(bad_layer)?);
        let observed =
            vec![("observedIgnore", json!(self.ignore)), ("observedLayerSelector", json!(self.layer_selector))];
        let mut fetched = Fetched::new(artifact, revision, observed);
        fetched.details.metadata = metadata;
        Ok(fetched)
    }

    fn access(&self, work: &Work, place: &Reference) -> Result<Access, Failure> {
        let mut access = access_for(self.common.timeout()?);
        access.proxy = work.proxy(self.proxy_secret_ref.as_ref())?;
        access.may_fall_back = self.insecure;
        access.login = work.pull_login(self.secret_ref.as_ref(), &self.service_account_name, place)?;
        match work.secret(self.cert_secret_ref.as_ref())? {
            Some(secret) => secret.add_tls_to(&mut access)?,
            None => access.skips_verification = self.insecure,
        }
        Ok(access)
    }
}
