//! Bad input, limits and cost. `differential` compares good input with the real Kustomize.

use std::cell::Cell;
use std::rc::Rc;

use opwright_kustomize::{Files, Options, Output, Overlay, Remote, Repository, build, limits};
use serde_json::json;

const WIDGET: &str = "apiVersion: example.com/v1\nkind: Widget\nmetadata:\n  name: a\n";

fn tree(files: &[(&str, &str)]) -> Overlay<'static> {
    let mut tree = Overlay::default();
    files.iter().for_each(|(path, text)| tree.insert(path, *text));
    tree
}

fn built(files: &dyn Files, options: &Options<'_>) -> Result<Output, String> {
    build(files, "app", options).map_err(|error| error.to_string())
}

/// Why a kustomization fails that has a Widget in `a.yaml` beside it.
fn failure(kustomization: &str, more: &[(&str, &str)]) -> String {
    let files = [&[("app/kustomization.yaml", kustomization), ("app/a.yaml", WIDGET)], more].concat();
    built(&tree(&files), &Options::default()).unwrap_err()
}

#[test]
fn a_mistake_names_its_file_line_and_field() {
    for (kustomization, expected) in [
        ("resources:\n- a.yaml\n- b.yaml", ":3: resources[1]: b.yaml does not exist"),
        ("resources: []\nnamesapce: x", ":2: namesapce: unknown field; did you mean namespace?"),
        ("images:\n- name: a\n  newTag: 1.2", ":3: images[0].newTag: expected a string; put the value in quotes"),
        ("resources: [../../up]", ":1: resources[0]: ../../up leaves the source"),
        ("resources: [.]", ":1: resources[0]: this makes a cycle: . is app, which is being built"),
        ("kind: Kustomization", ":1: the kustomization is empty"),
        ("\nreplicas: [{name: b}]", ":2: replicas[0]: no workload is named b"),
        (
            "resources: [github.com/a/b]",
            ":1: resources[0]: https://github.com/a/b is remote, and remote bases are switched off",
        ),
        (
            "helmCharts: [{name: a}]",
            ":1: helmCharts[0]: this generator runs Helm, and plugins that run programs are not supported",
        ),
    ] {
        assert_eq!(failure(kustomization, &[]), format!("app/kustomization.yaml{expected}"));
    }
}

#[test]
fn a_mistake_in_another_file_points_there() {
    let second = format!("{WIDGET}---\nkind: Widget\n");
    assert_eq!(
        failure("resources: [b.yaml]", &[("app/b.yaml", &second)]),
        "app/b.yaml:6: the Widget has no metadata.name"
    );
    assert_eq!(
        failure("resources: [b.yaml]", &[("app/b.yaml", "a: 1\nb: 'x")]),
        "app/b.yaml:2: this quote is never closed"
    );
    assert_eq!(
        failure("resources: [a.yaml, b.yaml]", &[("app/b.yaml", WIDGET)]),
        "app/b.yaml:1: Widget a is already there, from app/a.yaml:1"
    );
    assert_eq!(
        failure("resources: [../base]", &[("base/kustomization.yaml", "\nresources: [../app]")]),
        "base/kustomization.yaml:2: resources[0]: this makes a cycle: ../app is app, which is being built"
    );
    assert_eq!(
        failure("generators: [a.yaml]", &[]),
        "app/a.yaml:1: Widget of example.com/v1 runs a program, and plugins that run programs are not supported"
    );
}

#[test]
fn a_file_outside_the_folder_needs_leave_and_one_outside_the_source_never_gets_it() {
    let with = |path: &str| tree(&[("app/kustomization.yaml", &format!("resources: [{path}]")), ("a.yaml", WIDGET)]);
    let unrestricted = Options { allows_outside_files: true, ..Options::default() };
    assert!(built(&with("../a.yaml"), &Options::default()).unwrap_err().ends_with("which the load restrictor forbids"));
    assert_eq!(built(&with("../a.yaml"), &unrestricted).unwrap().to_yaml().unwrap(), WIDGET);
    assert!(built(&with("../../a.yaml"), &unrestricted).unwrap_err().ends_with("leaves the source"));
}

