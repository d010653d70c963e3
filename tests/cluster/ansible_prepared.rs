//! Runs and modules that are forked from the prepared process behave as those that are started afresh.

use std::fs;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value as Json, json};

use crate::ansible::showing;
use crate::ansible_runs::{LINGER, lingering, wait_ended};
use crate::harness::{Case, assert_mentions, be_very_patient, eventually, text, wait_until};

/// A case whose role has the module `probe`.
fn probing(tasks: &str, fields: &str) -> Case {
    let case = Case::with_role(tasks, fields);
    case.write("roles/app/library/probe.py", include_str!("ansible_prepared/probe.py"));
    case.write("roles/app/module_utils/own.py", "WORD = 'one'");
    case
}

fn showing_whether_forked() -> String {
    "- {probe: {}, register: probed}".to_owned() + &showing(r#""{{ probed.is_forked }}""#)
}

/// The prepared process and all that it has forked. A zombie has no command, and is left out.
fn forked(case: &Case) -> Vec<Pid> {
    let temporary = case.temporary().display().to_string() + "/";
    let read = |entry: fs::DirEntry| {
        let command = fs::read_to_string(entry.path().join("cmdline")).ok()?;
        let own = entry.file_name().to_str()?.parse().ok()?;
        let is_ours = command.contains("opwright_prepared") && command.contains(&temporary);
        is_ours.then(|| Pid::from_raw(own))
    };
    fs::read_dir("/proc").unwrap().flatten().filter_map(read).collect()
}

/// Waits until nothing but the prepared process is left.
#[track_caller]
fn prepared_alone(case: &Case) -> Pid {
    eventually("the prepared process to be alone", || match forked(case)[..] {
        [process] => Ok(process),
        ref others => Err(format!("{others:?}")),
    })
}

#[test]
fn tasks_give_the_same_results_whether_or_not_they_are_forked() {
    const FORKED: [&str; 7] = ["first", "second", "delegated", "printed", "client", "lingered", "vendored"];
    const FAILING: [&str; 3] = ["exited", "raised", "died"];
    const ORDINARY: [&str; 5] = ["with_variable", "in_background", "as_another", "other_python", "not_python"];
    be_very_patient();
    let more = r#"late: "{{ lookup('file', lookup('env', 'TMPDIR') + '/late') }}", why: "{{ raised }}",
        settings: "{{ [lookup('config', 'DEFAULT_FORKS'), lookup('config', 'DEFAULT_TIMEOUT')] }}""#;
    let tasks = include_str!("ansible_prepared/tasks.yml").to_owned();
    let case = probing(&(tasks + &showing(&format!(r#"{{results: "{{{{ results }}}}", {more}}}"#))), "");
    case.write("ansible.cfg", "[defaults]\nforks = 7\n");
    case.write("roles/app/files/sudo", "until [ \"$1\" = /bin/sh ]; do shift; done; MARK=became exec \"$@\"");
    case.write("roles/app/files/yaml.py", "WORD = 'vendored'");
    case.write("roles/app/library/in_shell", "#!/bin/sh\n# WANT_JSON\necho '{\"seen\": \"sh\", \"is_forked\": false}'");
    let run = |arguments: &[&str]| {
        let _operator =
            case.ansible().args(arguments).env("ANSIBLE_TIMEOUT", "77").env("HOME", "/dev/null/home").start();
        let verbose = json!({"annotations": {"ansible.sdk.operatorframework.io/verbosity": "3"}});
        let app = case.create_with("web", verbose, json!({"names": ([&FORKED[..], &FAILING, &ORDINARY].concat())}));
        app.wait_ready();
        let mut seen = app.at("/status/seen");
        app.uninstall();
        assert_mentions(&seen["why"].take().to_string(), &["broke down"]);
        // Before ansible-core 2.19 this is a traceback, which names the run's folder.
        seen["results"]["raised"]["module_stderr"] = Json::Null;
        let results = seen["results"].as_object_mut().unwrap();
        let mut was_forked =
            |name: &&str| results[*name].as_object_mut().unwrap().remove("is_forked") == Some(json!(true));
        let forked: Vec<_> = [&FORKED[..], &ORDINARY].concat().into_iter().filter(|name| was_forked(name)).collect();
        (seen, forked)
    };

    let (seen, forked) = run(&[]);

    assert_eq!(forked, FORKED);
    assert_eq!((&seen["late"], &seen["settings"]), (&json!("unclosed thread atexit"), &json!([7, 77])));
    let results = &seen["results"];
    assert_eq!(results["second"], results["first"]);
    let expected = [
        ("/second/seen/is_soiled", json!(false)),
        ("/second/seen/verbosity", json!(3)),
        ("/client/seen/kubeconfig", json!("/elsewhere")),
        ("/exited/module_stderr", json!("gave up\n")),
        ("/died/rc", json!(137)),
        ("/with_variable/seen/mark", json!("task")),
        ("/as_another/seen/mark", json!("became")),
        ("/vendored/seen/imported", json!("vendored")),
    ];
    for (pointer, value) in expected {
        assert_eq!(results.pointer(pointer), Some(&value), "{pointer}");
    }
    let (afresh, forked) = run(&["--ansible-keep-warm=0"]);
    assert_eq!(forked, [""; 0]);
    assert_eq!(opwright_manifest::difference(&afresh, &seen), json!({}));
}

#[test]
fn a_run_has_nothing_of_the_one_before() {
    let tasks = r#"
- {probe: {}, register: probed}
- {shell: 'ls "$TMPDIR" | grep left; touch "$TMPDIR/left"', register: found}
"#;
    let seen = r#"{
        fresh: ["{{ probed.random }}", "{{ 1000000000000 | random }}", "{{ lookup('password', '/dev/null') }}",
                "{{ lookup('env', 'OPWRIGHT_RUN_TOKEN') }}", "{{ lookup('env', 'TMPDIR') }}"],
        left: ["{{ found.stdout }}", "{{ probed.seen.is_soiled }}", "{{ 0 | is_soiled }}", "{{ own is defined }}"],
        is_forked: "{{ probed.is_forked }}"}"#;
    let case = probing(&(tasks.to_owned() + &showing(seen)), "");
    let filter = "import json\nwas = hasattr(json, 'soiled')\njson.soiled = True\n\
        class FilterModule:\n  def filters(self): return {'is_soiled': lambda _: was}";
    case.write("roles/app/filter_plugins/soil.py", filter);
    let _operator = case.ansible().start();

    let first = case.install("first", json!({"own": true})).at("/status/seen");
    let prepared = prepared_alone(&case);
    let second = case.install("second", json!({})).at("/status/seen");

    assert_eq!((prepared_alone(&case), &second["is_forked"]), (prepared, &json!(true)));
    assert_eq!((&first["left"][3], &second["left"]), (&json!(true), &json!(["", false, false, false])));
    (0..5).for_each(|each| assert_ne!(first["fresh"][each], second["fresh"][each]));
    assert!(!fs::exists(text(&first["fresh"][4])).unwrap());
    let token = text(&first["fresh"][3]);
    assert!(!fs::read_to_string(format!("/proc/{prepared}/environ")).unwrap().contains(token));
}

#[test]
fn the_next_run_sees_edited_code_and_a_new_kind() {
    let tasks = r#"
- {probe: {act: import, name: resolvelib}, register: probed}
- {own.things.tell: {}, register: told}
- {kubernetes.core.k8s_info: {api_version: GROUP/v1, kind: Site}, register: sites}
"#;
    let seen = r#"["{{ probed.seen.word }}", "{{ told.word }}", "{{ 0 | own.things.word }}", "{{ probed.seen.imported }}",
        "{{ sites.api_found }}", "{{ probed.is_forked }}"]"#;
    let case = probing(&(tasks.to_owned() + &showing(seen)), "");
    // The files keep their size, and may keep their time, which is all that Python's own cache goes by.
    let write_code = |word: &str| {
        let plugins = "collections/ansible_collections/own/things/plugins";
        let module =
            format!("from ansible.module_utils.basic import AnsibleModule as M\nM({{}}).exit_json(word='{word}')");
        let filter = format!("class FilterModule:\n  def filters(self): return {{'word': lambda _: '{word}'}}");
        case.write(&format!("{plugins}/modules/tell.py"), &module);
        case.write(&format!("{plugins}/filter/words.py"), &filter);
        case.write("roles/app/module_utils/own.py", &format!("WORD = '{word}'"));
    };
    write_code("one");
    // The prepared process imports a library of this name.
    let library = case.write("libraries/resolvelib.py", "WORD = 'old'");
    let _operator = case.ansible().env("PYTHONPATH", library.parent().unwrap().to_str().unwrap()).start();
    let app = case.install("web", json!({}));
    assert_eq!(app.at("/status/seen"), json!(["one", "one", "one", "old", false, true]));

    write_code("two");
    case.define("Site", "Namespaced", &["v1"]);
    app.upgrade(json!({"round": 2}));
    assert_eq!(app.at("/status/seen"), json!(["two", "two", "two", "old", true, true]));

    fs::write(library, "WORD = 'newer'").unwrap();
    app.upgrade(json!({"round": 3}));
    assert_eq!(app.at("/status/seen"), json!(["two", "two", "two", "newer", true, true]));
}

#[test]
fn a_run_outlasts_the_prepared_process_and_neither_outlasts_the_operator() {
    let case = probing(&(LINGER.to_owned() + &showing_whether_forked()), "");
    let mut operator = case.ansible().start();
    case.write("go", "");
    let app = case.install("web", json!({}));
    lingering(&case, "web");
    let prepared = prepared_alone(&case);

    fs::remove_file(case.folder().join("go")).unwrap();
    app.set(json!({"round": 2}));
    lingering(&case, "web");
    kill(prepared, Signal::SIGKILL).unwrap();
    wait_ended(prepared);
    case.write("go", "");
    app.wait_ready();
    assert_eq!((operator.settled_runs(), forked(&case)), (2, Vec::new()));

    app.upgrade(json!({"round": 3}));
    lingering(&case, "web");
    assert_eq!((operator.settled_runs(), app.at("/status/seen")), (3, json!(true)));

    fs::remove_file(case.folder().join("go")).unwrap();
    app.set(json!({"round": 4}));
    let task = lingering(&case, "web");
    operator.signal(Signal::SIGKILL);
    operator.wait_exit();
    wait_ended(task);
    wait_until("every process to end", || forked(&case).is_empty());
}

#[test]
fn a_run_that_is_cut_short_leaves_only_the_prepared_process() {
    let case = probing(&(LINGER.to_owned() + &showing_whether_forked()), "");
    let _operator = case.ansible().start();
    let first = case.create("first", json!({}));
    let task = lingering(&case, "first");

    first.uninstall();

    wait_ended(task);
    let prepared = prepared_alone(&case);
    case.write("go", "");
    assert_eq!(case.install("second", json!({})).at("/status/seen"), true);
    assert_eq!(prepared_alone(&case), prepared);
}

#[test]
fn the_prepared_process_ends_when_idle_and_comes_back_for_a_run() {
    let case = probing(&showing_whether_forked(), "");
    let operator = case.ansible().args(&["--ansible-keep-warm=1s"]).env("HOME", "/dev/null/home").start();

    for name in ["first", "second"] {
        assert_eq!(case.install(name, json!({})).at("/status/seen"), true);
        wait_until("the prepared process to end", || forked(&case).is_empty());
    }
    assert!(!operator.log().contains("prepared process"), "{}", operator.log());
}

#[test]
fn runs_start_afresh_under_an_unknown_ansible_or_if_nothing_can_be_prepared() {
    let case = probing(&showing_whether_forked(), "");
    let newer =
        "import sys\nif '--version' in sys.orig_argv:\n  from ansible import release\n  release.__version__ = '2.99.0'";
    let faults = [
        ("unknown", newer, "newer than Opwright knows"),
        ("broken", "import os, sys\nif 'opwright_prepared' in sys.orig_argv: os._exit(1)", "cannot fork"),
    ];
    for (name, code, told) in faults {
        case.write(&format!("{name}/sitecustomize.py"), code);
        let operator = case.ansible().env("PYTHONPATH", case.folder().join(name).to_str().unwrap()).start();

        let app = case.install(name, json!({}));

        assert_eq!(app.at("/status/seen"), false);
        assert_mentions(&operator.log(), &[told]);
        app.uninstall();
    }
}
