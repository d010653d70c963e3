use std::fs;

use super::*;

pub fn archive(version: &str, metadata: &str, files: &[(&str, &str)]) -> Result<Archive, String> {
    let folder = tempfile::tempdir().unwrap();
    FOLDERS.iter().for_each(|name| fs::create_dir(folder.path().join(name)).unwrap());
    let release =
        format!(r#"{{"kind": "cincinnati-metadata-v0", "version": "{version}", "metadata": {{{metadata}}}}}"#);
    let images = format!(
        "{{kind: ImageStream, metadata: {{name: '{version}'}}, spec: {{tags: [{{name: web, from: {{name: 'web:1'}}}}]}}}}"
    );
    for (path, content) in [(archive::METADATA, &*release), (archive::IMAGE_REFERENCES, &images)].iter().chain(files) {
        fs::write(folder.path().join(path), content).unwrap();
    }
    Archive::of_folder(folder.path())
}

pub fn load(filter: &Filter, files: &[(&str, &str)]) -> Result<Payload, String> {
    Payload::load(Arc::new(archive("4.1.0", "", files)?), "release@sha256:1", filter)
}

pub fn object(kind: &str, name: &str, annotations: &str) -> String {
    let api_version = if kind == "CustomResourceDefinition" { "apiextensions.k8s.io/v1" } else { "v1" };
    format!(
        "---\n{{apiVersion: {api_version}, kind: {kind}, metadata: {{name: {name}, annotations: {{{annotations}}}}}}}\n"
    )
}

fn names(payload: &Payload) -> Vec<&str> {
    payload.manifests.iter().map(|manifest| manifest.id.name.as_str()).collect()
}

fn refusal(file: &str, content: &str) -> String {
    load(&Filter::default(), &[(file, content)]).err().expect("it is refused")
}

#[test]
fn own_manifests_come_first_and_files_go_in_byte_order() {
    let [a, b, c, d] = ["a", "b", "c", "d"].map(|name| object("ConfigMap", name, ""));
    let files = [
        ("release-manifests/0000_20_x_.yml", &*c),
        ("release-manifests/0000_100_x_.json", &b),
        ("manifests/z.yaml", &a),
        ("release-manifests/notes.txt", &d),
    ];
    assert_eq!(names(&load(&Filter::default(), &files).unwrap()), ["a", "b", "c"]);
}

#[test]
fn files_as_people_save_them_load() {
    let list = "{apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: Secret, metadata: {name: b}}]}";
    let saved =
        format!("\u{feff}---\n# nothing\n{}---\n{list}\n---\n", object("ConfigMap", "a", "")).replace('\n', "\r\n");
    for file in ["manifests/a.yaml", "release-manifests/a.yaml"] {
        assert_eq!(
            names(&load(&Filter::default(), &[(file, &saved), ("manifests/empty.yaml", "")]).unwrap()),
            ["a", "b"]
        );
    }
}

#[test]
fn only_own_manifests_are_templates_and_one_that_fails_is_skipped() {
    let text = object("ConfigMap", "a", r#"a: '{{.ReleaseImage}} {{.ClusterProfile}} {{index .Images "web"}}'"#);
    let files =
        [("manifests/a.yaml", &*text), ("manifests/later.yaml", "{{.Later}}"), ("release-manifests/a.yaml", &text)];
    let payload = load(&Filter::default(), &files).unwrap();
    assert!(payload.manifests[0].body.contains("release@sha256:1 self-managed-high-availability web:1"));
    assert!(payload.manifests[1].body.contains("{{.ReleaseImage}}"));
    assert!(payload.skipped[0].starts_with("manifests/later.yaml is skipped") && payload.skipped[0].contains("Later"));
}

#[test]
fn a_mistake_is_refused_with_its_file_and_line() {
    const FILE: &str = "release-manifests/a.yaml";
    let good = object("ConfigMap", "a", "");
    for (content, expected) in [
        ("a: [\nb: }".to_owned(), "a.yaml:2:"),
        (format!("{good}{good}"), "a.yaml:4: ConfigMap a stands twice"),
        (format!("{good}---\nkind: Secret"), "a.yaml:4: expected a Kubernetes object, but `apiVersion`"),
        ("just text".to_owned(), "a.yaml:1: expected a Kubernetes object"),
        (object("Secret", "a", "include.release.openshift.io/x: true"), "put it in quotes"),
        (object("Secret", "a", "release.openshift.io/delete: 'false'"), "can only be \"true\""),
        (object("Secret", "a", "release.openshift.io/major-version: '4'"), "for CRDs and FeatureGates only"),
        (object("Secret", "a", "include.release.openshift.io/other: 'true'"), "the payload names other"),
    ] {
        let refusal = refusal(FILE, &content);
        assert!(refusal.contains(expected), "{refusal}");
    }
    assert!(refusal("manifests/a.yaml", "{{ if }").contains("manifests/a.yaml:1"));
    assert!(refusal("manifests/a.yaml", "# {{ randAlpha 4 }}").contains("chance or the clock"));
    assert!(
        refusal(archive::METADATA, r#"{"kind": "cincinnati-metadata-v0", "version": "v1.2"}"#).contains("`version`")
    );
    assert!(refusal(archive::IMAGE_REFERENCES, "{kind: ImageStream, metadata: {name: 9.9.9}}").contains("\"4.1.0\""));
}

#[test]
fn annotations_decide_what_is_included() {
    let cases = [
        ("include.release.openshift.io/edge: 'true'", true),
        ("include.release.openshift.io/edge: 'false'", false),
        ("", false),
        ("IN exclude.release.openshift.io/hosted: 'true'", false),
        ("IN exclude.release.openshift.io/other: 'true'", true),
        ("IN release.openshift.io/feature-set: 'Default,Preview'", true),
        ("IN release.openshift.io/feature-set: Default", false),
        ("IN release.openshift.io/feature-gate: 'Fast, -Old'", true),
        ("IN release.openshift.io/feature-gate: 'Fast,Old'", false),
        ("IN release.openshift.io/feature-gate: '-Fast'", false),
        ("IN release.openshift.io/feature-gate: Fast, release.openshift.io/feature-set: Preview", false),
        ("IN release.openshift.io/major-version: '4,-5'", true),
        ("IN release.openshift.io/major-version: '-4'", false),
        ("IN release.openshift.io/major-version: '5'", false),
    ];
    let (exclude, feature_gates) = (Some("hosted".into()), ["Fast".to_owned()].into());
    let filter = Filter { profile: "edge".into(), exclude, feature_set: "Preview".into(), feature_gates };
    let included = format!("{},", cases[0].0);
    for (annotations, is_included) in cases {
        let text = object("Secret", "always", cases[0].0)
            + &object("CustomResourceDefinition", "a", &annotations.replace("IN", &included));
        let payload = load(&filter, &[("release-manifests/a.yaml", &text)]).unwrap();
        assert_eq!(names(&payload).contains(&"a"), is_included, "{annotations}");
    }
}

#[test]
fn a_manifest_needs_all_its_capabilities_to_be_on_and_declared() {
    let needing = |name, capabilities| object("Secret", name, &format!("capability.openshift.io/name: {capabilities}"));
    let text = [needing("a", "A"), needing("ab", "A+B"), needing("c", "C")].concat();
    let declared = r#""opwright.dev/capabilities": "A,B", "opwright.dev/capability-set.small": "A""#;
    let archive = archive("1.0.0", declared, &[("release-manifests/a.yaml", &text)]).unwrap();
    let payload = Payload::load(Arc::new(archive), "", &Filter::default()).unwrap();
    let with = |on: Capabilities| payload.enabled(&on).map(|(_, each)| each.id.name.clone()).collect::<Vec<_>>();
    assert_eq!(with(payload.baseline("small").unwrap()), ["a"]);
    assert_eq!(with(["A", "B", "C"].map(String::from).into()), ["a", "ab"]);
    assert_eq!(payload.baseline("large"), None);
}

#[test]
fn no_damage_to_a_file_or_to_the_archive_panics() {
    let mut random = fastrand::Rng::with_seed(11);
    let text = object("CustomResourceDefinition", "a", "release.openshift.io/major-version: '4', b: '{{.Images.web}}'");
    let mut refused = 0;
    for round in 0..300 {
        let mut bytes = text.clone().into_bytes();
        (0..3).for_each(|_| bytes[random.usize(..text.len())] = random.choice(*b"{}[]:,'-\n #&*a1").unwrap());
        let mut packed = archive("4.1.0", "", &[("manifests/a.yaml", str::from_utf8(&bytes).unwrap())]).unwrap().packed;
        if round % 3 == 0 {
            let at = random.usize(..packed.len());
            packed[at] = random.u8(..);
        }
        refused += usize::from(Payload::load(Arc::new(Archive::new(packed)), "", &Filter::default()).is_err());
    }
    assert!((100..300).contains(&refused), "{refused}");
}
