use super::*;
use crate::testing::{desired, live};

fn job(when: Run, name: &str, image: &str) -> Desired {
    let mut job = desired("Job", json!({"metadata": {"name": name}, "spec": {"image": image, TIME_TO_LIVE: 5}}));
    job.source = "shop/templates/job.yaml".into();
    job.entry.body = Fingerprint::of(&job.json);
    job.entry.run = Some(Box::new(RunRule::new(when, &job)));
    job
}

fn aim(set: &mut ObjectSet, jobs: &[&Desired]) {
    set.aim_at(jobs.iter().map(|job| job.entry.clone()));
    set.unsettle_runs();
    set.settle_runs();
}

fn created(set: &ObjectSet, job: &Desired) -> Json {
    let mut object = job.json.clone();
    Launch::prepare(&mut object, job.entry.run.as_ref().unwrap(), &set.runs);
    object
}

/// Runs each of the Jobs that has yet to run, and says which those were.
fn run(set: &mut ObjectSet, jobs: &[&Desired]) -> Vec<String> {
    aim(set, jobs);
    let mut names = Vec::new();
    for (position, job) in jobs.iter().enumerate() {
        let run = set.run_to_record(&set.inventory[position], &Summary::of(&created(set, job)));
        names.extend(run.iter().map(|run| run.name.clone()));
        set.record_run(run.map(|run| RunRecord { end: Some(End::Succeeded), ..run }));
    }
    set.settle_runs();
    names
}

#[test]
fn a_job_starts_only_with_its_record_and_expires_only_with_its_end() {
    let (mut set, job) = (ObjectSet::default(), job(Run::Once, "a", "1"));
    aim(&mut set, &[&job]);
    let mut object = created(&set, &job);
    assert_eq!(object["spec"], json!({"image": "1", "suspend": true}));
    let mut run = set.run_to_record(&set.inventory[0], &Summary::of(&object)).unwrap();
    let mut advance = |run: &RunRecord| {
        let patch = Launch::of(&object).unwrap().next_patch(run)?;
        opwright_manifest::PatchType::Merge.apply(&mut object, &patch).unwrap();
        Some(patch["spec"].clone())
    };
    assert_eq!([advance(&run), advance(&run)], [Some(json!({"suspend": false})), None]);
    run.end = Some(End::Succeeded);
    assert_eq!([advance(&run), advance(&run)], [Some(json!({TIME_TO_LIVE: 5})), None]);
}

#[test]
fn each_change_of_form_runs_a_migration_and_nothing_runs_a_restore_again() {
    for (when, expected) in [(Run::OnChange, [1, 0, 1, 0, 0, 1]), (Run::Once, [1, 0, 0, 0, 0, 0])] {
        let (mut set, [one, two]) = (ObjectSet::default(), ["1", "2"].map(|image| job(when, "a", image)));
        let revisions: [&[&Desired]; 6] = [&[&one], &[&one], &[&two], &[], &[&two], &[&one]];
        assert_eq!(revisions.map(|jobs| run(&mut set, jobs).len()), expected, "{when:?}");
    }
}

#[test]
fn a_new_name_does_not_repeat_a_job_that_runs_once_but_a_further_job_runs() {
    let (mut set, [a, b, c]) = (ObjectSet::default(), ["a", "b", "c"].map(|name| job(Run::Once, name, "1")));
    assert_eq!(run(&mut set, &[&a]), ["a"]);
    assert_eq!(run(&mut set, &[&b]), [""; 0]);
    assert!(set.notices().any(|notice| notice.ends_with("has run under the name a")));
    assert_eq!(set.inventory[0].end, Some(End::Succeeded));
    assert_eq!(set.unrecorded_run(&set.inventory[0], None), None);
    assert_eq!(run(&mut set, &[&b, &c]), ["c"]);
}

