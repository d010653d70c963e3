//! Every write of a platform's upgrade goes wrong in turn, and the upgrade always ends in the same state.

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};

use crate::harness::manifests::{TOMBSTONE, definition, expectation, marker};
use crate::harness::servers::Web;
use crate::harness::{Fault, Operator, Platform, eventually, says, text, wait_until};

/// A row of releases, each of which differs from the one before in the same ways.
struct Upgrades {
    platform: Platform,
    registry: Web,
    operator: Operator,
    patch: usize,
}

/// It changes two ConfigMaps, one on each side of a component, replaces a third and a CRD, and buries a stranger.
fn write(platform: &Platform, patch: usize) -> String {
    let first = marker("first", "")
        + &marker(&format!("only-{patch}-x"), "")
        + &definition(&format!("Twin{patch}x"), "GROUP", &[]);
    let last = marker("last", "") + &marker("stranger", TOMBSTONE);
    let version = format!("1.0.{patch}");
    platform.write(&version, &[("10_a_1", &first), ("10_a_2", &expectation("gate")), ("20_b_1", &last)]);
    version
}

impl Upgrades {
    fn start() -> Self {
        let platform = Platform::new(json!({}));
        let operator = platform.operator(&write(&platform, 0)).start();
        platform.report("gate", "1.0.0", &[]);
        platform.wait_completed("1.0.0");
        Self { platform, registry: Web::start(), operator, patch: 0 }
    }

    /// Goes to the next release with a fault planned. Returns the state that it ends in, and whether the fault struck.
    fn upgrade(&mut self, fault: Fault, skip: usize) -> (Json, bool) {
        let (platform, case) = (&self.platform, &self.platform.case);
        let (old_version, old_twin) = (format!("1.0.{}", self.patch), case.definition(&format!("Twin{}x", self.patch)));
        self.patch += 1;
        let version = write(platform, self.patch);
        case.object("ConfigMap", "stranger").create(json!({}));
        self.operator.proxy.plan(fault, skip);
        platform.update_to(&platform.push(&self.registry, &version), false);

        let (mut has_struck, mut is_gate_open) = (false, false);
        eventually(&format!("the end of an upgrade with {fault:?} after {skip} writes"), || {
            if !has_struck && self.operator.proxy.has_struck() {
                has_struck = true;
                if matches!(fault, Fault::CutBefore | Fault::CutAfter) {
                    self.operator = platform.operator("1.0.0").start();
                }
            }
            let seen = platform.version.read();
            if !is_gate_open && says(&seen, "Progressing", "True", &[&format!("not yet at {version}")]) {
                assert_eq!(case.object("ConfigMap", "last").at("/data/version"), old_version, "a level did not wait");
                assert!(old_twin.exists(), "pruned before the upgrade completed");
                platform.report("gate", &version, &[]);
                is_gate_open = true;
            }
            let is_done = says(&seen, "Progressing", "False", &[&version]) && !says(&seen, "Upgradeable", "False", &[]);
            if is_done && says(&seen, "Failing", "False", &[]) { Ok(()) } else { Err(seen.to_string()) }
        });
        if !has_struck && self.operator.proxy.cancel_plan() {
            wait_until("the fault", || self.operator.proxy.has_struck());
            (has_struck, self.operator) = (true, platform.operator("1.0.0").start());
        }
        assert!(!old_twin.exists(), "the dropped CRD is left, with {fault:?} after {skip} writes");
        (self.state(&version), has_struck)
    }

    /// Without whatever differs from one release to the next.
    fn state(&self, version: &str) -> Json {
        let (platform, case) = (&self.platform, &self.platform.case);
        let config_maps = case
            .list("ConfigMap", "")
            .into_iter()
            .map(|mut it| (text(&it["metadata"]["name"]).to_owned(), it["data"]["version"].take()));
        let conditions = platform.version.at("/status/conditions");
        let conditions =
            conditions.as_array().unwrap().iter().map(|it| (text(&it["type"]), [&it["status"], &it["reason"]]));
        let history = platform.history();
        let state = json!({
            "configMaps": BTreeMap::from_iter(config_maps), "conditions": BTreeMap::from_iter(conditions),
            "secrets": case.list("Secret", "").len(), "twin": case.definition(&format!("Twin{}x", self.patch)).exists(),
            "history": [history.len() - self.patch, history.iter().filter(|entry| entry.ends_with("Partial")).count()],
        });
        let general = state.to_string().replace(version, "VERSION").replace(&format!("only-{}-x", self.patch), "only");
        serde_json::from_str(&general).unwrap()
    }
}

/// Has a fault meet the first write of an upgrade, then the second, and so on. Several faults take turns.
fn at_every_write(faults: &[Fault]) {
    let mut upgrades = Upgrades::start();
    let (expected, _) = upgrades.upgrade(Fault::CutBefore, usize::MAX);
    assert_eq!(
        expected["configMaps"],
        json!({"first": "VERSION", "only": "VERSION", "last": "VERSION", "kube-root-ca.crt": null})
    );
    let struck = (0..).take_while(|&skip| {
        let fault = faults[skip % faults.len()];
        let (state, has_struck) = upgrades.upgrade(fault, skip);
        assert_eq!(state, expected, "with {fault:?} after {skip} writes");
        has_struck
    });
    let points = struck.count();
    assert!(points >= 15, "only {points} writes met a fault");
    println!("{faults:?}: the same state at each of {points} writes");
}

#[test]
fn crash_before_any_write_of_an_upgrade_changes_no_outcome() {
    at_every_write(&[Fault::CutBefore]);
}

#[test]
fn crash_after_any_write_of_an_upgrade_changes_no_outcome() {
    at_every_write(&[Fault::CutAfter]);
}

#[test]
fn error_answer_to_any_write_of_an_upgrade_changes_no_outcome() {
    at_every_write(&[Fault::Misreport(500), Fault::Refuse(409), Fault::ExpireWatches]);
}
