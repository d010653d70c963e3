//! OCIRepository: one layer of an artifact in a registry.

use opwright_cluster::Name;
use opwright_source::helm::CHART_LAYER;
use opwright_source::limits::MAX_DOWNLOAD_BYTES;
use opwright_source::oci::{Reference, Session};
use opwright_source::{Access, Error, Fault, TagSyntax, Tree, is_digest};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::credentials::access_for;
use super::spec::{Common, Failure, Fetched, Named, Spec};
use super::verify::{Verify, not_verified};
use super::work::{Work, digest_of_inputs};
use super::{Artifact, SourceKind, Sources};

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
    verify: Option<Verify>,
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

    fn check(&self, _: &Sources, _: &Name) -> Result<(), Failure> {
        self.verify.as_ref().map_or(Ok(()), Verify::check)
    }

    fn shape(&self, mut tree: Tree, _: &Work) -> Result<Tree, Failure> {
        tree.ignore(self.ignore.as_deref().unwrap_or_default()).map_err(Failure::of_archiving)?;
        Ok(tree)
    }

    fn fetch(&self, work: &Work) -> Result<Fetched, Failure> {
        let place = Reference::of_url(&self.url).map_err(not_pulled)?;
        if place.pinned().is_some() {
            return Err(not_pulled(Fault::Address.because("a tag or digest belongs in spec.ref, not in the URL")));
        }
        let access = self.access(work, &place)?;
        let trust = self.verify.as_ref().map(|verify| verify.trust(work)).transpose()?;
        let origin_of = |revision: &str| digest_of_inputs((revision, &trust));
        // A digest cannot come to mean anything else.
        if let Some(stored) = work.stored(&origin_of(&self.r#ref.digest)) {
            return Ok(stored);
        }
        let mut session = Session::open(&place, &access, "pull").map_err(not_pulled)?;
        let revision = work.pinned.clone().map_or_else(|| self.resolve(&mut session), Ok)?;
        let origin = origin_of(&revision);
        if let Some(stored) = work.stored(&origin) {
            return Ok(stored);
        }
        let digest = manifest_digest(&revision)?;
        trust.iter().try_for_each(|trust| trust.verify(&mut session, digest)).map_err(not_verified)?;
        self.pull(&revision, origin, &mut session, &access, work)
    }
}

fn manifest_digest(revision: &str) -> Result<&str, Failure> {
    let digest = revision.rsplit('@').next().filter(|digest| is_digest(digest));
    digest.ok_or_else(|| not_pulled(Fault::Reference.because(format_args!("{revision:?} is not a SHA-256 digest"))))
}

fn not_pulled(error: Error) -> Failure {
    Failure::of_fetch("OCIArtifactPullFailed")(error)
}

fn bad_layer(error: Error) -> Failure {
    Failure::of_fetch("OCIArtifactLayerOperationFailed")(error)
}

impl OciRepository {
    /// The revision that the spec selects.
    fn resolve(&self, session: &mut Session) -> Result<String, Failure> {
        let Selection { digest, semver, semver_filter, tag } = &self.r#ref;
        if !digest.is_empty() {
            return Ok(digest.clone());
        }
        let tag = match (semver.as_str(), tag.as_str()) {
            ("", "") => "latest".to_owned(),
            ("", tag) => tag.replace('+', "_"),
            (range, _) => {
                let is_chart = self.layer_selector.as_ref().is_some_and(|selector| selector.media_type == CHART_LAYER);
                let syntax = if is_chart { TagSyntax::Chart } else { TagSyntax::Plain };
                session.highest_tag(range, semver_filter, syntax).map_err(Failure::of_fetch("ReadOperationFailed"))?
            }
        };
        Ok(format!("{tag}@{}", session.resolve(&tag).map_err(not_pulled)?))
    }

    fn pull(
        &self,
        revision: &str,
        origin: String,
        session: &mut Session,
        access: &Access,
        work: &Work,
    ) -> Result<Fetched, Failure> {
        let digest = manifest_digest(revision)?;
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

        let artifact =
            Artifact::with_links(revision.to_owned(), &format!("{digest}.tar.gz"), packed.map_err(bad_layer)?);
        let observed =
            vec![("observedIgnore", json!(self.ignore)), ("observedLayerSelector", json!(self.layer_selector))];
        let mut fetched = Fetched::new(artifact, origin, observed);
        fetched.details.message = fetched.details.message.replacen("for revision", "for digest", 1);
        (fetched.details.metadata, fetched.details.is_verified) = (metadata, self.verify.is_some());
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
