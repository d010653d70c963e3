//! The names of a new kind, with Operator SDK's defaults.

use opwright_manifest::names::{is_label, is_subdomain};
use opwright_manifest::plural_of;

use super::NewApi;
use crate::Error;

pub(super) struct Api {
    pub domain: String,
    /// Without the domain.
    pub group: String,
    pub version: String,
    pub kind: String,
}

impl Api {
    pub fn new(request: &NewApi, domain: &str, chart_name: Option<&str>) -> Result<Self, Error> {
        let api = Self {
            domain: domain.to_owned(),
            group: request.group.clone().unwrap_or_else(|| "charts".to_owned()),
            version: request.version.clone().unwrap_or_else(|| "v1alpha1".to_owned()),
            kind: request.kind.clone().or(chart_name.map(camel_case)).unwrap_or_default(),
        };
        let refuse = |what, given: &str, expected| Err(Error::BadName { what, given: given.to_owned(), expected });
        let group = api.full_group();
        if !is_subdomain(&group) || !group.contains('.') || format!("{}.{group}", api.plural()).len() > 253 {
            return refuse("an API group", &group, "a domain name in lower case, with a dot");
        }
        if ["k8s.io", "kubernetes.io"].iter().any(|reserved| format!(".{group}").ends_with(&format!(".{reserved}"))) {
            return refuse("an API group", &group, "one outside Kubernetes' own domains");
        }
        if !is_label(&api.version) || !api.version.starts_with('v') {
            return refuse("an API version", &api.version, "one such as v1alpha1 or v1");
        }
        let is_word = api.kind.bytes().all(|byte| byte.is_ascii_alphanumeric()) && api.kind.len() < 60;
        if !is_word || !api.kind.starts_with(char::is_uppercase) {
            return refuse("a kind", &api.kind, "--kind with a capital and then letters and digits, such as WebSite");
        }
        Ok(api)
    }

    pub fn full_group(&self) -> String {
        Self::join(&self.group, &self.domain)
    }

    pub fn join(group: &str, domain: &str) -> String {
        [group, domain].into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(".")
    }

    pub fn api_version(&self) -> String {
        format!("{}/{}", self.full_group(), self.version)
    }

    pub fn plural(&self) -> String {
        plural_of(&self.kind)
    }

    pub fn crd_file(&self) -> String {
        format!("config/crd/bases/{}_{}.yaml", self.full_group(), self.plural())
    }

    pub fn sample_file(&self) -> String {
        let name = format!("{}_{}_{}", self.group, self.version, self.kind.to_lowercase());
        format!("config/samples/{}.yaml", name.trim_start_matches('_'))
    }
}

fn camel_case(name: &str) -> String {
    let words = name.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.map(|word| word[..1].to_ascii_uppercase() + &word[1..]).collect()
}
