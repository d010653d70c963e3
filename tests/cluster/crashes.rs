//! Every write of an install, an upgrade and a deletion goes wrong in turn, and the outcome is always the same.
//!
//! `OPWRIGHT_TEST_SEED` decides which write meets which fault; the seeds 0 to 3 give each write each error answer.
//! Every test prints how many faults it injected.

use std::collections::{BTreeMap, BTreeSet};
use std::{env, thread};

use serde_json::{Value as Json, json};

use crate::harness::{Case, Fault, Operator, Resource, eventually, text, wait_until};
use crate::steps::{RULES, Started, deployment, expiring, job};
use crate::templates::{CLUSTER_ROLE, EXTRA, KEPT_PASSWORD, SETTINGS, held_hook, instant_hook};

/// How many namespaces are worked through at once. Most of a run is spent waiting for a retry.
pub const LANES: usize = 4;
pub const ERROR_ANSWERS: [Fault; 4] =
    [Fault::Refuse(409), Fault::Refuse(429), Fault::Refuse(500), Fault::Misreport(500)];

/// Drawn once, though the chart has no lookup to keep it.
const TOKEN: &str =
    r#"{apiVersion: v1, kind: Secret, metadata: {name: token}, stringData: {token: t{{ randAlphaNum 24 }}}}"#;

/// Rendered only while the value `extra` is true, and beyond the garbage collector's reach.
const EXTRA_ROLE: &str = r#"
{{- if .Values.extra }}
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: {{ .Release.Namespace }}-extra}}
{{- end }}
"#;

fn project() -> Case {
    let cleaned = "helm.sh/hook-delete-policy: 'before-hook-creation,hook-succeeded'";
    let before = instant_hook("before", "pre-install,pre-upgrade,pre-delete", "");
    let after = instant_hook("after", "post-install,post-upgrade,post-delete", cleaned);
    Case::new(&[SETTINGS, KEPT_PASSWORD, TOKEN, CLUSTER_ROLE, EXTRA, EXTRA_ROLE, &before, &after])
}

/// A database, a restore that runs once, a migration that the upgrade changes, and the application.
fn project_in_steps() -> Case {
    let before = instant_hook("before", "pre-install,pre-upgrade", "");
    let steps = [deployment("database"), expiring(&job("restore")), job("migrate"), deployment("app")].join("---\n");
    let case = Case::new(&[KEPT_PASSWORD, TOKEN, EXTRA, &before, &steps]);
    case.watch_with(RULES);
    case
}

/// One resource's life in a namespace of its own, with one fault planned in each step.
struct Run<'a> {
    project: &'a Case,
    case: Case,
    app: Resource,
    operator: Operator,
    struck: usize,
    /// Every value seen of each Secret of the chart.
    secrets: BTreeMap<&'static str, BTreeSet<String>>,
    started: Started,
}

impl<'a> Run<'a> {
    fn new(project: &'a Case) -> Self {
        let case = project.neighbour();
        let (app, operator) = (case.resource("App", "web"), Self::start(project, &case));
        Self { project, case, app, operator, struck: 0, secrets: BTreeMap::new(), started: Started::default() }
    }

    fn start(project: &Case, case: &Case) -> Operator {
        project.operator().env("WATCH_NAMESPACE", &case.namespace).start()
    }

    /// Returns the state after the install and after the upgrade. Only a hook may be left after the deletion.
    fn live(&mut self, mut plan: impl FnMut() -> (Fault, usize)) -> [Json; 2] {
        self.step(plan(), |app| drop(app.create(json!({"spec": {"extra": true}}))), |app| is_ready(app, 1));
        let installed = self.state();
        self.step(plan(), |app| app.set(json!({"extra": false, "greeting": "bye"})), |app| is_ready(app, 2));
        let upgraded = self.state();
        self.step(plan(), |app| app.delete(), |app| !app.exists());
        let left: Vec<String> = self.objects().into_keys().collect();
        assert_eq!(left, ["web-before"], "only the hook that no policy deletes may be left");
        assert_eq!([self.secrets["web-password"].len(), self.secrets["token"].len()], [1, 1], "a secret was rotated");
        [installed, upgraded]
    }

