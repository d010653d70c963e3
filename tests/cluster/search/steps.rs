//! Carries out the steps of a history.

use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::{Value as Json, json};

use super::history::{Cascade, Front, Mistake, Part, Step};
use super::world::World;
use crate::harness::{Resource, control_plane, text};

/// What a backup holds besides the resource. Volumes stay where they are.
const BACKED_UP: [&str; 4] = ["Secret", "ConfigMap", "Service", "Deployment"];
const WATCH_DELAY: Duration = Duration::from_millis(700);

impl World {
    pub fn take(&mut self, step: Step) {
        let proxy = &self.operator().proxy;
        match step {
            Step::Wait => self.wait_for_lull(|request| !request.is_watch() && !request.is_lease(), true),
            Step::Settle => self.settle(),

            Step::Edit => self.change_intent(|intent| intent.edits += 1),
            Step::Switch(part) => self.change_intent(|intent| toggle(&mut intent.unused, part)),
            Step::Mistype(mistake) => self.mistype(mistake),
            Step::Correct => self.change_intent(|intent| intent.mistake = None),
            Step::CorrectInMidPass(mistake) => self.correct_in_mid_pass(mistake),
            Step::Pause => self.change_intent(|intent| intent.is_paused = true),
            Step::Resume => self.change_intent(|intent| intent.is_paused = false),
            Step::EditLookedUp => self.edit_looked_up(),
            Step::EditChild => self
                .meddle(|path| control_plane().api().merge_patch(path, &json!({"data": {"greeting": "by hand"}})).ok()),
            Step::DeleteChild => self.meddle(|path| control_plane().api().delete(path).ok()),
            Step::DeleteJobs => self.delete_jobs(),
            Step::StripRuns => self.strip_runs(),
            Step::StripMarks => self.strip_marks(),
            Step::DeletePassword(part) => self.delete_password(part),
            Step::Rotate => self.rotate(),
            Step::PruneData => self.prune_data(),
            Step::Delete(cascade) => self.delete_and_create(cascade),
            Step::BackUpAndRestore => self.back_up_and_restore(),
            Step::Ship(part) => self.ship(part),

            Step::Kill => self.restart_operator(),
            Step::ChangeLeader => self.change_leader(),
            Step::Spoil(fault, skip) => proxy.plan(fault, skip),
            Step::DelayWatches => proxy.delay_watches(WATCH_DELAY),
            Step::SilenceWatches => proxy.silence_watches(),
            Step::DropApi(path, code) => proxy.block(path, Some(code)),
            Step::Heal => proxy.heal(),
            Step::LoseRecords => self.lose_records(usize::MAX),
            Step::LoseLatestRecord => self.lose_records(1),
            Step::RestartCluster => self.restart_cluster(),
        }
        self.tend();
        self.check_ready_is_true();
    }

    /// The planned fault of a write stays, so that it can strike on the way.
    fn clear_the_way(&mut self) {
        self.operator().proxy.heal();
        self.change_intent(|intent| (intent.mistake, intent.is_paused) = (None, false));
    }

    pub fn settle(&mut self) {
        self.clear_the_way();
        self.wait_for("settling: the last spec to be ready", Self::is_as_intended);
        self.operator().proxy.cancel_plan();
        self.wait_for_lull(|request| request.is_write(), false);
        self.wait_for("settling: the last spec to be ready", Self::is_as_intended);
        self.intent.has_meddled = false;
        self.trail.mend();
        self.runs.mend();
        self.use_definition();
    }

    fn mistype(&mut self, mistake: Mistake) {
        let is_a_mistake = match mistake {
            // A claim that is made with the wrong mode could never be corrected.
            Mistake::Immutable => self.case().object("PersistentVolumeClaim", &Part::Claim.name()).exists(),
            // A HelmRelease may reach everything and adopt anything, as with Flux.
            Mistake::OtherNamespace | Mistake::SomebodyElsesObject => self.front == Front::Watch,
            _ => true,
        };
        if is_a_mistake {
            self.change_intent(|intent| intent.mistake = Some(mistake));
        }
    }

    fn correct_in_mid_pass(&mut self, mistake: Mistake) {
        self.settle();
        self.intent.mistake = Some(mistake);
        let mistyped = self.resource_as_intended(self.case());
        (self.intent.mistake, self.intent.edits) = (None, self.intent.edits + 1);
        let (resource, corrected) = (self.resource(), self.resource_as_intended(self.case()));
        self.operator().proxy.delay_watches(WATCH_DELAY);
        self.operator().proxy.hold_status_write(0, || resource.patch(mistyped), || resource.patch(corrected));
        self.settle();
    }

