//! The annotation `opwright.dev/rollout`.

use super::*;

#[test]
fn hold_keeps_a_resource_on_its_chart_and_so_does_a_misspelling() {
    let (case, apps) = fleet(&[SERVER], "", 3);
    apps[0].annotate(ROLLOUT, "hold");
    apps[1].annotate(ROLLOUT, "hlod");
    ship(&case, "2.0.0");

    let _operator = case.start();

    wait_all_at(&apps[2..], "2.0.0");
    wait_phases(&apps[0], &[("Held", 2), ("UpToDate", 1)]);
    apps[1].wait_condition("Notice", true, &["counts as hold"]);
    assert_eq!(versions(&case), ["1.0.0", "1.0.0", "2.0.0"]);
    apps[..2].iter().for_each(|app| app.annotate(ROLLOUT, Json::Null));
    wait_all_at(&apps, "2.0.0");
}

#[test]
fn a_held_resource_is_ready_unless_an_edit_needs_the_new_chart() {
    let (case, apps) = fleet(&[SERVER], "", 1);
    apps[0].annotate(ROLLOUT, "hold");
    ship(&case, "2.0.0");
    // A default changes the spec that the operator reads, but no generation.
    let spec = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": {"tier": {"type": "string", "default": "a"}}});
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": {"spec": spec}});
    let mut versions = case.definition("App").at("/spec/versions");
    versions[0]["schema"]["openAPIV3Schema"] = schema;
    case.definition("App").patch(json!({"spec": {"versions": versions}}));
    apps[0].wait_for("/spec/tier", "a");
    let _operator = case.start();
    apps[0].wait_condition(UP_TO_DATE, false, &["Held"]);
    assert_eq!(apps[0].condition("Ready")["status"], "True");

    apps[0].set(json!({"greeting": "bye"}));
    apps[0].wait_condition("Ready", false, &["needs the new chart"]);

    apps[0].upgrade(json!({"greeting": null, "podOverrides": {"labels": {"team": "a"}}}));
    case.object("Deployment", "app-00").wait_for("/spec/template/metadata/labels/team", "a");
    assert_eq!(apps[0].history(), ["1 deployed"]);
}

#[test]
fn an_edit_that_waits_is_not_called_ready_once_the_status_is_lost() {
    let (case, apps) = fleet(&[SERVER], "", 1);
    apps[0].annotate(ROLLOUT, "hold");
    apps[0].set(json!({"greeting": "bye"}));
    apps[0].patch_subresource("status", json!({"status": null}));
    ship(&case, "2.0.0");

    let operator = case.start_ticking();

    operator.wait_passes(5);
    apps[0].wait_condition("Ready", false, &["needs the new chart"]);
}

#[test]
fn only_asking_anew_makes_one_that_was_taken_back_try_again() {
    let (case, apps) = fleet(&[SERVER], "deadline: 1s, onFailure: rollback", 1);
    apps[0].annotate(ROLLOUT, "now");
    ship(&case, "2.0.1");
    let operator = case.start_ticking();
    apps[0].wait_condition(UP_TO_DATE, false, &["RolledBack"]);

    apps[0].annotate(ROLLOUT, "ignore");
    operator.wait_passes(10);
    assert_eq!(apps[0].history().len(), 3);

    apps[0].annotate(ROLLOUT, "now");
    apps[0].record(5).wait_exists();
    apps[0].wait_condition(UP_TO_DATE, false, &["RolledBack"]);
}

#[test]
fn now_goes_past_a_halt_and_ignore_lifts_it_for_one_more() {
    let (case, apps) = fleet(&[SERVER], "deadline: 1s, batch: 100%", 4);
    ship(&case, "2.0.1");
    let _operator = case.start();
    wait_phases(&apps[0], &[("DeadlineExceeded", 1), ("Halted", 3)]);

    apps[3].annotate(ROLLOUT, "now");
    wait_phases(&apps[0], &[("DeadlineExceeded", 2), ("Halted", 2)]);
    [0, 3].into_iter().for_each(|number| apps[number].annotate(ROLLOUT, "ignore"));

    wait_phases(&apps[0], &[("DeadlineExceeded", 3), ("Halted", 1)]);
    assert_eq!(versions(&case), ["2.0.1", "2.0.1", "1.0.0", "2.0.1"]);
}