    fn step(&mut self, (fault, skip): (Fault, usize), act: impl FnOnce(&Resource), done: impl Fn(&Resource) -> bool) {
        self.operator.proxy.plan(fault, skip);
        act(&self.app);
        let expected = format!("the end of a step with {fault:?} after {skip} writes");
        wait_until(&expected, || self.operator.proxy.has_struck() || done(&self.app));
        if self.operator.proxy.cancel_plan() {
            wait_until("the fault", || self.operator.proxy.has_struck());
            self.struck += 1;
            self.note_secrets();
            self.check_order();
            if matches!(fault, Fault::CutBefore | Fault::CutAfter) {
                self.operator = Self::start(self.project, &self.case);
            }
        }
        eventually(&expected, || if done(&self.app) { Ok(()) } else { Err(json!(self.app.get()).to_string()) });
        self.note_secrets();
        self.check_order();
    }

    fn check_order(&mut self) {
        let app = self.case.object("Deployment", "web-app").get();
        let runs = self.started.note(&self.operator).images();
        if let Some(app) = app {
            let migration = text(&app["spec"]["template"]["spec"]["containers"][0]["image"]).replace("app", "migrate");
            assert!(runs.contains(&migration.as_str()), "the application came before {migration}");
        }
    }

    fn note_secrets(&mut self) {
        for name in ["web-password", "token"] {
            let seen = self.case.object("Secret", name).get().map(|secret| secret["data"].to_string());
            self.secrets.entry(name).or_default().extend(seen);
        }
    }

    fn state(&self) -> Json {
        let conditions = self.app.at("/status/conditions");
        let conditions = conditions.as_array().unwrap().iter();
        let conditions: BTreeMap<_, _> =
            conditions.map(|it| (text(&it["type"]), [&it["status"], &it["reason"]])).collect();
        let (history, runs) = (self.app.history(), self.started.images());
        json!({"objects": self.objects(), "history": history, "conditions": conditions, "runs": runs})
    }

    /// What exists, without whatever differs from one namespace or draw to the next.
    fn objects(&self) -> BTreeMap<String, Json> {
        let roles = ["", "-extra"]
            .map(|suffix| self.case.object("ClusterRole", &format!("{}{suffix}", self.case.namespace)).get());
        let all =
            [self.case.list("ConfigMap", ""), self.case.list("Secret", ""), roles.into_iter().flatten().collect()];
        let described = all.into_iter().flatten().map(|object| {
            let name = text(&object["metadata"]["name"]).replace(&self.case.namespace, "role");
            let name = if name.starts_with("opwright.witness.") { "witness".to_owned() } else { name };
            let owners = object["metadata"]["ownerReferences"].as_array().map_or(0, Vec::len);
            (name, json!({"greeting": object["data"]["greeting"], "owners": owners}))
        });
        described.filter(|(name, _)| name != "kube-root-ca.crt").collect()
    }
}

fn is_ready(app: &Resource, generation: u64) -> bool {
    let ready = app.condition("Ready");
    ready["status"] == "True" && ready["observedGeneration"] == generation
}

pub fn seed() -> usize {
    env::var("OPWRIGHT_TEST_SEED").map_or(0, |seed| seed.parse().expect("the seed is a number"))
}

fn undisturbed(project: &Case) -> [Json; 2] {
    Run::new(project).live(|| (Fault::CutBefore, usize::MAX))
}

/// Has a fault meet the first write of every step, then the second, and so on until no step has that many.
/// Several faults take turns, starting from the seed.
fn at_every_write(project: &Case, faults: &[Fault]) -> [Json; 2] {
    let expected = undisturbed(project);
    let points = in_lanes(|first| {
        let runs = (first..).step_by(LANES).map(|skip| {
            let fault = faults[seed().wrapping_add(skip) % faults.len()];
            let mut run = Run::new(project);
            assert_eq!(run.live(|| (fault, skip)), expected, "with {fault:?} after {skip} writes");
            run.struck
        });
        runs.take_while(|&struck| struck > 0).sum()
    });
    assert!(points >= 20, "only {points} writes met a fault");
    println!("{faults:?}: the same outcome at each of {points} writes");
    expected
}

