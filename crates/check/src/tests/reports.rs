use super::*;
use crate::output;

fn with_one_finding() -> Folder {
    let folder = Folder::helm_project();
    folder.edit(MANAGER_FILE, "/readyz", "/ping");
    folder
}

#[test]
fn a_file_that_cannot_be_read_is_a_finding() {
    Folder::helm_project().write("config/samples/bad.yaml", "a: 1\nb: [").finds(
        Rule::Unreadable,
        "bad.yaml:2",
        "not valid YAML",
    );
    Folder::with(&[("README.md", "")]).finds(Rule::Unreadable, ":1", "nothing here");
}

#[test]
fn files_as_editors_save_them_are_read() {
    Folder::helm_project().write(CRD_FILE, &format!("\u{feff}---\n---\n{CRD}").replace('\n', "\r\n")).is_silent();
}

#[test]
fn a_comment_suppresses_only_with_a_reason() {
    let folder = with_one_finding();
    folder.edit(MANAGER_FILE, "readinessProbe:", "readinessProbe: # opwright-ignore: probe-mismatch").finds(
        Rule::ProbeMismatch,
        ":13",
        "/ping",
    );
    let report = folder.edit(MANAGER_FILE, "probe-mismatch", "probe-mismatch -- our fork serves it").report();
    assert_eq!((report.findings.len(), report.suppressed[0].1.as_str()), (0, "our fork serves it"));
}

#[test]
fn a_list_suppresses_what_it_matches() {
    let (folder, list) = (with_one_finding(), ".opwright-ignore.yaml");
    folder.write(list, "- {rule: probe-mismatch, file: 'manager/*.yaml', message: /ping, reason: forked}").is_silent();
    folder.edit(list, "manager/", "other/").finds(Rule::ProbeMismatch, ":13", "/ping");
    Folder::helm_project().write(list, "- rule: probe-mismatch").finds(
        Rule::Unreadable,
        "ignore.yaml:1",
        "`reason` is missing",
    );
}

#[test]
fn every_format_points_at_the_same_place() {
    let report = with_one_finding().report();
    let (json, sarif) = (output::json(&report), output::sarif(&report));
    let (finding, run) = (&json["findings"][0], &sarif["runs"][0]);
    assert!(output::text(&report).contains("manager.yaml:13:21"));
    assert_eq!([&finding["line"], &finding["column"]], [13, 21]);
    let result = &run["results"][0];
    let region = &result["locations"][0]["physicalLocation"]["region"];
    assert_eq!([&region["startLine"], &region["startColumn"]], [13, 21]);
    assert_eq!(run["tool"]["driver"]["rules"][result["ruleIndex"].as_u64().unwrap() as usize]["id"], finding["rule"]);
}