#[test]
fn migrations_with_ever_new_names_take_no_more_room() {
    let mut set = ObjectSet::default();
    for name in ["a", "b", "c"] {
        assert_eq!(run(&mut set, &[&job(Run::OnChange, name, "1")]), [name]);
    }
    assert_eq!(set.runs.0.len(), 1);
}

#[test]
fn an_outdated_set_does_not_repeat_its_migration_when_it_learns_of_a_later_one() {
    let mut earlier = ObjectSet::default();
    run(&mut earlier, &[&job(Run::OnChange, "a", "1")]);
    let mut later = earlier.clone();
    run(&mut later, &[&job(Run::OnChange, "a", "2")]);
    earlier.runs.merge(later.runs.clone());
    assert_eq!(earlier.run_of(&earlier.inventory[0]).map(|run| run.number), Some(2));
}

#[test]
fn a_job_that_ran_before_it_had_a_rule_has_run() {
    for (when, image, has_run) in [(Run::Once, "2", true), (Run::OnChange, "1", true), (Run::OnChange, "2", false)] {
        let Desired { entry, fixed_spec, .. } = job(when, "a", "1");
        let mut set = ObjectSet::of(vec![Entry { run: None, fixed_spec, end: Some(End::Succeeded), ..entry }]);
        set.aim_at([job(when, "a", image).entry].into_iter());
        set.record_run(set.unrecorded_run(&set.inventory[0], None));
        assert_eq!(set.run_of(&set.inventory[0]).is_some(), has_run, "{when:?} {image}");
    }
}

#[test]
fn a_started_job_that_no_record_knows_is_never_replaced() {
    let mut set = ObjectSet::default();
    aim(&mut set, &[&job(Run::OnChange, "a", "1")]);
    let started = json!({"metadata": {"annotations": {LAUNCH: r#"{"number": 4}"#}}});
    for more in [json!({}), started] {
        assert!(!set.is_outdated(&set.inventory[0], &live("Job", Some("ours"), more)));
    }
}

#[test]
fn the_annotation_follows_a_restored_resource_and_not_a_copy_under_another_name() {
    let mut set = ObjectSet::default();
    run(&mut set, &[&job(Run::Once, "a", "1")]);
    let annotation = set.runs.annotation(&Name::new("a", "shop"));
    let read = |namespace, name| Runs::parse(&annotation, &Name::new(namespace, name)).unwrap();
    assert_eq!(read("a", "shop"), set.runs);
    assert_eq!(read("b", "shop").0[0].namespace, "b");
    assert_eq!(read("a", "copy"), Runs::default());
}

#[test]
fn an_annotation_that_is_damaged_or_too_long_is_refused() {
    let mut set = ObjectSet::default();
    run(&mut set, &[&job(Run::Once, "a", "1")]);
    let name = Name::new("a", "shop");
    let long = Runs(vec![set.runs.0[0].clone(); 2 * MOST_RUNS + 1]).annotation(&name);
    for text in ["", "[]", "{\"format\": 1}", &long] {
        assert!(Runs::parse(text, &name).unwrap_err().starts_with("cannot read the annotation opwright.dev/runs"));
    }
}

#[test]
fn the_stored_form_stays_readable_and_a_later_one_is_refused() {
    let stored = r#"{"format": 1, "namespace": "a", "name": "shop", "jobs": [{"namespace": "a", "name": "a",
        "number": 3, "form": "20e4d4f4595f4e4f", "template": "00000000000000ff", "end": {"failed": "why"}}]}"#;
    let mut set = ObjectSet { runs: Runs::parse(stored, &Name::new("a", "shop")).unwrap(), ..ObjectSet::default() };
    aim(&mut set, &[&job(Run::OnChange, "a", "1")]);
    assert_eq!(set.inventory[0].end, Some(End::Failed("why".into())));
    let later = Runs::parse(r#"{"format": 2}"#, &Name::new("a", "shop")).unwrap_err();
    assert!(later.ends_with("a later Opwright wrote it, in format 2"));
}
