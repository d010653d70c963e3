//! The `--feature-gates` of Flux's controllers.

use std::str::FromStr;

/// These tune what we do another way, are ignored by Flux too, or allow fields that stall an object by their name.
const WITHOUT_EFFECT: [&str; 13] = [
    "AdoptLegacyReleases",
    "CacheSecretsAndConfigMaps",
    "CancelHealthCheckOnNewRevision",
    "CorrectDrift",
    "DetectDrift",
    "DirectSourceFetch",
    "DisableConfigWatchers",
    "DisableStatusPollerCache",
    "ExternalArtifact",
    "GroupChangeLog",
    "MigrateAPIVersion",
    "OOMWatch",
    "ObjectLevelWorkloadIdentity",
];

/// The gates that change what is done to a release or a Kustomization.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FeatureGates {
    pub additive_cel_dependency_check: bool,
    pub default_to_retry_on_failure: bool,
    pub disable_chart_digest_tracking: bool,
    pub disable_fail_fast_behavior: bool,
    pub strict_post_build_substitutions: bool,
    pub use_helm3_defaults: bool,
}

impl Default for FeatureGates {
    fn default() -> Self {
        Self {
            additive_cel_dependency_check: false,
            default_to_retry_on_failure: false,
            disable_chart_digest_tracking: false,
            disable_fail_fast_behavior: false,
            strict_post_build_substitutions: true,
            use_helm3_defaults: false,
        }
    }
}

/// One `NAME=BOOL` that we can honour.
#[derive(Clone, Debug)]
pub struct FeatureGate {
    name: String,
    is_on: bool,
}

impl FeatureGates {
    /// The last word on each counts.
    pub fn of(given: &[FeatureGate]) -> Self {
        let mut gates = Self::default();
        for FeatureGate { name, is_on } in given {
            gates.switch(name).into_iter().for_each(|switch| *switch = *is_on);
        }
        gates
    }

    fn switch(&mut self, name: &str) -> Option<&mut bool> {
        match name {
            "AdditiveCELDependencyCheck" => Some(&mut self.additive_cel_dependency_check),
            "DefaultToRetryOnFailure" => Some(&mut self.default_to_retry_on_failure),
            "DisableChartDigestTracking" => Some(&mut self.disable_chart_digest_tracking),
            "DisableFailFastBehavior" => Some(&mut self.disable_fail_fast_behavior),
            "StrictPostBuildSubstitutions" => Some(&mut self.strict_post_build_substitutions),
            "UseHelm3Defaults" => Some(&mut self.use_helm3_defaults),
            _ => None,
        }
    }
}

impl FeatureGate {
    /// Its name, if it is switched on to no effect.
    pub fn without_effect(&self) -> Option<&str> {
        Some(self.name.as_str()).filter(|name| self.is_on && WITHOUT_EFFECT.contains(name))
    }
}

impl FromStr for FeatureGate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, value) = text.split_once('=').map_or((text.trim(), ""), |(name, value)| (name.trim(), value.trim()));
        let is_on = match value.to_ascii_lowercase().as_str() {
            // Flux allows an empty list, and a comma at its end.
            "" if name.is_empty() => return Ok(Self { name: String::new(), is_on: false }),
            "true" | "t" | "1" => true,
            "false" | "f" | "0" => false,
            _ => return Err("expected NAME=true or NAME=false".into()),
        };
        match name {
            "AllowDNSLookups" if is_on => return Err("templates cannot look up names in Opwright".into()),
            "AllowDNSLookups" => {}
            _ if WITHOUT_EFFECT.contains(&name) || FeatureGates::default().switch(name).is_some() => {}
            _ => return Err(format!("Opwright knows no feature gate {name}")),
        }
        Ok(Self { name: name.to_owned(), is_on })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gate_is_honoured_or_harmless_or_refused() {
        let given = "UseHelm3Defaults=true, DefaultToRetryOnFailure=1,UseHelm3Defaults=False,OOMWatch=true,AllowDNSLookups=false,";
        let given: Vec<FeatureGate> = given.split(',').map(|gate| gate.parse().unwrap()).collect();
        assert_eq!(FeatureGates::of(&given), FeatureGates { default_to_retry_on_failure: true, ..Default::default() });
        assert_eq!(Vec::from_iter(given.iter().filter_map(FeatureGate::without_effect)), ["OOMWatch"]);
        for refused in ["AllowDNSLookups=true", "Unheard=false", "OOMWatch", "OOMWatch=yes", "=true"] {
            assert!(refused.parse::<FeatureGate>().is_err(), "{refused}");
        }
    }
}