#[test]
fn no_error_quotes_a_value() {
    let secret = "kind: Secret\nmetadata: {name: s}\ndata: {a: hunter2, n: 1}\n";
    for kustomization in [
        "secretGenerator: [{name: a, literals: [hunter2]}]",
        "secretGenerator: [{name: a, literals: [k=hunter2, k=hunter2]}]",
        "patchesStrategicMerge: ['data: {a: hunter2']",
        "resources: ['data: {a: hunter2}']",
        "resources: ['https://me:hunter2@example.com/a/b?token=hunter2']",
        "resources: [s.yaml]\npatches: [{target: {}, patch: '- {op: test, path: /data/a, value: hunter2x}'}]",
        "resources: [s.yaml]\npatches: [{patch: '{kind: Secret, metadata: {name: s}, data: [hunter2]}'}]",
        "resources: [s.yaml]\nreplacements: [{source: {fieldPath: data.a}, targets: [{select: {}, fieldPaths: [data.n]}]}]",
        "resources: [s.yaml]\nreplacements: [{source: {fieldPath: data.a, options: {delimiter: x, index: 3}}, targets: [{}]}]",
    ] {
        let error = failure(kustomization, &[("app/s.yaml", secret)]);
        assert!(!error.contains("hunter2"), "{error}");
    }
}

#[test]
fn files_with_a_byte_order_mark_and_crlf_build_like_clean_ones() {
    let files = [
        (
            "app/kustomization.yaml",
            "resources:\n- a.yaml\npatches:\n- path: p.json\n  target: {}\nconfigMapGenerator:\n- name: a\n  envs: [a.env]\n",
        ),
        (
            "app/a.yaml",
            "kind: Widget\nmetadata:\n  name: a\ntext: |\n  a\n  b\n---\nkind: Gadget\nmetadata:\n  name: a\n",
        ),
        ("app/p.json", "[{\"op\": \"add\",\n\"path\": \"/b\", \"value\": 1}]\n"),
        ("app/a.env", "A=1\nB=2\n"),
    ];
    let mut saved = Overlay::default();
    files.iter().for_each(|(path, text)| saved.insert(path, format!("\u{FEFF}{}", text.replace('\n', "\r\n"))));
    let yaml = |files: &Overlay<'_>| built(files, &Options::default()).unwrap().to_yaml().unwrap();
    assert_eq!(yaml(&saved), yaml(&tree(&files)));
}

#[test]
fn an_overlay_hides_the_kustomization_of_its_source() {
    let source = tree(&[("app/kustomization.yaml", "resources: [missing.yaml]"), ("app/a.yaml", WIDGET)]);
    let mut edited = Overlay::over(&source);
    edited.insert("app/kustomization.yaml", json!({"resources": ["a.yaml"], "namespace": "team"}).to_string());
    let output = built(&edited, &Options::default()).unwrap();
    assert_eq!(output.objects[0].object["metadata"], json!({"name": "a", "namespace": "team"}));
    assert_eq!(output.objects[0].location.to_string(), "app/a.yaml:1");
}

