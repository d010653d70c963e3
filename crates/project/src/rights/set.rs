//! A set of rights, to and from the rules of a role.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use opwright_manifest::items;
use serde_json::json;

use crate::Json;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Right {
    pub target: Target,
    pub verb: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    /// Without a name, every object of the resource.
    Objects {
        group: String,
        resource: String,
        name: Option<String>,
    },
    Url(String),
}

impl Right {
    /// Wildcards count as the API server counts them.
    fn covers(&self, other: &Self) -> bool {
        let fits = |pattern: &str, word: &str| pattern == "*" || pattern == word;
        let subresource = |resource: &str| resource.split_once('/').map(|(_, part)| format!("*/{part}"));
        fits(&self.verb, &other.verb)
            && match (&self.target, &other.target) {
                (Target::Url(pattern), Target::Url(url)) => {
                    pattern.strip_suffix('*').map_or(pattern == url, |start| url.starts_with(start))
                }
                (Target::Objects { group, resource, name }, Target::Objects { group: g, resource: r, name: n }) => {
                    fits(group, g)
                        && (fits(resource, r) || subresource(r).as_ref() == Some(resource))
                        && (name.is_none() || name == n)
                }
                _ => false,
            }
    }

    pub fn has_wildcard(&self) -> bool {
        self.verb == "*"
            || matches!(&self.target, Target::Objects { group, resource, .. } if group == "*" || resource == "*")
    }
}

/// As kubectl names it: `patch deployments.apps`.
impl fmt::Display for Right {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.target {
            Target::Url(url) => write!(out, "{} {url}", self.verb),
            Target::Objects { group, resource, name } => {
                write!(out, "{} {resource}{}{group}", self.verb, if group.is_empty() { "" } else { "." })?;
                name.iter().try_for_each(|name| write!(out, " named {name}"))
            }
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rights(BTreeSet<Right>);

impl Rights {
    pub fn from_rules(rules: &[Json]) -> Self {
        let mut rights = Self::default();
        for rule in rules {
            let words = |key: &str| items(&rule[key]).iter().filter_map(Json::as_str).collect::<Vec<_>>();
            let (verbs, names) = (words("verbs"), words("resourceNames"));
            for url in words("nonResourceURLs") {
                rights.insert(&Target::Url(url.to_owned()), &verbs);
            }
            // The API server reads a null among the groups as the core group.
            for group in items(&rule["apiGroups"]).iter().map(opwright_manifest::text) {
                for resource in words("resources") {
                    match names.as_slice() {
                        [] => rights.allow(group, resource, &verbs),
                        names => names.iter().for_each(|name| rights.allow_named(group, resource, name, &verbs)),
                    }
                }
            }
        }
        rights
    }

    pub fn allow(&mut self, group: &str, resource: &str, verbs: &[&str]) {
        self.insert(&Target::Objects { group: group.into(), resource: resource.into(), name: None }, verbs);
    }

    pub fn allow_named(&mut self, group: &str, resource: &str, name: &str, verbs: &[&str]) {
        self.insert(
            &Target::Objects { group: group.into(), resource: resource.into(), name: Some(name.into()) },
            verbs,
        );
    }

    fn insert(&mut self, target: &Target, verbs: &[&str]) {
        self.0.extend(verbs.iter().map(|&verb| Right { target: target.clone(), verb: verb.to_owned() }));
    }

    pub fn iter(&self) -> impl Iterator<Item = &Right> {
        self.0.iter()
    }

    pub fn covers(&self, right: &Right) -> bool {
        self.0.contains(right) || self.iter().any(|held| held.covers(right))
    }

    /// Those of `needed` that these rights do not give.
    pub fn missing<'a>(&self, needed: &'a Self) -> Vec<&'a Right> {
        needed.iter().filter(|right| !self.covers(right)).collect()
    }

    /// Resources of one group that have the same verbs share a rule, and what a wider right implies is left out.
    pub fn rules(&self) -> Vec<Json> {
        let mut verbs_on: BTreeMap<&Target, Vec<&str>> = BTreeMap::new();
        for right in self.iter().filter(|right| !self.iter().any(|wider| wider != *right && wider.covers(right))) {
            verbs_on.entry(&right.target).or_default().push(&right.verb);
        }
        let (mut shared, mut urls) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for (target, verbs) in verbs_on {
            match target {
                Target::Objects { group, resource, name } => {
                    shared.entry((group, name, verbs)).or_default().push(resource)
                }
                Target::Url(url) => urls.push(json!({"nonResourceURLs": [url], "verbs": verbs})),
            }
        }
        let rule = |((group, name, verbs), resources): ((_, &Option<String>, _), _)| match name {
            Some(name) => {
                json!({"apiGroups": [group], "resources": resources, "resourceNames": [name], "verbs": verbs})
            }
            None => json!({"apiGroups": [group], "resources": resources, "verbs": verbs}),
        };
        shared.into_iter().map(rule).chain(urls).collect()
    }
}

impl Extend<Right> for Rights {
    fn extend<I: IntoIterator<Item = Right>>(&mut self, rights: I) {
        self.0.extend(rights);
    }
}

impl IntoIterator for Rights {
    type Item = Right;
    type IntoIter = std::collections::btree_set::IntoIter<Right>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::subsequence;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn rule() -> impl Strategy<Value = Json> {
        let some = |words: &[&'static str]| subsequence(words.to_vec(), 0..3);
        (some(&["", "apps", "*"]), some(&["pods", "pods/log", "*/log", "*"]), some(&["a", "b"]), some(&["get", "list", "*"]))
            .prop_map(|(groups, resources, names, verbs)| {
                json!({"apiGroups": groups, "resources": resources, "resourceNames": names, "verbs": verbs})
            })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Default::default() })]

        #[test]
        fn written_rules_give_the_same_rights(rules in prop::collection::vec(rule(), 0..5)) {
            let rights = Rights::from_rules(&rules);
            let written = Rights::from_rules(&rights.rules());
            prop_assert!(written.missing(&rights).is_empty() && rights.missing(&written).is_empty());
        }
    }

    #[test]
    fn a_right_on_one_name_does_not_stand_for_all() {
        let named = Rights::from_rules(&[
            json!({"apiGroups": [""], "resources": ["pods"], "resourceNames": ["a"], "verbs": ["*"]}),
        ]);
        let all = Rights::from_rules(&[json!({"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]})]);
        assert_eq!(named.missing(&all)[0].to_string(), "get pods");
    }
}
