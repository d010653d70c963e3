//! Label selectors, in the query syntax and as a `LabelSelector` object.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use crate::names::{is_label_key, is_label_value};

/// All of its requirements must hold, so the default selects everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "LabelSelector")]
pub struct Selector(BTreeSet<Requirement>);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum SelectorError {
    #[error("`{0}` is not a valid label key")]
    Key(String),
    #[error("`{0}` is not a valid label value")]
    Value(String),
    #[error("the requirement on `{0}` needs at least one value")]
    NeedsValues(String),
    #[error("the requirement on `{0}` takes no values")]
    TakesNoValues(String),
    #[error("`{0}` is none of `key`, `!key`, `key=value`, `key!=value`, `key in (a,b)` and `key notin (a,b)`")]
    Syntax(String),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
struct Requirement {
    key: String,
    operator: Operator,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    values: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl Selector {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.matches_with(|key| labels.get(key).map(String::as_str))
    }

    /// The same, for labels that `label` looks up by key.
    pub fn matches_with<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.0.iter().all(|requirement| requirement.holds(label(&requirement.key)))
    }

    /// Its requirements, as the `matchExpressions` of a `LabelSelector`.
    pub fn expressions(&self) -> Vec<Json> {
        self.0.iter().map(|requirement| json!(requirement)).collect()
    }

    /// Selects what both select.
    pub fn and(&self, other: &Self) -> Self {
        Self(&self.0 | &other.0)
    }
}

impl Requirement {
    fn new<'a>(
        key: &str,
        operator: Operator,
        values: impl IntoIterator<Item = &'a str>,
    ) -> Result<Self, SelectorError> {
        let (key, values) = (key.to_owned(), values.into_iter().map(str::to_owned).collect::<BTreeSet<_>>());
        if !is_label_key(&key) {
            return Err(SelectorError::Key(key));
        }
        if let Some(value) = values.iter().find(|value| !is_label_value(value)) {
            return Err(SelectorError::Value(value.clone()));
        }
        match (operator, values.is_empty()) {
            (Operator::In | Operator::NotIn, true) => Err(SelectorError::NeedsValues(key)),
            (Operator::Exists | Operator::DoesNotExist, false) => Err(SelectorError::TakesNoValues(key)),
            _ => Ok(Self { key, operator, values }),
        }
    }

    fn parse(term: &str) -> Result<Self, SelectorError> {
        let syntax = || SelectorError::Syntax(term.to_owned());
        if let Some((head, list)) = term.split_once('(') {
            let values = list.strip_suffix(')').ok_or_else(syntax)?.split(',').map(str::trim);
            return match head.split_whitespace().collect::<Vec<_>>()[..] {
                [key, "in"] => Self::new(key, Operator::In, values),
                [key, "notin"] => Self::new(key, Operator::NotIn, values),
                _ => Err(syntax()),
            };
        }
        for (sign, operator) in [("!=", Operator::NotIn), ("==", Operator::In), ("=", Operator::In)] {
            if let Some((key, value)) = term.split_once(sign) {
                return Self::new(key.trim(), operator, [value.trim()]);
            }
        }
        match term.strip_prefix('!') {
            Some(key) => Self::new(key.trim(), Operator::DoesNotExist, []),
            None if term.is_empty() || term.contains([' ', '<', '>']) => Err(syntax()),
            None => Self::new(term, Operator::Exists, []),
        }
    }

    fn holds(&self, label: Option<&str>) -> bool {
        let listed = label.is_some_and(|value| self.values.contains(value));
        match self.operator {
            Operator::In => listed,
            Operator::NotIn => !listed,
            Operator::Exists => label.is_some(),
            Operator::DoesNotExist => label.is_none(),
        }
    }
}

impl FromStr for Selector {
    type Err = SelectorError;

    fn from_str(query: &str) -> Result<Self, SelectorError> {
        if query.trim().is_empty() {
            return Ok(Self::default());
        }
        let mut in_list = false;
        let terms = query.split(|character| {
            in_list = character == '(' || in_list && character != ')';
            character == ',' && !in_list
        });
        terms.map(|term| Requirement::parse(term.trim())).collect::<Result<_, _>>().map(Self)
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0.iter().map(Requirement::to_string).collect::<Vec<_>>().join(","))
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (key, values) = (&self.key, self.values.iter().map(String::as_str).collect::<Vec<_>>().join(","));
        match (self.operator, self.values.len()) {
            (Operator::In, 1) => write!(out, "{key}={values}"),
            (Operator::NotIn, 1) => write!(out, "{key}!={values}"),
            (Operator::In, _) => write!(out, "{key} in ({values})"),
            (Operator::NotIn, _) => write!(out, "{key} notin ({values})"),
            (Operator::Exists, _) => write!(out, "{key}"),
            (Operator::DoesNotExist, _) => write!(out, "!{key}"),
        }
    }
}

/// Unknown fields are refused, because a misspelt selector would otherwise select everything.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "matchLabels or matchExpressions")]
struct LabelSelector {
    match_labels: Option<BTreeMap<String, String>>,
    match_expressions: Option<Vec<Expression>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "key, operator and values")]
struct Expression {
    key: String,
    operator: Operator,
    values: Option<Vec<String>>,
}

impl TryFrom<LabelSelector> for Selector {
    type Error = SelectorError;

    fn try_from(selector: LabelSelector) -> Result<Self, SelectorError> {
        let labels = selector.match_labels.iter().flatten();
        let labels = labels.map(|(key, value)| Requirement::new(key, Operator::In, [value.as_str()]));
        let expressions = selector.match_expressions.iter().flatten().map(|expression| {
            let values = expression.values.iter().flatten().map(String::as_str);
            Requirement::new(&expression.key, expression.operator, values)
        });
        labels.chain(expressions).collect::<Result<_, _>>().map(Self)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn every_operator_selects_as_in_kubernetes() {
        let labels = BTreeMap::from([("tier".to_owned(), "web".to_owned())]);
        let selects = |query: &str| query.parse::<Selector>().unwrap().matches(&labels);
        for query in ["", "tier", "!zone", "tier == web", "zone!=a", "tier in (db, web),zone notin (a,b)"] {
            assert!(selects(query), "{query}");
        }
        for query in ["zone", "!tier", "tier=db", "tier!=web", "tier notin (web)", "tier,zone="] {
            assert!(!selects(query), "{query}");
        }
    }

    #[test]
    fn an_object_reads_as_its_query() {
        let expressions = json!([{"key": "zone", "operator": "NotIn", "values": ["b", "a"]}]);
        let object = json!({"matchLabels": {"example.com/tier": "web"}, "matchExpressions": expressions});
        assert_eq!(Selector::deserialize(object).unwrap().to_string(), "example.com/tier=web,zone notin (a,b)");
    }

    #[test]
    fn a_broken_selector_never_selects_everything() {
        for query in ["a,", "a in b", "a in (b", "a=b=c", "-a", "a=b c", "a>1"] {
            assert!(query.parse::<Selector>().is_err(), "{query}");
        }
        for object in [json!({"tier": "web"}), json!({"matchExpressions": [{"key": "a", "operator": "In"}]})] {
            assert!(Selector::deserialize(&object).is_err(), "{object}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn whatever_parses_prints_as_the_same_selector(query in r"(a|b/c|!|=|!=|,| in \(| notin \(|\)| ){0,8}") {
            if let Ok(selector) = query.parse::<Selector>() {
                prop_assert_eq!(selector.to_string().parse(), Ok(selector));
            }
        }
    }
}
