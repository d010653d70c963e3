//! Builds every Kustomization that a cluster's folder leads to, each after those whose objects it needs.

use std::collections::{BTreeMap, HashSet, VecDeque};

use opwright_cluster::Name;
use opwright_manifest::{ObjectId, Secrets};
use serde_json::Value as Json;

use super::{Repository, Trouble};
use crate::kustomization::{Planned, Written};

/// Kustomizations can make others without end, as one does that gives its own folder a `namePrefix`.
const MOST_KUSTOMIZATIONS: usize = 5_000;

#[derive(Default)]
pub(super) struct Walk {
    /// Each Kustomization, in the order in which it could be applied.
    pub steps: Vec<Step>,
    pub secrets: Secrets,
    pending: VecDeque<Written>,
    /// The spec of each that was met.
    met: BTreeMap<Name, Json>,
}

pub(super) struct Step {
    pub id: ObjectId,
    pub outcome: Result<(Written, Planned), Trouble>,
    /// What the walk has found, beside the notices of the plan.
    pub notices: Vec<String>,
}

impl Walk {
    /// All that the Kustomizations would apply.
    pub fn objects(&self) -> impl Iterator<Item = &Json> {
        self.steps.iter().flat_map(|step| &step.outcome).flat_map(|(_, planned)| planned.objects())
    }

    /// Where the next one is among the pending. What is missing may yet be built, so those that lack least go first.
    fn next(&self, repository: &Repository) -> Option<usize> {
        let site = &repository.site;
        let waiting: HashSet<&Name> = self.pending.iter().map(|written| &written.name).collect();
        let is_free = |written: &Written| written.dependencies().all(|name| !waiting.contains(&name));
        let has_needs = |written: &Written, with_optional| {
            written.dependencies().all(|name| self.met.contains_key(&name))
                && written.source(site).ok().is_none_or(|source| site.sources.can_fetch(&source, with_optional))
                && written.has_variables(site, with_optional)
        };
        let find = |is_fit: &dyn Fn(&Written) -> bool| self.pending.iter().position(|it| is_free(it) && is_fit(it));
        find(&|it| has_needs(it, true)).or_else(|| find(&|it| has_needs(it, false))).or_else(|| find(&|_| true))
    }

    /// Takes out the members of one cycle. Each that is pending must wait for another.
    fn break_cycle(&mut self) {
        let find = |name: &Name| self.pending.iter().find(|written| written.name == *name);
        let (mut path, mut next) = (Vec::new(), self.pending.front());
        while let Some(written) = next.filter(|written| !path.contains(&written.name)) {
            path.push(written.name.clone());
            next = written.dependencies().find_map(|name| find(&name));
        }
        let start = path.iter().position(|name| next.is_some_and(|written| written.name == *name));
        let cycle = &path[start.unwrap_or(0)..];
        let named = cycle.iter().chain(cycle.first()).map(Name::to_string).collect::<Vec<_>>().join(" -> ");
        for written in self.pending.iter().filter(|written| cycle.contains(&written.name)) {
            let outcome = Err(Trouble::Failed(format!("dependency cycle: {named}")));
            self.steps.push(Step { id: ObjectId::of(&written.object), outcome, notices: Vec::new() });
        }
        self.pending.retain(|written| !cycle.contains(&written.name));
    }

    /// Queues a Kustomization that another has built. Says if it is known already with another spec.
    fn meet(&mut self, object: &Json) -> Option<String> {
        let id = ObjectId::of(object);
        if let Some(spec) = self.met.get(&Name::of(object)) {
            return (*spec != object["spec"]).then(|| format!("it gives {id} a second spec, which is not followed"));
        }
        self.met.insert(Name::of(object), object["spec"].clone());
        match Written::read(object) {
            Ok(written) => self.pending.push_back(written),
            Err(cause) => self.steps.push(Step { id, outcome: Err(Trouble::Failed(cause)), notices: Vec::new() }),
        }
        None
    }
}

impl Repository {
    pub(super) async fn walk(&self) -> Result<Walk, String> {
        let (site, mut walk) = (&self.site, Walk::default());
        walk.meet(&self.entry().await?.object);
        while !walk.pending.is_empty() {
            if walk.met.len() > MOST_KUSTOMIZATIONS {
                return Err(format!("the folder leads to more than {MOST_KUSTOMIZATIONS} Kustomizations"));
            }
            let Some(written) = walk.next(self).and_then(|position| walk.pending.remove(position)) else {
                walk.break_cycle();
                continue;
            };
            let (id, planned, mut notices) = (ObjectId::of(&written.object), written.plan(site).await, Vec::new());
            if let Ok(planned) = &planned {
                walk.secrets.extend(&planned.secrets);
                planned.objects().filter(|it| site.takes(it, planned.has_placeholders)).for_each(|it| site.add(it));
                notices.extend(planned.objects().filter(|it| Written::is_one(it)).filter_map(|it| walk.meet(it)));
            }
            walk.steps.push(Step { id, outcome: planned.map(|planned| (written, planned)), notices });
        }
        for Step { outcome, notices, .. } in &mut walk.steps {
            let dependencies = outcome.iter().flat_map(|(written, _)| written.dependencies());
            let missing = dependencies.filter(|name| !walk.met.contains_key(name));
            notices.extend(missing.map(|name| format!("it depends on {name}, which nothing here has built")));
        }
        Ok(walk)
    }
}
