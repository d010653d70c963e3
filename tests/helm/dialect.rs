//! Our YAML reader beside Helm's, on seeded texts that are nearly valid.

use std::fs;
use std::process::Command;

use opwright_sandbox::{Program, locate};
use tempfile::TempDir;

const TEMPLATE: &str = r#"{{ range .Values.texts }}{{ $read := fromYaml . }}
# {{ if hasKey $read "Error" }}refused{{ else }}{{ toJson $read }}{{ end }}
{{- end }}"#;

const DOCUMENTS: &[&str] = &[
    "a: 1\nb:\n  c: x y\n    z\n  d:\n  - e: f\n    g: h\n  - - i\n    - j\nk: l\n",
    "a: [1, {b: c, \"d\": 'e'}, f: g,\n  h]\ni: {j, k: , ? l : m}\n",
    "a: |\n  x\n\n   y\nb: >-\n  x\n  y\n\n  z\nc: |2+\n   x\n\nd: e\n",
    "a: \"x\\ty \\\n  z\n\n w\"\nb: 'x''y\n  z' # c\n# d\ne: f\n",
    "a: &x {b: 1}\nc: &y\n  d: !!str 2\ne:\n  <<: [*x, *y]\n  f: *x\n? g\n: - h\n",
    "---\na: 0x1F\nb: 1_0.5e1\nc: 0755\nd: -.5\ne: ~\nf: no\n1.50: 0b1\n...\ng: 1\n",
];

const PIECES: &[&str] = &[
    " ", "  ", "\n", "\n ", "\n  ", "\r\n", "\t", "-", "- ", ":", ": ", "?", "? ", ",", "[", "]", "{", "}", "#", " #",
    "'", "\"", "\\", "|", ">", "+", "&x ", "*x", "!", "!!int ", "%", "@", "_", ".", "0", "9", "e", "é", "\u{2028}",
    "---",
];

fn mutated(random: &mut fastrand::Rng) -> String {
    let mut text = random.choice(DOCUMENTS).unwrap().to_string();
    for _ in 0..random.usize(1..4) {
        let start = text.floor_char_boundary(random.usize(..text.len()));
        let end = text.ceil_char_boundary(start + random.usize(..3));
        text.replace_range(start..end, if random.u8(..4) == 0 { "" } else { random.choice(PIECES).unwrap() });
    }
    text
}

#[test]
fn odd_yaml_is_read_or_refused_as_by_helm() {
    let mut random = fastrand::Rng::with_seed(1);
    let texts: Vec<_> = (0..4000).map(|_| mutated(&mut random)).collect();
    let chart = TempDir::new().unwrap();
    fs::create_dir(chart.path().join("templates")).unwrap();
    fs::write(chart.path().join("Chart.yaml"), "name: dialect\nversion: 1.0.0").unwrap();
    fs::write(chart.path().join("templates/read.yaml"), TEMPLATE).unwrap();
    let values = serde_json::json!({"texts": texts}).to_string().replace('\u{2028}', "\\u2028");
    fs::write(chart.path().join("values.yaml"), values).unwrap();

    let [expected, found] = [locate(Program::Helm).unwrap(), env!("CARGO_BIN_EXE_opwright").into()].map(|program| {
        let output = Command::new(program).arg("template").arg(chart.path()).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().lines().skip(2).map(str::to_owned).collect::<Vec<_>>()
    });
    assert_eq!((expected.len(), found.len()), (texts.len(), texts.len()));
    let differences: Vec<_> = (texts.iter().zip(expected).zip(found))
        .filter(|((_, expected), found)| expected != found)
        .map(|((text, expected), found)| format!("{text:?}\n  Helm {expected}\n  ours {found}"))
        .collect();
    assert!(differences.is_empty(), "{} differ:\n{}", differences.len(), differences.join("\n"));
}
