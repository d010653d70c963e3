//! A report as text, JSON, SARIF or JUnit.

use std::fmt::Write;

use opwright_yaml::{Diagnostic, Severity};
use serde_json::json;

use crate::{Finding, Json, Report, Reservation, Rule, Test};

fn level(severity: Severity) -> &'static str {
    if severity == Severity::Error { "error" } else { "warning" }
}

pub fn text(report: &Report) -> String {
    let mut blocks: Vec<_> = report.findings.iter().map(drawn).collect();
    blocks.extend(report.notes.iter().map(|note| format!("note: {note}\n")));
    blocks.extend((!report.reservations.is_empty()).then(|| table(&report.reservations)));
    // Names come from other people's files, and must not steer a terminal.
    blocks.concat().replace(|letter: char| letter.is_control() && letter != '\n', " ")
}

/// One line that counts the findings and says how much was looked at.
pub fn summary(report: &Report) -> String {
    let counted = |count: usize, noun: &str| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
    let skipped = report.tests.iter().filter(|test| test.skipped.is_some()).count();
    let extent = match report.tests.len() {
        0 => format!("{}, {}", counted(report.objects, "object"), counted(report.renders, "render")),
        all => format!("{} passed, {skipped} skipped", counted(all - skipped, "test")),
    };
    format!(
        "{}, {}, {} suppressed ({extent})",
        counted(report.count(Severity::Error), "error"),
        counted(report.count(Severity::Warning), "warning"),
        report.suppressed.len(),
    )
}

fn drawn(finding: &Finding) -> String {
    let Finding { rule, severity, place, message, help, resource, edit } = finding;
    let mut block = format!("{}[{rule}]: {message}\n", level(*severity));
    if place.excerpt.is_empty() {
        let _ = writeln!(block, " --> {}\n  = help: {help}", place.file);
    } else {
        let mut diagnostic = Diagnostic::error(&place.file, &place.excerpt, place.marked.clone().into(), "").help(help);
        diagnostic.line = place.line;
        let _ = writeln!(block, "{}", diagnostic.to_string().split_once('\n').unwrap_or_default().1);
    }
    for (heading, document) in [("triggered by", resource), ("and then the edit", edit)] {
        let Some(document) = document else { continue };
        let _ = writeln!(block, "  {heading}:");
        block.extend(opwright_yaml::from_json(document).lines().flat_map(|line| ["      ", line, "\n"]));
    }
    block + "\n"
}

fn table(reservations: &[Reservation]) -> String {
    let row = |namespace: &str, owner: &str, pods: usize, millicores: u64| {
        [namespace.into(), owner.into(), pods.to_string(), format!("{millicores}m")]
    };
    let mut rows = vec![["NAMESPACE", "OWNER", "PODS", "CPU RESERVED"].map(String::from)];
    rows.extend(reservations.iter().map(|each| row(&each.namespace, &each.owner, each.pods, each.millicores)));
    rows.push(row(
        "total",
        "",
        reservations.iter().map(|each| each.pods).sum(),
        reservations.iter().map(|each| each.millicores).sum(),
    ));
    let [first, second] = [0, 1].map(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or(0));
    rows.iter().fold(String::new(), |mut text, [namespace, owner, pods, cpu]| {
        let _ = writeln!(text, "{namespace:first$}  {owner:second$}  {pods:>4}  {cpu:>12}");
        text
    })
}

pub fn json(report: &Report) -> Json {
    let entry = |finding: &Finding| {
        let (column, end_column) = finding.place.columns();
        json!({
            "rule": finding.rule.name(),
            "severity": level(finding.severity),
            "message": finding.message,
            "file": finding.place.file,
            "line": finding.place.line,
            "column": column,
            "endColumn": end_column,
            "help": finding.help,
            "resource": finding.resource,
            "edit": finding.edit,
        })
    };
    let suppressed = report.suppressed.iter().map(|(finding, reason)| {
        let mut entry = entry(finding);
        entry["reason"] = reason.as_str().into();
        entry
    });
    let test = |test: &Test| json!({"subject": test.subject, "name": test.name, "skipped": test.skipped});
    let reserved = |each: &Reservation| json!({"namespace": each.namespace, "owner": each.owner, "pods": each.pods, "millicores": each.millicores});
    json!({
        "findings": Json::from_iter(report.findings.iter().map(entry)),
        "suppressed": Json::from_iter(suppressed),
        "cpuReserved": Json::from_iter(report.reservations.iter().map(reserved)),
        "objects": report.objects,
        "renders": report.renders,
        "tests": Json::from_iter(report.tests.iter().map(test)),
        "notes": report.notes,
    })
}

