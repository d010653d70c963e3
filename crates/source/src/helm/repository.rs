//! Finds and downloads a chart.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use opwright_manifest::text;
use reqwest::Url;
use serde::Serialize;

use super::index::{self, Dialect};
use crate::cosign::Trust;
use crate::digest::{is_digest, verify};
use crate::http::{Http, below, body, shown};
use crate::limits::HelmLimits;
use crate::oci::{Layer, Reference, Session};
use crate::versions::is_whole;
use crate::{Access, Error, Fault, TagSyntax, digest_of, parse_url};

pub const CHART_LAYER: &str = "application/vnd.cncf.helm.chart.content.v1.tar+gzip";
/// From before Helm 3.7.
const OLD_CHART_LAYER: &str = "application/tar+gzip";

/// A web server with an index, or a place in a registry.
pub struct Repository {
    http: Http,
    limits: HelmLimits,
    /// Whether the login also goes to other hosts that the index names.
    pub passes_credentials: bool,
    pub(super) dialect: Dialect,
}

/// One version of a chart, and where it is.
#[derive(Clone, Serialize)]
pub struct Offer {
    chart: String,
    pub version: String,
    place: Place,
}

#[derive(Clone, Serialize)]
enum Place {
    Web { url: String, digest: Option<String> },
    Registry { manifest: String, layer: Layer },
}

impl Offer {
    /// Of the archive, if one is promised.
    pub fn digest(&self) -> Option<&str> {
        match &self.place {
            Place::Web { digest, .. } => digest.as_deref(),
            Place::Registry { layer, .. } => Some(&layer.digest),
        }
    }
}

impl Repository {
    pub fn new(url: &str, access: &Access, limits: HelmLimits) -> Result<Self, Error> {
        Ok(Self {
            http: Http::new(&parse_url(url, &["https", "http", "oci"])?, access),
            limits,
            passes_credentials: false,
            dialect: Dialect::Flux,
        })
    }

    pub fn is_registry(&self) -> bool {
        self.http.home.scheme() == "oci"
    }

    /// Equal for those who would be sent the same.
    pub fn digest(&self) -> String {
        digest_of(format!("{} {} {}", self.http.home, self.http.access.digest(), self.passes_credentials).as_bytes())
    }

    pub fn copy_index(&self, mut out: impl Write) -> Result<(), Error> {
        let url = below(&self.http.home, "index.yaml");
        let mut copy =
            || Ok(io::copy(&mut body(self.http.get(&url)?, "an index", self.limits.index_bytes)?, &mut out)?);
        copy().map(drop).map_err(|error: Error| error.about(shown(&url)))
    }

    /// `range` is a version or a range of them.
    pub fn find_in_index(&self, index: &File, chart: &str, range: &str) -> Result<Offer, Error> {
        let home = &self.http.home;
        let entry = index::choose(index, chart, range, self.dialect).map_err(|error| error.about(shown(home)))?;
        let version = self.http.access.quote(text(&entry["version"]));
        let url = entry["urls"][0].as_str().and_then(|url| below(home, "").join(url).ok());
        let mut url =
            url.ok_or_else(|| Fault::Content.because(format_args!("the index has no URL for {chart} {version}")))?;
        // A query in the repository's URL is a signature for all its files.
        if url.query().is_none() && url.origin() == home.origin() {
            url.set_query(home.query());
        }
        let digest = format!("sha256:{}", text(&entry["digest"]).trim_start_matches("sha256:").to_ascii_lowercase());
        let place = Place::Web { url: url.into(), digest: Some(digest).filter(|digest| is_digest(digest)) };
        Ok(Offer { chart: chart.to_owned(), version, place })
    }

    /// The tag or digest in a registry that `range` selects. A single version needs no request.
    pub fn choose_tag(&self, chart: &str, range: &str) -> Result<String, Error> {
        if is_whole(range) || is_digest(range) {
            return Ok(range.to_owned());
        }
        self.session(&below(&self.http.home, chart))?.highest_tag(range, "", TagSyntax::StrictChart)
    }

