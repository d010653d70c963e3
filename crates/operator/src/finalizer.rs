//! What we write in a resource's metadata, so that its deletion always comes to us and finds everything.

use std::collections::BTreeSet;

use opwright_cluster::{Error, Name};
use opwright_engine::annotations::{KINDS, SERVED_BY};
use serde_json::json;

use crate::helm::HelmKind;
use crate::subject::Subject;

/// helm-operator's, so that either program can finish what the other began. The second is from before its 1.4.
const FINALIZERS: [&str; 2] = ["helm.sdk.operatorframework.io/uninstall-release", "uninstall-helm-release"];

pub(crate) fn announced_kinds(subject: &Subject) -> BTreeSet<(String, String)> {
    let listed = subject.annotation(KINDS).unwrap_or_default().split(',').filter(|kind| !kind.is_empty());
    let split = listed.map(|kind| kind.split_once('.').unwrap_or((kind, "")));
    split.map(|(kind, group)| (group.to_owned(), kind.to_owned())).collect()
}

impl HelmKind {
    fn is_predecessors(&self, finalizer: &String) -> bool {
        self.watch.rules.predecessor.as_ref().is_some_and(|predecessor| predecessor.finalizers.contains(finalizer))
    }

    /// Whether it is for us to remove.
    pub(crate) fn answers_for(&self, finalizer: &String) -> bool {
        FINALIZERS.contains(&finalizer.as_str()) || self.is_predecessors(finalizer)
    }

    pub(crate) fn holds(&self, subject: &Subject) -> bool {
        subject.finalizers.iter().any(|finalizer| self.answers_for(finalizer))
    }

    pub(crate) async fn hold(&self, name: &Name, uid: &str, kinds: BTreeSet<(String, String)>) -> Result<(), Error> {
        let mark = self.served.mark();
        self.served
            .edit_metadata(name, uid, |subject| {
                let announced = announced_kinds(subject);
                let mut finalizers = subject.finalizers.clone();
                finalizers.retain(|finalizer| !self.is_predecessors(finalizer));
                if !finalizers.iter().any(|finalizer| self.answers_for(finalizer)) {
                    finalizers.push(FINALIZERS[0].to_owned());
                }
                if finalizers == subject.finalizers
                    && announced.is_superset(&kinds)
                    && subject.annotation(SERVED_BY) == mark
                {
                    return None;
                }
                let spelt = announced
                    .union(&kinds)
                    .map(|(group, kind)| format!("{kind}.{group}").trim_end_matches('.').to_owned());
                let kinds = spelt.collect::<Vec<_>>().join(",");
                Some(json!({"finalizers": finalizers, "annotations": {KINDS: kinds, SERVED_BY: mark}}))
            })
            .await
    }

    pub(crate) async fn let_go(&self, name: &Name, uid: &str) -> Result<(), Error> {
        let edit = |subject: &Subject| {
            let others: Vec<_> = subject.finalizers.iter().filter(|name| !self.answers_for(name)).collect();
            self.holds(subject).then(|| json!({"finalizers": others}))
        };
        match self.served.edit_metadata(name, uid, edit).await {
            Err(error) if error.is_not_found() => Ok(()),
            outcome => outcome,
        }
    }
}
