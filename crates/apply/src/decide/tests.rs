use opwright_manifest::Predecessor;
use serde_json::{Value as Json, json};

use super::*;
use crate::End;
use crate::testing::{desired, identity, live};

const PLAIN: Action = Action::Update { ownership: Ownership::Owned, replace: false, fold: Fold::Never };

fn with<T>(options: ApplyOptions, ask: impl FnOnce(Context) -> T) -> T {
    ask(Context { identity: &identity(), set: &ObjectSet::default(), options: &options })
}

fn action(wanted: &Desired, live: Option<Summary>, options: ApplyOptions) -> Action {
    with(options, |context| decide(wanted, &wanted.entry, live.as_ref(), context))
}

fn config_map(owner: Option<&str>) -> Option<Summary> {
    Some(live("ConfigMap", owner, json!({})))
}

fn written_by(manager: &str) -> Json {
    json!({"metadata": {"managedFields": [{"manager": manager, "operation": "Update", "fieldsV1": {"f:data": {}}}]}})
}

#[test]
fn an_object_is_taken_only_as_far_as_the_options_allow() {
    let wanted = desired("ConfigMap", json!({}));
    let expected = [
        (TakeOwnership::Never, [PLAIN, Action::Refuse, Action::Refuse]),
        (TakeOwnership::Unmarked, [PLAIN, PLAIN, Action::Refuse]),
        (TakeOwnership::Always, [PLAIN, PLAIN, PLAIN]),
    ];
    for (take_ownership, actions) in expected {
        let options = ApplyOptions { take_ownership, ..ApplyOptions::default() };
        assert_eq!(action(&wanted, None, options), Action::Create(Ownership::Owned));
        assert_eq!([Some("ours"), None, Some("theirs")].map(|it| action(&wanted, config_map(it), options)), actions);
    }
}

#[test]
fn the_object_of_a_predecessor_is_taken_with_its_fields() {
    let predecessor =
        Predecessor { managed_by: vec!["old".into()], field_managers: vec!["old".into()], ..Default::default() };
    let wanted = Desired { predecessor: Some(predecessor), ..desired("ConfigMap", json!({})) };
    let labelled = |label| live("ConfigMap", None, json!({"metadata": {"labels": {crate::MANAGED_BY: label}}}));
    let taken = Action::Update { ownership: Ownership::Owned, replace: false, fold: Fold::Before };
    assert_eq!(action(&wanted, Some(labelled("old")), ApplyOptions::default()), taken);
    assert_eq!(action(&wanted, Some(labelled("other")), ApplyOptions::default()), Action::Refuse);
}

#[test]
fn a_borrowed_object_is_never_created() {
    let mut wanted = desired("ConfigMap", json!({}));
    wanted.handling.ownership = Ownership::Borrowed;
    assert_eq!(action(&wanted, None, ApplyOptions::default()), Action::Skip);
    let borrowed = Action::Update { ownership: Ownership::Borrowed, replace: false, fold: Fold::Never };
    let forced = ApplyOptions { replace: true, ..ApplyOptions::default() };
    assert_eq!(action(&wanted, config_map(None), forced), borrowed);
}

#[test]
fn an_object_that_is_written_once_gets_only_marks() {
    let mut wanted = desired("ConfigMap", json!({}));
    (wanted.entry.write, wanted.entry.inherited) = (Write::Once, true);
    assert_eq!(action(&wanted, config_map(Some("ours")), ApplyOptions::default()), Action::Leave);
    assert_eq!(action(&wanted, config_map(None), ApplyOptions::default()), Action::Mark);
}

