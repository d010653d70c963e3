//! HelmRepository: an index, or the settings for charts in a registry.

use opwright_source::helm::{Repository, check_index};
use opwright_source::oci::Reference;
use serde::Deserialize;

use super::credentials::access_for;
use super::spec::{Common, FETCH_FAILED, Failure, Fetched, Named, Spec};
use super::work::Work;
use super::{Artifact, SourceKind};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct HelmRepository {
    pub url: String,
    r#type: String,
    secret_ref: Option<Named>,
    cert_secret_ref: Option<Named>,
    insecure: bool,
    pass_credentials: bool,
    #[serde(flatten)]
    common: Common,
}

impl Spec for HelmRepository {
    const KIND: SourceKind = SourceKind::HelmRepository;

    fn common(&self) -> &Common {
        &self.common
    }

    fn is_static(&self) -> bool {
        self.r#type == "oci"
    }

    fn fetch(&self, work: &Work) -> Result<Fetched, Failure> {
        let repository = self.open("", work)?;
        let index = work.sources.storage.keep(|out| repository.copy_index(out)).map_err(Failure::of_fetch("Failed"))?;
        work.once(("index", &index.digest), || check_index(&index.open()?))
            .map_err(Failure::of_fetch("IndexationFailed"))?;
        let file_name = format!("index-{}.yaml", index.digest.trim_start_matches("sha256:"));
        let message = format!("stored artifact: revision '{}'", index.digest);
        let origin = index.digest.clone();
        let mut fetched = Fetched::new(Artifact::new(index.digest.clone(), &file_name, index), origin, Vec::new());
        fetched.details.message = message;
        Ok(fetched)
    }
}

impl HelmRepository {
    /// One that no object describes.
    pub fn public(url: &str) -> Self {
        let r#type = if url.starts_with("oci:") { "oci" } else { "default" };
        Self { url: url.to_owned(), r#type: r#type.to_owned(), ..Self::default() }
    }

    /// In a registry, the login may depend on the chart.
    pub fn open(&self, chart: &str, work: &Work) -> Result<Repository, Failure> {
        work.check_online()?;
        self.common.check()?;
        if self.is_static() != self.url.starts_with("oci:") {
            let message = "a HelmRepository has an oci:// URL if, and only if, its type is oci";
            return Err(Failure::new(FETCH_FAILED, "URLInvalid", message).stalling());
        }
        let failed = Failure::of_fetch("Failed");
        let mut access = access_for(self.common.timeout()?);
        access.plain_http = self.insecure;
        if let Some(secret) = work.secret(self.secret_ref.as_ref())? {
            access.login = match self.is_static() {
                true => {
                    let place = Reference::of_url(&format!("{}/{chart}", self.url.trim_end_matches('/')));
                    secret.chart_login(&place.map_err(&failed)?)?
                }
                false => secret.login()?,
            };
            secret.add_tls_to(&mut access)?;
        }
        if let Some(secret) = work.secret(self.cert_secret_ref.as_ref())? {
            secret.add_tls_to(&mut access)?;
        }
        let mut repository = Repository::new(&self.url, &access, work.sources.helm_limits).map_err(failed)?;
        repository.passes_credentials = self.pass_credentials;
        Ok(repository)
    }
}
