use serde_json::json;

use crate::*;

#[test]
fn what_a_template_does_to_its_values_is_gone_in_the_next_render() {
    let template = r#"seen: {{ .Values.a.b }}{{ $_ := set .Values.a "b" 2 }}"#;
    let chart = load(&[("values.yaml", "a: {b: 1}"), ("templates/a.yaml", template)]).unwrap();
    for _ in 0..2 {
        assert!(render(&chart, json!({})).unwrap().manifest.ends_with("seen: 1\n"));
    }
}

#[test]
fn threads_share_one_chart() {
    let chart = load(&[("templates/a.yaml", "a: {{ .Values.a }}")]).unwrap();
    std::thread::scope(|scope| {
        for number in 0..4 {
            let (chart, expected) = (&chart, format!("a: {number}\n"));
            scope.spawn(move || assert!(render(chart, json!({"a": number})).unwrap().manifest.ends_with(&expected)));
        }
    });
}

#[test]
fn a_tape_repeats_random_values_and_survives_a_failure() {
    let chart =
        load(&[("templates/a.yaml", "a: {{ randAlpha 20 }}"), ("templates/b.yaml", "b: {{ .Values.b }}")]).unwrap();
    let mut tape = Tape::default();
    let first = render_with(&chart, &json!({}), &mut tape).unwrap();
    assert!(render_with(&chart, &json!({"b": "["}), &mut tape).is_err());
    assert_eq!(render_with(&chart, &json!({}), &mut tape).unwrap(), first);
    assert_ne!(render(&chart, json!({})).unwrap(), first);
}

#[test]
fn hooks_notes_and_crds_stay_out_of_the_manifest() {
    let hook = "kind: Job\nmetadata:\n  name: j\n  annotations:\n    helm.sh/hook: Pre-Install, test-success\n    \
                helm.sh/hook-weight: -5\n    helm.sh/hook-delete-policy: hook-failed";
    let files = [
        ("templates/a.yaml", "kind: A"),
        ("templates/j.yaml", hook),
        ("templates/NOTES.txt", "hi"),
        ("crds/c.yml", "{{"),
    ];
    let rendered = render(&load(&files).unwrap(), json!({})).unwrap();
    assert_eq!(rendered.manifest, "---\n# Source: demo/templates/a.yaml\nkind: A\n");
    assert_eq!((rendered.notes.as_str(), rendered.crds[0].path.as_str()), ("hi", "demo/crds/c.yml"));
    let hook = &rendered.hooks[0];
    assert_eq!((hook.name.as_str(), hook.kind.as_str(), hook.weight), ("j", "Job", -5));
    assert_eq!(hook.events, ["pre-install", "test"]);
    assert_eq!(hook.delete_policies, ["hook-failed"]);
}

#[test]
fn the_number_of_documents_is_limited() {
    let chart = load(&[("templates/a.yaml", r#"{{ repeat 200000 "a:\n---\n" }}"#)]).unwrap();
    assert_refused(render(&chart, json!({})), "document limit");
}

#[test]
fn a_lone_template_has_sprigs_functions() {
    assert_eq!(opwright_chart::expand_template(r#"{{ "" | default "a" | upper }}"#).unwrap(), "A");
}

#[test]
fn a_key_that_is_drawn_anew_leaves_the_draws_after_it_as_they_were() {
    let notes = r#"{{ range 6 }}{{ (genCA "a" 1).Cert | sha1sum }} {{ end }}{{ randAlpha 20 }}"#;
    let (chart, mut tape) = (load(&[("templates/NOTES.txt", notes)]).unwrap(), Tape::default());
    let before = render_with(&chart, &json!({}), &mut tape).unwrap().notes;
    (0..5).for_each(|position| tape.choose(position, opwright_chart::Choice::Fresh));

    let after = render_with(&chart, &json!({}), &mut tape).unwrap().notes;

    let is_kept = Vec::from_iter(before.split(' ').zip(after.split(' ')).map(|(before, after)| before == after));
    assert_eq!(is_kept, [false, false, false, false, false, true, true]);
}