#[test]
fn a_take_over_removes_no_field_and_an_upgrade_does() {
    let mut wanted = desired("ConfigMap", json!({}));
    wanted.entry.inherited = true;
    let actions = [Adoption::Upgrade, Adoption::Unchanged, Adoption::MarksOnly].map(|adoption| {
        action(
            &wanted,
            Some(live("ConfigMap", None, written_by("helm"))),
            ApplyOptions { adoption, ..Default::default() },
        )
    });
    let folding = |fold| Action::Update { ownership: Ownership::Owned, replace: false, fold };
    assert_eq!(actions, [folding(Fold::Before), folding(Fold::After), Action::Adopt]);
}

#[test]
fn force_overwrites_a_changed_object_but_neither_a_repaired_one_nor_generated_keys() {
    let forced = ApplyOptions { replace: true, ..ApplyOptions::default() };
    let replaces = |wanted: &Desired| {
        matches!(action(wanted, config_map(Some("ours")), forced), Action::Update { replace: true, .. })
    };
    let [changed, mut repaired, mut generated] = [(); 3].map(|()| desired("ConfigMap", json!({})));
    repaired.entry.fields = Some(Fingerprint::of("fields"));
    generated.handling.generate_once.push("password".into());
    assert_eq!([&changed, &repaired, &generated].map(replaces), [true, false, false]);
}

#[test]
fn a_job_that_has_ended_runs_again_only_if_it_changed_and_that_is_asked_for() {
    let wanted = desired("Job", json!({"spec": {"completions": 2}}));
    for (has_changed, rerun, recreate, runs) in [
        (false, Rerun::Due, true, false),
        (true, Rerun::OnConsent, false, false),
        (true, Rerun::OnConsent, true, true),
        (true, Rerun::Due, false, true),
    ] {
        let fixed_spec = if has_changed { Some(Fingerprint::of("earlier")) } else { wanted.fixed_spec };
        let entry = Entry { fixed_spec, rerun, end: Some(End::Succeeded), ..wanted.entry.clone() };
        let action = with(ApplyOptions { recreate, ..Default::default() }, |it| decide(&wanted, &entry, None, it));
        assert_eq!(action, if runs { Action::Create(Ownership::Owned) } else { Action::Skip });
    }
}

#[test]
fn consent_to_recreate_covers_no_data_and_no_object_of_others() {
    let consent = ApplyOptions { recreate: true, take_ownership: TakeOwnership::Always, ..ApplyOptions::default() };
    let ask = |kind, owner, more, options| {
        let wanted = desired(kind, json!({}));
        with(options, |context| remedy(&wanted, &wanted.entry, &live(kind, Some(owner), more), context))
    };
    let takes_claims = json!({"spec": {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}}});
    assert_eq!(ask("StatefulSet", "ours", json!({}), consent), Remedy::Recreate);
    assert_eq!(ask("StatefulSet", "ours", json!({}), ApplyOptions::default()), Remedy::Fail);
    assert_eq!(ask("StatefulSet", "theirs", json!({}), consent), Remedy::Fail);
    assert_eq!(ask("StatefulSet", "ours", takes_claims, consent), Remedy::Fail);
    assert_eq!(ask("PersistentVolumeClaim", "ours", json!({}), consent), Remedy::Fail);
}

#[test]
fn drift_is_a_lost_field_or_a_missing_object() {
    let applied = live("Deployment", Some("ours"), written_by("opwright"));
    let entry = Entry { fields: Some(applied.fields), ..desired("Deployment", json!({})).entry };
    let sync = |entry: &Entry, live| with(ApplyOptions::default(), |context| observation_of(entry, live, context));
    let edited = live("Deployment", Some("ours"), written_by("kubectl"));
    assert_eq!(sync(&entry, Some(&applied)), Observation::InSync);
    assert_eq!(sync(&entry, Some(&edited)), Observation::Drifted);
    assert_eq!(sync(&entry, None), Observation::Drifted);
    assert_eq!(sync(&Entry { replicas: Some(2), ..entry.clone() }, Some(&applied)), Observation::Rescaled);
    assert_eq!(sync(&Entry { write: Write::Once, ..entry }, Some(&edited)), Observation::InSync);
}