pub fn in_lanes(lane: impl Fn(usize) -> usize + Sync) -> usize {
    let lease = crate::harness::common::lease();
    let lane = |index| {
        crate::harness::common::share(&lease);
        lane(index)
    };
    thread::scope(|scope| {
        let lane = &lane;
        let lanes: Vec<_> = (0..LANES).map(|index| scope.spawn(move || lane(index))).collect();
        lanes.into_iter().map(|lane| lane.join().expect("the lane passes")).sum()
    })
}

#[test]
fn crash_before_any_write_changes_no_outcome() {
    at_every_write(&project(), &[Fault::CutBefore]);
}

#[test]
fn crash_after_any_write_changes_no_outcome() {
    at_every_write(&project(), &[Fault::CutAfter]);
}

#[test]
fn error_answer_to_any_write_changes_no_outcome() {
    at_every_write(&project(), &ERROR_ANSWERS);
}

#[test]
fn watches_expiring_at_any_write_change_no_outcome() {
    at_every_write(&project(), &[Fault::ExpireWatches]);
}

/// A cut before a write leaves the cluster as a cut after the one before does.
#[test]
fn crash_at_any_write_repeats_no_job_and_skips_no_step() {
    let [_, upgraded] = at_every_write(&project_in_steps(), &[Fault::CutAfter]);
    assert_eq!(upgraded["runs"], json!(["restore:hello", "migrate:hello", "migrate:bye"]));
}

#[test]
fn error_answer_to_any_write_repeats_no_job_and_skips_no_step() {
    at_every_write(&project_in_steps(), &ERROR_ANSWERS);
}

#[test]
fn seeded_mix_of_faults_changes_no_outcome() {
    use Fault::{CutAfter, CutBefore, ExpireWatches, Misreport, Refuse};
    let faults = [CutBefore, CutAfter, Refuse(409), Refuse(429), Refuse(500), Misreport(500), ExpireWatches];
    let seed = seed();
    let project = project();
    let expected = undisturbed(&project);

    let points = in_lanes(|lane| {
        let mut random = fastrand::Rng::with_seed(seed.wrapping_mul(LANES).wrapping_add(lane) as u64);
        let mut run = Run::new(&project);
        let states = run.live(|| (random.choice(faults).unwrap(), random.usize(..16)));
        assert_eq!(states, expected, "with seed {seed}");
        run.struck
    });

    println!("seed {seed}: the same outcome after {points} faults");
}

#[test]
fn upgrade_killed_halfway_and_then_reverted_leaks_nothing() {
    let case = Case::new(&[SETTINGS, EXTRA_ROLE, &held_hook("verify", "post-upgrade", "")]);
    let operator = case.start();
    let app = case.install("web", json!({}));
    let (role, verify) =
        (case.object("ClusterRole", &format!("{}-extra", case.namespace)), case.object("Pod", "web-verify"));
    app.set(json!({"extra": true}));
    verify.wait_exists();
    drop(operator);
    assert!(role.exists());
    assert_eq!(app.history(), ["1 deployed", "2 pending-upgrade"]);

    app.set(json!({"extra": null}));
    let _operator = case.start();

    wait_until("the revert to be ready", || {
        if verify.get().is_some_and(|pod| pod["status"]["phase"] == "Pending") {
            verify.enter_phase("Succeeded");
        }
        is_ready(&app, 3)
    });
    assert!(!role.exists());
    assert!(app.history().iter().all(|revision| !revision.contains("pending")), "{:?}", app.history());
}

#[test]
fn changes_missed_by_an_expired_watch_are_caught_up() {
    let case = Case::new(&[SETTINGS]);
    let operator = case.start();
    let [edited, deleted] = ["edited", "deleted"].map(|name| case.install(name, json!({})));
    case.install("drifted", json!({}));

    operator.proxy.expire_watches();
    edited.set(json!({"greeting": "bye"}));
    deleted.delete();
    case.object("ConfigMap", "drifted-settings").delete();

    edited.wait_ready();
    deleted.wait_gone();
    case.object("ConfigMap", "drifted-settings").wait_exists();
}