/// One repository, whatever the address.
struct Mock(Rc<Overlay<'static>>, Cell<usize>);

impl Remote for Mock {
    fn download(&self, _: &str, _: usize) -> Result<Vec<u8>, String> {
        Ok(b"<html>a web page</html>".into())
    }

    fn check_out(&self, _: &Repository) -> Result<Rc<dyn Files>, String> {
        self.1.update(|count| count + 1);
        Ok(self.0.clone())
    }
}

#[test]
fn a_remote_base_is_confined_to_its_folder_and_cannot_name_itself() {
    let repository = tree(&[
        ("good/kustomization.yaml", "resources: [a.yaml]"),
        ("good/a.yaml", WIDGET),
        ("nosy/kustomization.yaml", "resources: [../good/a.yaml]"),
        ("loop/kustomization.yaml", "resources: ['https://example.com/a/b//loop']"),
    ]);
    let remote = Mock(repository.into(), Cell::new(0));
    let with = |folder: &str| {
        let kustomization = format!("resources: ['https://example.com/a/b//{folder}']");
        let options = Options { remote: Some(&remote), allows_outside_files: true, ..Options::default() };
        built(&tree(&[("app/kustomization.yaml", &kustomization)]), &options)
    };
    assert_eq!(with("good").unwrap().objects[0].location.to_string(), "https://example.com/a/b//good/a.yaml:1");
    assert!(with("nosy").unwrap_err().ends_with("which the load restrictor forbids"));
    assert!(with("loop").unwrap_err().contains("this makes a cycle"));
    assert_eq!(remote.1.get(), 4);
}

#[test]
fn a_build_that_multiplies_itself_is_refused() {
    let large = format!("{WIDGET}text: {}\n", "x".repeat(1 << 20));
    let copies: Vec<_> =
        (0..600).map(|step| json!({"op": "copy", "from": "/text", "path": format!("/{step}")})).collect();
    let patches = [json!({"target": {}, "patch": json!(copies).to_string()})];
    let error = failure(&json!({"resources": ["b.yaml"], "patches": patches}).to_string(), &[("app/b.yaml", &large)]);
    assert!(error.ends_with("the build exceeds the size limit of 512 MiB"), "{error}");

    let oversized = "#".repeat(limits::MAX_FILE_BYTES + 1);
    assert!(
        failure("resources: [b.yaml]", &[("app/b.yaml", &oversized)]).ends_with("exceeds the size limit of 32 MiB")
    );

    let deeper = json!([{"op": "copy", "from": "/metadata", "path": "/metadata/x"}]).to_string();
    let patches = vec![json!({"target": {}, "patch": deeper}); 300];
    let error = failure(&json!({"resources": ["a.yaml"], "patches": patches}).to_string(), &[]);
    assert!(error.ends_with("the result nests deeper than the limit of 256 levels"), "{error}");
}

#[test]
fn settings_that_multiply_themselves_are_refused_before_they_take_the_memory() {
    let large = "x".repeat(4 << 20);
    let generators: Vec<_> = (0..200).map(|name| json!({"name": name.to_string()})).collect();
    let shared = json!({"generatorOptions": {"annotations": {"a": large}}, "configMapGenerator": generators});
    let labels = json!({"configurations": ["b.yaml"], "labels": vec![json!({}); 200]});
    let properties: serde_json::Value = (0..200).map(|name| (name.to_string(), json!({"$ref": "None"}))).collect();
    let kind = json!({"apiVersion": {}, "kind": {}, "metadata": {}, &large: {"$ref": "Inner"}});
    let definitions =
        json!({"Kind": {"Schema": {"properties": kind}}, "Inner": {"Schema": {"properties": properties}}});
    for (kustomization, file) in [
        (shared, json!({})),
        (labels, json!({"labels": [{"kind": large}]})),
        (json!({"crds": ["b.yaml"]}), definitions),
    ] {
        let error = failure(&kustomization.to_string(), &[("app/b.yaml", &file.to_string())]);
        assert!(error.ends_with("the build exceeds the size limit of 512 MiB"), "{error}");
    }
}

/// A Widget whose `text` is given, after a replacement has put `new` at a path.
fn replaced(text: &str, path: &str) -> Result<String, String> {
    let replacements = json!([{"sourceValue": "new", "targets": [{"select": {}, "fieldPaths": [path]}]}]);
    let kustomization = json!({"resources": ["a.yaml"], "replacements": replacements}).to_string();
    let widget = format!("{WIDGET}text: {}", json!(text));
    let output =
        built(&tree(&[("app/kustomization.yaml", &kustomization), ("app/a.yaml", &widget)]), &Options::default())?;
    Ok(output.objects[0].object["text"].as_str().unwrap().to_owned())
}

#[test]
fn a_replacement_in_a_string_never_parts_an_alias_from_its_anchor() {
    let text = "a: &a\n  b: old\nc: *a\nd:\n  <<: *a\ne: old\n";
    assert_eq!(replaced(text, "text.e").unwrap(), "a:\n  b: old\nc:\n  b: old\nd:\n  b: old\ne: new");
    for text in [text, "a: &a {b: old}\nd: {<<: [*a]}", "a: {b: &b old}\nc: *b"] {
        assert!(replaced(text, "text.a.b").unwrap_err().ends_with("has an alias, which is not supported"), "{text}");
    }
}

#[test]
fn a_replacement_in_a_string_is_refused_if_it_would_take_too_much() {
    let keys: String = (0..200).map(|level| format!("{}a:\n", " ".repeat(level))).collect();
    let deep = format!("{keys}{}{} b: 1\nc: old", "#\n".repeat(2 << 20), " ".repeat(200));
    assert!(replaced(&deep, "text.c").unwrap_err().ends_with("exceeds the size limit of 512 MiB"));

    let error =
        replaced(&format!("- {}", "a".repeat(1 << 20)), &format!("text.[={}b]", "a".repeat(10_000))).unwrap_err();
    assert!(error.ends_with("go through more than the limit of 8 GiB"), "{error}");
}

#[test]
fn bases_that_nest_or_fan_out_without_end_are_refused() {
    let mut chain = tree(&[("app/kustomization.yaml", "resources: [../0]")]);
    for level in 0..100 {
        chain.insert(&format!("{level}/kustomization.yaml"), format!("resources: [../{}]", level + 1));
    }
    assert!(built(&chain, &Options::default()).unwrap_err().ends_with("bases nest deeper than the limit of 64 levels"));

    let many = |path: &str| json!({"resources": vec![path; 400]}).to_string();
    let error = failure(&many("../base"), &[("base/kustomization.yaml", &many("e")), ("base/e", "")]);
    assert!(error.ends_with("the build reads more than the limit of 100000 files"), "{error}");
}

/// Workloads that each have a generated ConfigMap, a patch, an image, a count and a replacement of their own.
fn fleet(count: usize) -> Overlay<'static> {
    let each = |make: &dyn Fn(String) -> serde_json::Value| {
        (0..count).map(|number| make(format!("w{number}"))).collect::<Vec<_>>()
    };
    let workload = |name: String| {
        let container = json!({"name": "main", "image": format!("example.com/{name}"), "envFrom": [{"configMapRef": {"name": name}}]});
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": {"template": {"spec": {"containers": [container]}}}})
    };
    let kustomization = json!({
        "resources": ["all.yaml"], "namespace": "team", "namePrefix": "p-", "commonLabels": {"a": "b"},
        "configMapGenerator": each(&|name| json!({"name": name, "literals": ["a=b"]})),
        "patches": each(&|name| json!({"target": {"kind": "Deployment", "name": name}, "patch": workload(name).to_string()})),
        "images": each(&|name| json!({"name": format!("example.com/{name}"), "newTag": "2"})),
        "replicas": each(&|name| json!({"name": name, "count": 2})),
        "replacements": each(&|name| json!({
            "source": {"kind": "ConfigMap", "name": name, "fieldPath": "data.a"},
            "targets": [{"select": {"name": name}, "fieldPaths": ["metadata.labels.a"]}],
        })),
    });
    let all: Vec<_> = each(&workload).iter().map(ToString::to_string).collect();
    tree(&[
        ("app/kustomization.yaml", &opwright_yaml::from_json(&kustomization)),
        ("app/all.yaml", &all.join("\n---\n")),
    ])
}

#[test]
fn ten_times_the_objects_cost_about_ten_times_as_much() {
    // The thread's own time on a processor, which other tests do not add to.
    let now = || {
        nix::time::clock_gettime(nix::time::ClockId::CLOCK_THREAD_CPUTIME_ID).map(std::time::Duration::from).unwrap()
    };
    let cost = |count: usize| {
        let (files, start) = (fleet(count), now());
        assert_eq!(built(&files, &Options { sorts: true, ..Options::default() }).unwrap().objects.len(), 2 * count);
        (now() - start).as_secs_f64()
    };
    let (small, large) = (cost(300).min(cost(300)), cost(3000));
    assert!(large < 20.0 * small, "{small} s, then {large} s");
}
