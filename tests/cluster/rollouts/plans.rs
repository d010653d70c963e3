//! `diff --all`

use super::*;
use crate::harness::assert_mentions;
use crate::templates::SETTINGS;

#[test]
fn diff_sums_up_a_new_project_for_every_resource_and_changes_nothing() {
    let (case, apps) = fleet(&[SERVER, PASSWORD, SETTINGS], "", 2);
    let other = case.neighbour();
    install(&case, &other, 1);
    let password = case.object("Secret", "app-00").secret("password");
    let unchanged = case.opwright(&["diff", "--all"]).success();
    assert!(unchanged.starts_with("0 of 3 resources would change"), "{unchanged}");

    ship(&case, "2.0.0");
    let refuses = r#"{{ if eq .Release.Name "app-01" }}{{ fail "too old" }}{{ end }}"#;
    let hook = crate::templates::instant_hook("before", "pre-upgrade", "");
    case.set_templates(&[SERVER, &PASSWORD.replace("p{{ randAlphaNum 24 }}", "fixed-by-mistake"), refuses, &hook]);
    let outcome = case.opwright(&["diff", "--all"]);

    assert_eq!(outcome.code, Some(1));
    let (home, away) = (&case.namespace, &other.namespace);
    let expected = [
        "Workloads would restart for 2:".to_owned(),
        format!("App {away}/app-00: Deployment {away}/app-00\n"),
        format!("App {home}/app-00: Secret {home}/app-00\n"),
        format!("App {home}/app-00: ConfigMap {home}/app-00-settings\n"),
        "Hooks or Jobs would run for 2:".to_owned(),
        format!("The upgrade would be refused for 1:\n  App {home}/app-01: cannot render the chart"),
        "2 of 3 resources would change: 2 with restarts, 2 with changed Secrets, 2 with pruned objects; 1 would".into(),
    ];
    assert_mentions(&outcome.stdout, &expected.each_ref().map(String::as_str));
    assert!(
        ![&outcome.stdout, &outcome.stderr].iter().any(|text| text.contains(&password) || text.contains("by-mistake"))
    );
    assert_mentions(&case.opwright(&["diff", "--all", "-n", away]).stdout, &["1 of 1 resources would change"]);
    assert_eq!((versions(&case), apps[0].history()), (vec!["1.0.0".to_owned(); 2], vec!["1 deployed".to_owned()]));
}
