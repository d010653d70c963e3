//! Makes the fields that name another object follow that object's new name and namespace.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};

use crate::config::{Config, Create, FieldSpec};
use crate::context::Context;
use crate::error::{At, Result, Unlocated};
use crate::id::{Gvk, Id, NO_NAMESPACE, or};
use crate::limits::NODE_BYTES;
use crate::node::{Node, Shape};
use crate::object::Object;
use crate::objects::Objects;

/// For each namespace that objects were first in, those that they are in now, as they spell them.
type Moves = HashMap<String, HashSet<String>>;

pub fn update(objects: &mut Objects, config: &Config, context: &Context) -> Result<()> {
    let mut moves = Moves::default();
    for (_, object) in objects.iter().filter(|(_, object)| !object.id().is_cluster_scoped) {
        moves
            .entry(object.original_id().effective_namespace().to_owned())
            .or_default()
            .insert(object.id().namespace.to_owned());
    }
    let references = config.name_references().iter();
    let specs: Vec<_> = references
        .flat_map(|reference| reference.referrers.iter().map(move |spec| (&*reference.target, spec)))
        .collect();
    for (slot, location) in objects.iter().map(|(slot, object)| (slot, object.location.clone())).collect::<Vec<_>>() {
        let update = |node: &mut Node, object: &Object, objects: &Objects| {
            context.budget.work(specs.len())?;
            let id = object.original_id();
            let referrer = Referrer {
                object,
                objects,
                context,
                moves: &moves,
                subject_namespaces: subject_namespaces(node, object)?,
            };
            specs
                .iter()
                .filter(|(_, spec)| spec.gvk.matches(id))
                .try_for_each(|(target, spec)| referrer.update(node, target, spec))
        };
        objects.edit_among(slot, context, update).at(&location)?;
    }
    Ok(())
}

/// A RoleBinding may name service accounts outside its own namespace.
fn subject_namespaces(node: &Node, object: &Object) -> Unlocated<BTreeSet<String>> {
    let subjects = node.get("subjects").filter(|_| object.gvk.kind == "RoleBinding").map_or(&[][..], Node::items);
    let mut namespaces = BTreeSet::new();
    for (kind, namespace) in subjects.iter().filter_map(|subject| subject.get("kind").zip(subject.get("namespace"))) {
        let is_account = kind.text() == "ServiceAccount";
        if kind.is_null() || is_account && namespace.is_null() {
            return Err("the kind or the namespace of a subject is blank".into());
        }
        namespaces.extend(is_account.then(|| namespace.text().to_owned()));
    }
    Ok(namespaces)
}

struct Referrer<'a> {
    object: &'a Object,
    objects: &'a Objects,
    context: &'a Context,
    moves: &'a Moves,
    subject_namespaces: BTreeSet<String>,
}

impl<'a> Referrer<'a> {
    fn update(&self, root: &mut Node, target: &Gvk, spec: &FieldSpec) -> Unlocated {
        let role = root.get("roleRef").filter(|_| spec.path.ends_with("roleRef/name"));
        let role = role.and_then(|role| Some(Gvk::new(role.get("apiGroup")?.text(), "", role.get("kind")?.text())));
        let kinds = [target, role.as_ref().unwrap_or(target)];
        spec.visit_node(root, Create::Nothing, &mut |field| match field {
            Node::List(list) => list.items.iter_mut().try_for_each(|item| self.update_field(item, kinds)),
            _ => self.update_field(field, kinds),
        })
    }

