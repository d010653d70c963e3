//! A Runner whose restriction cannot be honoured gets no first pod.

use serde_json::json;

use super::{TOKEN, create, operator, start, wait_pending, wait_running};

#[test]
fn a_first_pod_waits_while_it_would_take_jobs_that_it_was_asked_not_to() {
    let (case, _operator) = start();
    for (name, token) in [("misfiled", TOKEN), ("legacy", "registration-token")] {
        case.object("Secret", name).create(json!({"stringData": {"runner-registration-token": token}}));
    }
    case.object("ConfigMap", "open").create(json!({"data": {"REGISTER_ACCESS_LEVEL": "not_protected"}}));
    let runners = [
        ("protected", json!({"protected": true}), "spec.protected has no effect with an authentication token"),
        ("locked", json!({"locked": true}), "spec.locked has no effect with an authentication token"),
        ("misfiled", json!({"protected": true, "token": "misfiled"}), "with an authentication token"),
        ("overruled", json!({"protected": true, "token": "legacy", "env": "open"}), "beside REGISTER_ACCESS_LEVEL"),
    ];
    let [protected, locked, ..] = runners.map(|(name, spec, cause)| {
        let runner = create(&case, name, spec);
        wait_pending(&runner, cause);
        runner
    });
    assert!(case.list("Deployment", "").is_empty());

    locked.set(json!({"locked": false}));
    protected.set(json!({"token": "legacy"}));

    wait_running(&locked);
    wait_running(&protected);
    assert!(case.object("Deployment", "protected-runner").read().to_string().contains("ref_protected"));
}

#[test]
fn a_runner_that_runs_goes_on_with_a_notice_even_without_its_record() {
    let (case, first) = start();
    let runner = create(&case, "ci", json!({}));
    wait_running(&runner);
    drop(first);
    runner.record(1).delete();
    runner.set(json!({"protected": true}));

    let _operator = operator(&case).start();

    wait_running(&runner);
    runner.wait_condition("Notice", true, &["spec.protected has no effect"]);
}
