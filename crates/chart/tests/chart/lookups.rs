use opwright_chart::{FieldLog, Fields, Lookup, Tape};
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use serde_json::{Value as Json, json};

use crate::{load, render_among};

struct Logged(Json, FieldLog);

impl Lookup for Logged {
    fn lookup(&mut self, _: &str, _: &str, _: &str, _: &str) -> Result<Option<Json>, String> {
        Ok(Some(self.0.clone()))
    }

    fn field_log(&mut self) -> Option<FieldLog> {
        Some(self.1.clone())
    }
}

/// A function that gives what the expression prints of a looked-up object, and what it has read of that.
fn reader(expression: &str) -> impl Fn(&Json) -> (Option<String>, Fields) {
    let notes = format!(r#"{{{{ $it := lookup "v1" "Thing" "" "it" }}}}{expression}"#);
    let chart = load(&[("templates/NOTES.txt", &notes)]).unwrap();
    move |object| {
        let mut lookup = Logged(object.clone(), FieldLog::default());
        let rendered = render_among(&chart, &json!({}), &mut lookup, &mut Tape::default());
        (rendered.ok().map(|rendered| rendered.notes), lookup.1.fields())
    }
}

#[test]
fn what_a_template_has_not_read_is_not_in_its_view() {
    let object = |other: &str| json!({"a": {"b": 1, "c": other}, "list": [{"b": 2, "c": other}], "c": other});
    for expression in [
        "{{ $it.a.b }}",
        r#"{{ if $it }}{{ dig "a" "b" 0 $it }}{{ end }}"#,
        r#"{{ range $it.list }}{{ index . "b" }}{{ end }}"#,
        r#"{{ with $it.a }}{{ hasKey . "d" }}{{ end }}"#,
        r#"{{ ($it.a | default dict).b }} {{ len $it.list }}"#,
    ] {
        let (output, fields) = reader(expression)(&object("old"));
        assert!(output.is_some(), "{expression}");
        assert_eq!(fields.view(&object("old")), fields.view(&object("new")), "{expression}");
    }
}

fn objects() -> impl Strategy<Value = Json> {
    let map = |values: BoxedStrategy<Json>| prop::collection::btree_map("[ab]", values, 0..3).prop_map(Json::from_iter);
    let leaf = prop::sample::select(vec![json!(null), json!(1), json!("x")]);
    let nested = leaf.prop_recursive(
        2,
        6,
        2,
        move |inner| prop_oneof![3 => map(inner.clone()), 1 => prop::collection::vec(inner, 0..3).prop_map(Json::from)],
    );
    map(nested.boxed())
}

#[test]
fn objects_with_the_same_view_give_the_same_output() {
    let mut runner = TestRunner::new_with_rng(Config::default(), TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let objects: Vec<Json> = (0..60).map(|_| objects().new_tree(&mut runner).unwrap().current()).collect();
    for expression in [
        "$it.a",
        "$it.a.b",
        "empty $it.a",
        "len $it.a",
        "kindOf $it.a",
        "keys $it | sortAlpha",
        "values $it.a",
        r#"hasKey $it "a""#,
        r#"dig "a" "b" 0 $it"#,
        r#"get $it "b""#,
        r#"pluck "a" $it $it.b"#,
        r#"pick $it "a""#,
        r#"omit $it "a""#,
        r#"empty (unset $it "a")"#,
        r#"(set $it "a" 2).b"#,
        r#"merge (dict "a" dict) $it"#,
        r#"(merge $it (dict "a" 3)).a"#,
        r#"(mergeOverwrite $it (dict "a" (dict "b" 3))).a.a"#,
        "(deepCopy $it).a",
        "deepEqual $it.a $it.b",
        "toYaml $it.a",
        "toJson $it.a",
        "toToml $it",
        "first $it.a",
        "uniq $it.a | len",
        r#"tpl "{{ .b }}" $it"#,
        "range $key, $_ := $it.a }}{{ $key }}{{ end",
        "range $it.a }}{{ .b }}{{ end",
    ] {
        let action = format!("{{{{ {expression} }}}}");
        let read = reader(&action);
        let outcomes = Vec::from_iter(objects.iter().map(&read));
        assert!(outcomes.iter().any(|(output, _)| *output != outcomes[0].0), "{expression} tells no two apart");
        for (object, (output, fields)) in objects.iter().zip(&outcomes) {
            for (other, (others_output, _)) in objects.iter().zip(&outcomes) {
                let is_alike = fields.view(object) == fields.view(other);
                assert!(!is_alike || output == others_output, "{expression} on {object} and {other}");
            }
        }
    }
}