    fn edit_looked_up(&mut self) {
        let outside = self.case().object("ConfigMap", "outside");
        let data = json!({"data": {"text": format!("{}+", text(&outside.at("/data/text")))}});
        outside.patch(data.clone());
        self.neighbour.object("ConfigMap", "outside").patch(data);
        // As with Flux, a HelmRelease renders again only when its inputs change.
        if self.front == Front::HelmRelease {
            self.change_intent(|intent| intent.edits += 1);
        }
    }

    fn meddle(&mut self, change: impl FnOnce(&str) -> Option<Json>) {
        self.intent.has_meddled = true;
        change(&self.case().object("ConfigMap", "web-settings").path());
    }

    fn strip_marks(&mut self) {
        self.settle();
        let parts = [Part::Claim, Part::DrawnPassword, Part::LookedUpPassword];
        for part in parts.into_iter().filter(|&part| self.is_rendered(part)) {
            let kind = if part == Part::Claim { "PersistentVolumeClaim" } else { "Secret" };
            let labels = json!({"opwright.dev/owner": null, "opwright.dev/operator": null, "kustomize.toolkit.fluxcd.io/name": null});
            self.case().object(kind, &part.name()).patch(json!({"metadata": {"labels": labels}}));
        }
        // Until the repair, a deletion cannot find these by their labels.
        self.trail.has_new_owner = true;
    }

    fn delete_password(&mut self, part: Part) {
        // A Kustomization draws nothing, so it has no password to remember or to rotate.
        if !self.is_rendered(part) || self.front == Front::Kustomization {
            return;
        }
        self.settle();
        let secret = self.case().object("Secret", &part.name());
        let before = secret.at("/data");
        self.ledger.release(move |_, name| name == part.name());
        secret.delete();
        self.change_intent(|intent| intent.edits += 1);
        self.settle();
        self.wait_for("settling: the Secret to be made again", |_| secret.get().map(drop).ok_or("none".into()));
        self.ledger.resume();
        assert!(secret.at("/data") == before, "password: {} has come back with another", secret.name);
    }

    fn rotate(&mut self) {
        if self.front == Front::Kustomization {
            return;
        }
        self.settle();
        let rendered = [Part::DrawnPassword, Part::LookedUpPassword].into_iter().filter(|&part| self.is_rendered(part));
        let secrets: Vec<_> = rendered.map(|part| self.case().object("Secret", &part.name())).collect();
        let before: Vec<_> = secrets.iter().map(|secret| secret.at("/data")).collect();
        self.ledger.release(|kind, _| kind == "Secret");
        self.resource().annotate("opwright.dev/rotate", self.resource().at("/metadata/resourceVersion"));
        // The edit shows when the operator has seen the annotation.
        self.change_intent(|intent| intent.edits += 1);
        self.settle();
        self.ledger.resume();
        for (secret, before) in secrets.iter().zip(before) {
            assert_ne!(secret.at("/data"), before, "rotation: {} keeps its password", secret.name);
        }
    }

    fn prune_data(&mut self) {
        self.settle();
        let rendered: Vec<_> =
            self.parts.iter().filter(|&&part| self.is_rendered(part)).map(|part| part.name()).collect();
        self.ledger.release(move |_, name| !stays_for_good(name) && !rendered.iter().any(|it| is_made_by(name, it)));
        for consent in [json!("true"), Json::Null] {
            self.resource().annotate("opwright.dev/prune-data", consent);
            self.change_intent(|intent| intent.edits += 1);
            self.settle();
        }
        self.wait_for("settling: pruned objects to go", Self::has_nothing_dying);
        self.ledger.resume();
    }

    fn delete_and_create(&mut self, cascade: Cascade) {
        let resource = self.resource();
        // Flux leaves the objects of a suspended resource in place.
        if self.intent.is_paused && self.front != Front::Watch {
            self.change_intent(|intent| intent.is_paused = false);
        }
        if cascade != Cascade::Orphan {
            self.inspect_operator();
            self.earlier_writes = None;
            self.ledger.release(|_, name| !stays_for_good(name));
        }
        delete(&resource, cascade);
        self.take(Step::Wait);
        self.operator().proxy.heal();
        self.wait_for("settling: the resource to go", |_| {
            resource.get().map_or(Ok(()), |it| Err(it["status"].to_string()))
        });
        if cascade != Cascade::Orphan && self.trail.is_whole() {
            self.wait_for("settling: the children to go", Self::has_no_children);
        } else {
            self.trail.has_new_owner = true;
            self.trail.has_lost_records |= self.front == Front::Kustomization;
        }
        self.wait_for("settling: the children to go", Self::has_nothing_dying);
        self.ledger.resume();
        self.begin_life(cascade == Cascade::Orphan);
        self.earlier_writes = self.earlier_writes.or(Some(self.operator().proxy.writes().len()));
        (self.intent.mistake, self.intent.is_paused) = (None, false);
        self.create_in(self.case());
    }