    /// The field is a name, or a map with a name and perhaps a namespace.
    fn update_field(&self, field: &mut Node, kinds: [&Gvk; 2]) -> Unlocated {
        if field.is_null() {
            return Ok(());
        }
        if field.shape() == Shape::Scalar {
            let found = self.choose(self.candidates(field.text(), None, kinds)?, false)?;
            let name = found.map(|found| found.id().name).filter(|name| *name != field.text());
            return name.map_or(Ok(()), |name| {
                self.context.budget.grow(name.len()).and(field.set_scalar(Node::untagged(name)))
            });
        }
        let name = field.get("name").ok_or("expected a name, or a map that has one")?.text();
        let candidates = self.candidates(name, field.get("namespace").map(Node::text), kinds)?;
        let Some(id) = self.choose(candidates, true)?.map(Object::id) else { return Ok(()) };
        self.context.budget.grow(id.name.len() + id.namespace.len())?;
        field.set("name", Node::untagged(id.name))?;
        if id.namespace.is_empty() { Ok(()) } else { field.set("namespace", Node::untagged(id.namespace)) }
    }

    /// Whether objects that spell their namespace so are within reach.
    fn reaches(&self, namespace: &str) -> bool {
        let own = self.object.id();
        own.is_cluster_scoped
            || own.effective_namespace() == or(namespace, "default")
            || self.subject_namespaces.contains(namespace)
    }

    /// The objects that had the name. A namespace means their first one if any object had that, and else their present one.
    fn candidates(&self, name: &str, namespace: Option<&str>, kinds: [&Gvk; 2]) -> Unlocated<Vec<&'a Object>> {
        let own = self.object.id();
        let searched = match namespace {
            None if own.is_cluster_scoped => vec![None],
            None => {
                let others = self.subject_namespaces.iter().map(|other| or(other, "default"));
                others.chain([own.effective_namespace(), NO_NAMESPACE]).map(Some).collect()
            }
            Some(_) => vec![namespace],
        };
        let named: BTreeMap<_, _> =
            searched.into_iter().flat_map(|namespace| self.objects.named(name, namespace)).collect();
        self.context.budget.work(NODE_BYTES * (named.len() + self.subject_namespaces.len()))?;
        let moved_to = namespace.and_then(|namespace| self.moves.get(namespace));
        let means_first = moved_to.is_some_and(|namespaces| {
            let spellings = self.subject_namespaces.iter().map(String::as_str).chain([own.effective_namespace(), ""]);
            own.is_cluster_scoped
                || spellings.filter(|spelling| self.reaches(spelling)).any(|spelling| namespaces.contains(spelling))
        });
        let fits = |object: &&Object| {
            let id = object.id();
            let compared = if means_first { object.original_id() } else { id };
            let is_neighbour = own.is_cluster_scoped || id.effective_namespace() == own.effective_namespace();
            (id.is_cluster_scoped || is_neighbour || id.kind == "ServiceAccount" && self.reaches(id.namespace))
                && namespace.is_none_or(|namespace| namespace == compared.effective_namespace())
                && object.former_ids().any(|former| former.name == name)
                && kinds.iter().all(|kind| object.former_ids().any(|former| kind.matches(former)))
        };
        Ok(named.into_values().filter(fits).collect())
    }

    /// Of several, the one is meant that went through the same prefixes and suffixes as the referrer.
    fn choose(&self, mut candidates: Vec<&'a Object>, needs_namespace: bool) -> Unlocated<Option<&'a Object>> {
        let own = &self.object.history;
        for may_lack in [true, false] {
            let agree = |a: &[String], b: &[String]| match (a, b) {
                ([], []) => true,
                ([], _) | (_, []) => may_lack,
                _ => a.ends_with(b) || b.ends_with(a),
            };
            if candidates.len() > 1 {
                candidates.retain(|other| {
                    agree(&own.prefixes, &other.history.prefixes) && agree(&own.suffixes, &other.history.suffixes)
                });
            }
        }
        let Some(first) = candidates.first().map(|first| first.id()) else { return Ok(None) };
        let differs =
            |other: &Id<'_>| other.name != first.name || needs_namespace && other.namespace != first.namespace;
        match candidates.iter().map(|other| other.id()).find(differs) {
            Some(other) => Err(format!("it may refer to {first} or to {other}")),
            None => Ok(Some(candidates[0])),
        }
    }
}