    pub fn find_in_registry(&self, chart: &str, tag: &str) -> Result<Offer, Error> {
        let manifest = self.session(&below(&self.http.home, chart))?.manifest(tag)?;
        let place = Place::Registry { layer: chart_layer(&manifest)?, manifest: manifest.digest };
        Ok(Offer { chart: chart.to_owned(), version: tag.replace('_', "+"), place })
    }

    /// Verifies the signature of the very manifest that the offer came from.
    pub fn verify(&self, offer: &Offer, trust: &Trust) -> Result<(), Error> {
        let Place::Registry { manifest, .. } = &offer.place else {
            return Err(Fault::Reference.because("only a chart in a registry can be verified"));
        };
        trust.verify(&mut self.session(&below(&self.http.home, &offer.chart))?, manifest)
    }

    fn session(&self, url: &Url) -> Result<Session, Error> {
        let is_home = (url.host(), url.port()) == (self.http.home.host(), self.http.home.port());
        let access =
            if is_home || self.passes_credentials { self.http.access.clone() } else { self.http.access.anonymous() };
        Session::open(&Reference::of_url(url.as_str())?, &access, "pull")
    }

    /// The chart's archive, with the digest that was promised for it.
    pub fn download(&self, offer: &Offer) -> Result<Vec<u8>, Error> {
        let from_registry = |session: &mut Session, layer: &Layer| {
            let mut archive = Vec::new();
            session.copy_layer(layer, self.limits.chart_bytes, &mut archive).map(|()| archive)
        };
        let (url, digest) = match &offer.place {
            Place::Registry { layer, .. } => {
                return from_registry(&mut self.session(&below(&self.http.home, &offer.chart))?, layer);
            }
            Place::Web { url, digest } => {
                (parse_url(url, &["https", "http", "oci"]).map_err(|error| Fault::Content.because(error))?, digest)
            }
        };
        if url.scheme() == "oci" {
            // Indexes differ on whether such an entry's digest is the manifest's or the layer's.
            let mut session = self.session(&url)?;
            let manifest = session.manifest(Reference::of_url(url.as_str())?.pinned().unwrap_or(&offer.version))?;
            return from_registry(&mut session, &chart_layer(&manifest)?);
        }
        let archive = self.download_from(&url)?;
        let verified = digest.as_ref().map_or(Ok(()), |promised| verify(&digest_of(&archive), promised));
        verified.map(|()| archive).map_err(|error| error.about(shown(&url)))
    }

    fn download_from(&self, url: &Url) -> Result<Vec<u8>, Error> {
        let http = if self.passes_credentials { Http::new(url, &self.http.access) } else { self.http.clone() };
        let archive = http.get(url).and_then(|answer| body(answer, "a chart", self.limits.chart_bytes)?.whole());
        archive.map_err(|error| error.about(shown(url)))
    }

    /// For a URL that is a chart's own.
    pub(super) fn download_home(&self) -> Result<Vec<u8>, Error> {
        self.download_from(&self.http.home)
    }

    /// All steps in one. `scratch` is a folder for temporary files.
    pub fn pull(&self, chart: &str, range: &str, scratch: &Path) -> Result<Vec<u8>, Error> {
        if self.is_registry() {
            return self.download(&self.find_in_registry(chart, &self.choose_tag(chart, range)?)?);
        }
        let index = tempfile::tempfile_in(scratch)?;
        self.copy_index(&index)?;
        self.download(&self.find_in_index(&index, chart, range)?)
    }
}

fn chart_layer(manifest: &crate::oci::Manifest) -> Result<Layer, Error> {
    manifest.layer(CHART_LAYER).or_else(|error| manifest.layer(OLD_CHART_LAYER).map_err(|_| error))
}