    fn back_up_and_restore(&mut self) {
        self.kill_operator();
        self.check_data();
        let (case, resource) = (self.case(), self.resource());
        let objects = BACKED_UP.iter().flat_map(|kind| case.list(kind, "").into_iter().map(move |it| (kind, it)));
        let ours = objects.filter(|(_, object)| text(&object["metadata"]["name"]).contains("web"));
        let mut backup: Vec<_> =
            ours.map(|(kind, it)| (case.object(kind, text(&it["metadata"]["name"])), it)).collect();
        backup.push(((*resource).clone(), resource.read()));

        resource.patch(json!({"metadata": {"finalizers": null}}));
        delete(&resource, Cascade::Orphan);
        resource.wait_gone();
        for (object, mut copy) in backup {
            control_plane().api().delete(&object.path()).ok();
            object.wait_gone();
            let metadata = copy["metadata"].take();
            copy["metadata"] = json!({"labels": metadata["labels"], "annotations": metadata["annotations"]});
            copy.as_object_mut().unwrap().remove("status");
            if let Some(service) = copy.get_mut("spec").and_then(Json::as_object_mut) {
                service.retain(|key, _| !key.starts_with("clusterIP"));
            }
            object.create(copy);
        }
        self.ledger.accept_new_uids_of_secrets();
        self.trail.has_new_owner = true;
        self.trail.has_lost_records |= self.front == Front::Kustomization;
        self.start_operator();
    }

    fn ship(&mut self, part: Part) {
        toggle(&mut self.parts, part);
        if self.front == Front::Watch {
            self.kill_operator();
            self.publish();
            self.start_operator();
        } else {
            self.publish();
            let (kind, version) = match &self.repository {
                Some(repository) => ("GitRepository", repository.revision()),
                None => ("HelmRepository", self.site.chart_version()),
            };
            self.case().flux_object("v1", kind, "repo").annotate("reconcile.fluxcd.io/requestedAt", version);
        }
    }

    fn change_leader(&mut self) {
        let next = self.launch().spawn();
        self.wait_for("the next operator to stand by", |_| next.probe("/healthz").map(drop).ok_or_else(|| next.log()));
        let leader = self.operator.as_mut().unwrap();
        leader.proxy.cancel_plan();
        leader.proxy.heal();
        let can_resign = !leader.proxy.is_cut_off();
        if can_resign {
            leader.signal(Signal::SIGTERM);
            self.wait_for_exit();
        }
        self.inspect_operator();
        self.check_runs();
        if !can_resign {
            self.kill_operator();
        }
        (self.operator, self.earlier_writes) = (Some(next), Some(0));
    }

    /// A pass that waits for the failing hook must get its answer.
    fn wait_for_exit(&mut self) {
        self.wait_for("the leader to end", |world| {
            world.operator().probe("/healthz").map_or(Ok(()), |code| Err(code.to_string()))
        });
        assert_eq!(self.operator.as_mut().unwrap().wait_exit(), Some(0), "the leader ends cleanly");
    }

    fn lose_records(&mut self, most: usize) {
        self.trail.has_lost_records = true;
        if self.front == Front::Kustomization {
            // Its status is its only record, and no label finds what that has lost.
            self.trail.has_new_owner = true;
            let lost = if most == 1 { json!({"history": null}) } else { json!({"history": null, "inventory": null}) };
            return self.resource().patch_subresource("status", json!({"status": lost}));
        }
        let mut records = self.case().list("Secret", "owner=helm");
        records.sort_by_key(|record| text(&record["metadata"]["labels"]["version"]).parse::<u32>().unwrap());
        for record in records.iter().rev().take(most) {
            control_plane().api().delete(&self.case().object("Secret", text(&record["metadata"]["name"])).path()).ok();
        }
    }

    /// An operator that cannot renew its lease ends, and is started again.
    fn restart_cluster(&mut self) {
        control_plane().restart(|_| {}).unwrap();
        if self.operator.as_mut().unwrap().has_ended() {
            self.restart_operator();
        }
    }
}

fn delete(resource: &Resource, cascade: Cascade) {
    let options = json!({"propagationPolicy": format!("{cascade:?}")});
    control_plane()
        .api()
        .request(http::Method::DELETE, &resource.path(), Some(("application/json", &options)))
        .unwrap();
}

fn toggle(parts: &mut Vec<Part>, part: Part) {
    match parts.iter().position(|&other| other == part) {
        Some(index) => drop(parts.remove(index)),
        None => parts.push(part),
    }
}

/// Whether an object is the part's own, or a claim of its StatefulSet.
fn is_made_by(object: &str, part: &str) -> bool {
    object == part || object == format!("volume-{part}-0")
}

/// Neither consent nor the resource's deletion removes hooks, the claims of a StatefulSet, or people's own objects.
fn stays_for_good(object: &str) -> bool {
    let parts = [Part::Database, Part::ClaimHook, Part::PasswordHook];
    object == "people" || parts.iter().any(|part| is_made_by(object, &part.name()))
}
