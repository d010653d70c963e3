//! Compiles any bytes as a template, and renders those that compile.

#![no_main]

use opwright_template::{Error, HelmVersion, Offline, Renderer, Tape, Template, Templates, Value};
use serde_json::json;

/// These functions are slow by design, and would take all of the fuzzer's time.
const SLOW: [&str; 6] = ["genCA", "genS", "genP", "bcrypt", "htpasswd", "derivePassword"];

libfuzzer_sys::fuzz_target!(|source: &[u8]| {
    if let Err(error) = run(source) {
        assert!(!error.to_string().contains('\n'), "an error is one line");
        assert!(error.report().contains('^'), "a report points into the template");
    }
});

fn run(source: &[u8]) -> Result<(), Error> {
    let template = Template::compile("fuzz", source)?;
    if SLOW.iter().any(|name| String::from_utf8_lossy(source).contains(name)) {
        return Ok(());
    }
    let mut templates = Templates::default();
    templates.add("fuzz", &template);
    let values = json!({"i": 5.0, "s": "text", "null": null, "list": [1, "a", null], "map": {"a": {"b": true}}});
    let data = Value::from_json(&json!({"Values": values}));
    let (mut lookup, mut tape) = (Offline, Tape::default());
    Renderer::new(&templates, HelmVersion::V4, &mut lookup, &mut tape)?.render_with_lines("fuzz", &data).map(drop)
}