pub fn sarif(report: &Report) -> Json {
    let result = |finding: &Finding, reason: Option<&String>| {
        let (column, end_column) = finding.place.columns();
        let region = json!({"startLine": finding.place.line, "startColumn": column, "endColumn": end_column});
        json!({
            "ruleId": finding.rule.name(),
            "ruleIndex": finding.rule as usize,
            "level": level(finding.severity),
            // SARIF keeps single braces for placeholders.
            "message": {"text": format!("{}; {}", finding.message, finding.help).replace('{', "{{").replace('}', "}}")},
            "locations": [{"physicalLocation": {"artifactLocation": {"uri": uri(&finding.place.file)}, "region": region}}],
            "suppressions": Json::from_iter(reason.map(|reason| json!({"kind": "external", "justification": reason}))),
            "properties": {"resource": finding.resource, "edit": finding.edit},
        })
    };
    let open = report.findings.iter().map(|finding| result(finding, None));
    let results = open.chain(report.suppressed.iter().map(|(finding, reason)| result(finding, Some(reason))));
    let rules = Rule::ALL.map(|(_, name, summary)| json!({"id": name, "shortDescription": {"text": summary}}));
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "opwright", "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
            "columnKind": "unicodeCodePoints",
            "results": Json::from_iter(results),
        }],
    })
}

/// Each finding is a case of its own, and a warning fails it only if `is_strict`.
pub fn junit(report: &Report, is_strict: bool) -> String {
    let case = |class: &str, name: &str, body: String| {
        format!("    <testcase classname=\"{}\" name=\"{}\">{body}</testcase>\n", xml(class), xml(name))
    };
    let skipped = |reason: &str| format!("<skipped message=\"{}\"/>", xml(reason));
    let fails = |finding: &Finding| is_strict || finding.severity == Severity::Error;
    let mut cases = Vec::new();
    for finding in &report.findings {
        let (rule, shown) = (finding.rule.name(), xml(&drawn(finding)));
        let body = match fails(finding) {
            true => format!("<failure type=\"{rule}\" message=\"{}\">{shown}</failure>", xml(&finding.message)),
            false => format!("<system-out>{shown}</system-out>"),
        };
        cases.push(case(rule, &finding.message, body));
    }
    cases.extend(report.suppressed.iter().map(|(it, reason)| case(it.rule.name(), &it.message, skipped(reason))));
    let body = |test: &Test| test.skipped.as_deref().map(skipped).unwrap_or_default();
    cases.extend(report.tests.iter().map(|test| case(&test.subject, &test.name, body(test))));
    let counts = format!(
        r#"tests="{}" failures="{}" errors="0" skipped="{}""#,
        cases.len(),
        report.findings.iter().filter(|finding| fails(finding)).count(),
        report.suppressed.len() + report.tests.iter().filter(|test| test.skipped.is_some()).count(),
    );
    let suite = format!("  <testsuite name=\"opwright\" {counts}>\n{}  </testsuite>", cases.concat());
    format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n{suite}\n</testsuites>\n")
}

/// XML has no way to write most control characters.
fn xml(text: &str) -> String {
    let is_unwritable =
        |letter: char| letter.is_control() && letter != '\n' || ['\u{fffe}', '\u{ffff}'].contains(&letter);
    text.replace(is_unwritable, " ")
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}

fn uri(path: &str) -> String {
    let scheme = if path.starts_with('/') { "file://" } else { "" };
    path.bytes().fold(scheme.to_owned(), |mut uri, byte| {
        let is_plain = byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte);
        let _ = if is_plain { write!(uri, "{}", char::from(byte)) } else { write!(uri, "%{byte:02X}") };
        uri
    })
}
