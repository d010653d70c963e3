//! Which of a payload's manifests are meant for this cluster.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Manifest, terms};

const INCLUDE: &str = "include.release.openshift.io/";
const EXCLUDE: &str = "exclude.release.openshift.io/";
const FEATURE_SET: &str = "release.openshift.io/feature-set";
const FEATURE_GATE: &str = "release.openshift.io/feature-gate";
const MAJOR_VERSION: &str = "release.openshift.io/major-version";
const CAPABILITY: &str = "capability.openshift.io/name";

pub type Capabilities = BTreeSet<String>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Filter {
    pub profile: String,
    /// The identifier by which manifests exclude themselves.
    pub exclude: Option<String>,
    pub feature_set: String,
    pub feature_gates: BTreeSet<String>,
}

impl Default for Filter {
    fn default() -> Self {
        let (profile, feature_set) = (Self::PROFILE.into(), Self::FEATURE_SET.into());
        Self { profile, exclude: None, feature_set, feature_gates: BTreeSet::new() }
    }
}

impl Filter {
    pub const PROFILE: &str = "self-managed-high-availability";
    pub const FEATURE_SET: &str = "Default";

    pub(super) fn select(&self, mut manifests: Vec<Manifest>, major: u64) -> Result<Vec<Manifest>, String> {
        let named = manifests.iter().flat_map(|manifest| manifest.annotations.keys());
        let profiles: BTreeSet<_> = named.filter_map(|key| key.strip_prefix(INCLUDE)).map(str::to_owned).collect();
        if !profiles.is_empty() {
            manifests.retain(|manifest| manifest.annotation(&format!("{INCLUDE}{}", self.profile)) == Some("true"));
            // A mistyped profile would otherwise have the whole platform pruned.
            if manifests.is_empty() {
                let profiles = Vec::from_iter(profiles).join(", ");
                return Err(format!(
                    "no manifest is included in the profile {}; the payload names {profiles}",
                    self.profile
                ));
            }
        }
        let mut selected = Vec::new();
        for manifest in manifests {
            if fits_major(&manifest, major)? && self.admits(&manifest) {
                selected.push(manifest);
            }
        }
        Ok(selected)
    }

    fn admits(&self, manifest: &Manifest) -> bool {
        let is_excluded =
            self.exclude.as_ref().is_some_and(|id| manifest.annotation(&format!("{EXCLUDE}{id}")) == Some("true"));
        let holds = |term: &str| match term.strip_prefix('-') {
            Some(gate) => !self.feature_gates.contains(gate),
            None => self.feature_gates.contains(term),
        };
        !is_excluded
            && match (manifest.annotation(FEATURE_SET), manifest.annotation(FEATURE_GATE)) {
                (Some(_), Some(_)) => false,
                (Some(sets), None) => terms(sets, ',').any(|set| set == self.feature_set),
                (None, gates) => terms(gates.unwrap_or_default(), ',').all(holds),
            }
    }
}

pub(super) fn fits_major(manifest: &Manifest, major: u64) -> Result<bool, String> {
    let Some(list) = manifest.annotation(MAJOR_VERSION) else { return Ok(true) };
    let refuse = |cause| format!("{}: `{MAJOR_VERSION}` on {} {cause}", manifest.file, manifest.id);
    if !manifest.id.is_crd() && !manifest.id.is(crate::GROUP, "FeatureGate") {
        return Err(refuse("is for CRDs and FeatureGates only"));
    }
    let (mut wanted, mut unwanted) = (Vec::new(), Vec::new());
    for term in terms(list, ',') {
        let (side, digits) = term.strip_prefix('-').map_or((&mut wanted, term), |digits| (&mut unwanted, digits));
        side.push(digits.parse::<u64>().map_err(|_| refuse("must be numbers, such as \"4,-5\""))?);
    }
    Ok(!unwanted.contains(&major) && (wanted.is_empty() || wanted.contains(&major)))
}

impl Manifest {
    /// It counts only while all of these are on.
    pub fn capabilities(&self) -> impl Iterator<Item = &str> {
        terms(self.annotation(CAPABILITY).unwrap_or_default(), '+')
    }
}
