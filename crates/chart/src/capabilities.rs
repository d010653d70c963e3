//! What a chart is told about the cluster.

use opwright_template::Str;

use crate::{Error, HelmVersion};

/// The groups that Helm 3.19 was built with, each with its versions, in the order in which it lists them.
const BUILT_IN: &[(&str, &[&str])] = &[
    ("admissionregistration.k8s.io", &["v1", "v1alpha1", "v1beta1"]),
    ("internal.apiserver.k8s.io", &["v1alpha1"]),
    ("apps", &["v1", "v1beta1", "v1beta2"]),
    ("authentication.k8s.io", &["v1", "v1alpha1", "v1beta1"]),
    ("authorization.k8s.io", &["v1", "v1beta1"]),
    ("autoscaling", &["v1", "v2", "v2beta1", "v2beta2"]),
    ("batch", &["v1", "v1beta1"]),
    ("certificates.k8s.io", &["v1", "v1beta1", "v1alpha1"]),
    ("coordination.k8s.io", &["v1alpha2", "v1beta1", "v1"]),
    ("discovery.k8s.io", &["v1", "v1beta1"]),
    ("events.k8s.io", &["v1", "v1beta1"]),
    ("extensions", &["v1beta1"]),
    ("flowcontrol.apiserver.k8s.io", &["v1", "v1beta1", "v1beta2", "v1beta3"]),
    ("networking.k8s.io", &["v1", "v1beta1"]),
    ("node.k8s.io", &["v1", "v1alpha1", "v1beta1"]),
    ("policy", &["v1", "v1beta1"]),
    ("rbac.authorization.k8s.io", &["v1", "v1beta1", "v1alpha1"]),
    ("resource.k8s.io", &["v1", "v1beta2", "v1beta1", "v1alpha3"]),
    ("scheduling.k8s.io", &["v1alpha1", "v1beta1", "v1"]),
    ("storage.k8s.io", &["v1beta1", "v1", "v1alpha1"]),
    ("storagemigration.k8s.io", &["v1alpha1"]),
    ("apiextensions.k8s.io", &["v1beta1", "v1"]),
];

/// The groups whose versions differ in Helm 4.2.
const CHANGED_IN_HELM_4: &[(&str, &[&str])] = &[
    ("autoscaling", &["v1", "v2"]),
    ("scheduling.k8s.io", &["v1alpha2", "v1beta1", "v1"]),
    ("storagemigration.k8s.io", &["v1beta1"]),
];

/// The source of `.Capabilities`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Capabilities {
    pub(crate) git_version: String,
    /// The version without a vendor's suffix. Only a version that was not read from a cluster has this form.
    pub(crate) plain_version: Option<String>,
    pub(crate) major: String,
    pub(crate) minor: String,
    pub(crate) api_versions: Vec<Str>,
}

impl Capabilities {
    /// What `helm template` assumes.
    pub fn offline(helm: HelmVersion) -> Self {
        let (minor, changes) = match helm {
            HelmVersion::V3 => ("34", &[][..]),
            HelmVersion::V4 => ("36", CHANGED_IN_HELM_4),
        };
        let groups = BUILT_IN.iter().map(|group| changes.iter().find(|change| change.0 == group.0).unwrap_or(group));
        let listed =
            groups.flat_map(|&(group, versions)| versions.iter().map(move |version| [group, version].join("/")));
        let version = format!("v1.{minor}.0");
        let capabilities =
            Self::of_cluster(&version, "1", minor, ["v1".to_owned()].into_iter().chain(listed).collect());
        Self { plain_version: Some(version), ..capabilities }
    }

    /// `api_versions` holds both `group/version` and `group/version/Kind`.
    pub fn of_cluster(git_version: &str, major: &str, minor: &str, api_versions: Vec<String>) -> Self {
        Self {
            git_version: git_version.to_owned(),
            plain_version: None,
            major: major.to_owned(),
            minor: minor.to_owned(),
            api_versions: api_versions.into_iter().map(Str::from).collect(),
        }
    }

    /// `--kube-version`. Helm 3 drops whatever follows the numbers, and Helm 4 keeps it.
    pub fn set_kube_version(&mut self, text: &str, helm: HelmVersion) -> Result<(), Error> {
        let unprefixed = text.trim_start().strip_prefix('v').unwrap_or(text.trim_start());
        let dotted = unprefixed.split(|character: char| !character.is_ascii_digit() && character != '.').next();
        let parts: Vec<_> = dotted.unwrap_or_default().split('.').take_while(|part| !part.is_empty()).collect();
        let numbers: Option<Vec<_>> = parts.iter().map(|part| Some(part.parse::<u64>().ok()?.to_string())).collect();
        let numbers = numbers.filter(|numbers| numbers.len() >= 2 && numbers[0] == parts[0]);
        let numbers = numbers.ok_or_else(|| Error::new(text, "not a Kubernetes version, such as 1.34.0"))?;
        let plain = format!("v{}", numbers.join("."));
        self.git_version = if helm == HelmVersion::V3 { plain.clone() } else { format!("v{unprefixed}") };
        self.plain_version = Some(plain);
        (self.major, self.minor) = (numbers[0].clone(), numbers[1].clone());
        Ok(())
    }

    /// `--api-versions`.
    pub fn add_api_version(&mut self, api_version: &str) {
        self.api_versions.push(api_version.into());
    }

    /// What a chart's `kubeVersion` is compared with.
    pub(crate) fn comparable_version(&self) -> &str {
        self.plain_version.as_deref().unwrap_or(&self.git_version)
    }
}
