use opwright_template::limits::{MAX_SYNTAX_DEPTH, MAX_TEXT_BYTES, MAX_VALUE_DEPTH};
use opwright_template::{HelmVersion, Limit, Map, Offline, Renderer, Tape, Template, Templates, Value};

use crate::{on_render_stack, render};

/// Runs the templates in `runaways.txt` that name this limit.
fn assert_refused(name: &str, limit: Limit) {
    let runaways: Vec<_> =
        include_str!("runaways.txt").lines().filter_map(|line| line.strip_prefix(name)?.strip_prefix(": ")).collect();
    assert!(!runaways.is_empty());
    for source in runaways {
        let error = on_render_stack(|| render(source, &Value::Nil).map(|output| output.len())).expect_err(source);
        assert_eq!(error.limit(), Some(limit), "{source}: {error}");
        let message = error.to_string();
        assert!(
            message.starts_with("main.yaml:1: ") && message.contains(&format!("over the {name} limit")),
            "{message}"
        );
    }
}

#[test]
fn endless_recursion_meets_the_depth_limit() {
    assert_refused("depth", Limit::Depth);
}

#[test]
fn endless_work_meets_the_step_limit() {
    assert_refused("step", Limit::Steps);
}

#[test]
fn huge_strings_meet_the_text_limit() {
    assert_refused("text", Limit::Text);
}

#[test]
fn hoarding_meets_the_memory_limit() {
    assert_refused("memory", Limit::Memory);
}

#[test]
fn a_map_that_contains_itself_meets_the_value_depth_limit() {
    assert_refused("value depth", Limit::ValueDepth);
}

#[test]
fn deep_syntax_meets_the_syntax_depth_limit() {
    assert_refused("syntax depth", Limit::SyntaxDepth);
}

#[test]
fn keys_and_hashes_in_a_loop_meet_the_key_limit() {
    assert_refused("key", Limit::KeyWork);
}

#[test]
fn memory_that_is_let_go_does_not_count() {
    assert_eq!(render(r#"{{ range 200 }}{{ $_ := repeat 1000000 "x" }}{{ end }}done"#, &Value::Nil).unwrap(), "done");
}

#[test]
fn the_text_limit_covers_all_files_together() {
    let file = Template::compile("half.yaml", format!("{{{{ repeat {} \"x\" }}}}", MAX_TEXT_BYTES / 2 + 1)).unwrap();
    let mut templates = Templates::default();
    templates.add("half.yaml", &file);
    let (mut lookup, mut tape) = (Offline, Tape::default());
    let mut renderer = Renderer::new(&templates, HelmVersion::V3, &mut lookup, &mut tape).unwrap();
    assert!(renderer.render("half.yaml", &Value::Nil).is_ok());
    assert_eq!(renderer.render("half.yaml", &Value::Nil).err().and_then(|error| error.limit()), Some(Limit::Text));
}

#[test]
fn the_deepest_syntax_and_values_fit_on_the_stack_at_the_deepest_include() {
    let nested = |depth: usize| format!("{{{{ {}1{} }}}}", "(".repeat(depth), ")".repeat(depth));
    let source = format!(
        r#"{{{{ $deep := 1 }}}}{{{{ range {MAX_VALUE_DEPTH} }}}}{{{{ $deep = dict "k" $deep }}}}{{{{ end }}}}
        {{{{- define "down" }}}}
          {{{{- if .left }}}}{{{{ include "down" (set . "left" (sub .left 1)) }}}}
          {{{{- else }}}}{{{{ list (toYaml .deep) (toJson .deep) (toToml .deep) (print .deep) | len }}}}{{{{ tpl `{}` . }}}}{{{{ end }}}}
        {{{{- end }}}}
        {{{{- include "down" (dict "left" 2300 "deep" $deep) }}}}"#,
        nested(MAX_SYNTAX_DEPTH)
    );
    assert_eq!(on_render_stack(|| render(&source, &Value::Nil)).unwrap(), "41");
}

#[test]
fn a_long_chain_of_values_is_dropped_on_a_small_stack() {
    let source = r#"{{ $l := 1 }}{{ range 50000 }}{{ $l = list (dict "a" $l "b" $l) }}{{ end }}done"#;
    let thread = std::thread::Builder::new().stack_size(256 << 10).spawn(move || render(source, &Value::Nil));
    assert_eq!(thread.unwrap().join().unwrap().unwrap(), "done");
}

#[test]
fn cycles_are_broken_when_the_render_ends() {
    for source in [r#"{{ $_ := set . "self" (list .) }}"#, r#"{{ $_ := merge . (dict "self" .) }}{{ fail "anyway" }}"#]
    {
        let data = Map::new();
        let _ = render(source, &data.clone().into());
        assert!(data.is_empty(), "{source}");
    }
}

#[test]
fn ten_times_the_templates_take_ten_times_the_steps() {
    let steps = |count: usize| {
        let source = |index| {
            format!(
                r#"{{{{ define "d{index}" }}}}{{{{ tpl "{{{{ . }}}}" 1 }}}}{{{{ end }}}}{{{{ include "d{index}" . }}}}"#
            )
        };
        let files: Vec<_> =
            (0..count).map(|index| (index.to_string(), Template::compile("file", source(index)).unwrap())).collect();
        let mut templates = Templates::default();
        files.iter().for_each(|(name, file)| templates.add(name, file));
        let (mut lookup, mut tape) = (Offline, Tape::default());
        let mut renderer = Renderer::new(&templates, HelmVersion::V3, &mut lookup, &mut tape).unwrap();
        assert!(files.iter().all(|(name, _)| renderer.render(name, &Value::Nil).unwrap() == b"1"));
        renderer.steps_used()
    };
    assert_eq!((steps(1000) as f64 / steps(100) as f64).round(), 10.0);
}
