//! Which layer decides a value of a pod, as conditions in CEL.
//!
//! The API server runs admission policies in no fixed order. So each value is written only by the last layer that
//! applies, and the other policies leave it alone.

use serde_json::Value as Json;

use super::cel::{self, all, any, not};
use crate::json::{items, text};
use crate::shape::overrides::Layer;
use crate::shape::policy::Policy;

/// The layers of all the policies that hold at admission, in the order that they apply, as one of them sees them.
pub struct Layers<'a> {
    entries: Vec<Entry<'a>>,
    /// For each other policy, the name and the expression of a variable that says whether it governs the pod.
    pub variables: Vec<(String, String)>,
}

struct Entry<'a> {
    layer: &'a Layer,
    /// Whether its policy governs the pod. None for the policy that is being compiled, which has asked already.
    governs: Option<String>,
}

/// What a condition is about.
#[derive(Clone, Copy, PartialEq)]
pub enum Subject {
    Pod,
    /// The one that the variable `c` holds.
    Container,
}

/// The layers that set one value, in order.
pub struct Rules<'a>(Vec<Rule<'a>>);

struct Rule<'a> {
    applies: String,
    value: &'a Json,
    is_own: bool,
}

impl<'a> Layers<'a> {
    pub fn new(own: &Policy, in_order: &[&'a Policy]) -> Self {
        let (mut entries, mut variables) = (Vec::new(), Vec::new());
        for policy in in_order {
            let variable = (policy.name() != own.name()).then(|| format!("other_{}_governs", variables.len()));
            variables.extend(variable.clone().map(|name| (name, governs(policy))));
            let governs = variable.map(|name| format!("variables.{name}"));
            let layers = policy.layers().unwrap_or_default();
            entries.extend(layers.iter().map(|layer| Entry { layer, governs: governs.clone() }));
        }
        Self { entries, variables }
    }

    pub fn own(&self) -> impl Iterator<Item = &'a Layer> {
        self.entries.iter().filter(|entry| entry.governs.is_none()).map(|entry| entry.layer)
    }

    pub fn rules(&self, subject: Subject, value_in: impl Fn(&'a Json) -> Option<&'a Json>) -> Rules<'a> {
        let rule = |entry: &Entry<'a>| {
            let value = value_in(&entry.layer.fields)?;
            let applies = all(entry.governs.clone().into_iter().chain([selects(entry.layer, subject)]));
            Some(Rule { applies, value, is_own: entry.governs.is_none() })
        };
        Rules(self.entries.iter().filter_map(rule).collect())
    }
}

impl<'a> Rules<'a> {
    /// Each value that the compiled policy sets, with the condition under which no later layer replaces it.
    pub fn own(&self) -> Vec<(String, &'a Json)> {
        let own = self.0.iter().enumerate().filter(|(_, rule)| rule.is_own).map(|(index, rule)| {
            let is_replaced = any(self.0[index + 1..].iter().map(|later| later.applies.clone()));
            (all([rule.applies.clone(), not(&is_replaced)]), rule.value)
        });
        own.filter(|(decides, _)| decides != cel::FALSE).collect()
    }

    /// Whether the last layer that applies is one of the compiled policy's.
    pub fn is_own(&self) -> String {
        self.0.iter().fold(cel::FALSE.to_owned(), |earlier, rule| match rule.is_own {
            true => any([rule.applies.clone(), earlier]),
            false => all([not(&rule.applies), earlier]),
        })
    }

    /// What `show` makes of the value that all the policies leave, or `otherwise` if none of them sets it.
    pub fn outcome(&self, show: impl Fn(&Json) -> String, otherwise: &str) -> String {
        let choose = |earlier: String, rule: &Rule| cel::choose(&rule.applies, &show(rule.value), &earlier);
        self.0.iter().fold(otherwise.to_owned(), choose)
    }
}

pub fn selects(layer: &Layer, subject: Subject) -> String {
    let wanted = |key: &str| layer.selects[key].as_str();
    let kind = wanted("kind").map(|kind| format!("variables.kind == {}", cel::string(&kind.to_ascii_lowercase())));
    let name = wanted("name").map(|pattern| cel::matches("variables.name", pattern));
    let container = wanted("container").map(|pattern| match (subject, cel::matches("c.name", pattern)) {
        (Subject::Pod, fits) => format!("variables.containers.exists(c, {fits})"),
        (Subject::Container, fits) => fits,
    });
    all([kind, name, container].into_iter().flatten())
}

pub fn governs(policy: &Policy) -> String {
    let by_name = policy.namespaces.patterns.iter().map(|pattern| cel::matches("request.namespace", pattern));
    let by_labels = policy.namespaces.selector.iter().map(|selector| all(selector.expressions().iter().map(holds)));
    any(by_name.chain(by_labels))
}

fn holds(expression: &Json) -> String {
    let labels = "dyn(namespaceObject.metadata).?labels.orValue({})";
    let key = cel::string(text(&expression["key"]));
    let values = cel::list(items(&expression["values"]).iter().map(cel::value));
    let exists = format!("{key} in {labels}");
    let is_listed = all([exists.clone(), format!("{labels}[{key}] in {values}")]);
    match text(&expression["operator"]) {
        "In" => is_listed,
        "NotIn" => not(&is_listed),
        "Exists" => exists,
        _ => not(&exists),
    }
}
