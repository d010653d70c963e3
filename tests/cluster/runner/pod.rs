//! The manager's scripts, run as a kubelet would run them, with a stand-in for `gitlab-runner`.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command};

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use opwright_manifest::{items, objects_of};
use serde_json::{Value as Json, json};

use super::{BUILTIN, POD, TOKEN, with_basics};
use crate::harness::{Case, eventually, text, wait_until};

const AWKWARD: &str = "a\"b' $(touch escaped) `touch escaped` $HOME \\ é\u{7f}\n[[runners]]\n---\n{{ x }}: #";
const STAND_IN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cluster/runner/stand-in");
const REGISTER: &str = "register --non-interactive\n";
const UNREGISTER: &str = "unregister --all-runners\n";
const STATE: &str = "home/gitlab-runner/.gitlab-runner";

/// A folder that stands for the containers' root.
struct Pod {
    case: Case,
    spec: Json,
    /// The data of each Secret and ConfigMap, by its name.
    data: BTreeMap<String, Json>,
}

/// The entry point, which leads a group of processes.
struct Running(Child);

impl Running {
    fn pid(&self) -> Pid {
        Pid::from_raw(self.0.id().try_into().unwrap())
    }

    fn signal(&self, signal: Signal) {
        kill(self.pid(), signal).unwrap();
    }

    fn exit_code(&mut self) -> Option<i32> {
        eventually("the entry point to end", || self.0.try_wait().unwrap().ok_or("it runs".into())).code()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        killpg(self.pid(), Signal::SIGKILL).ok();
        self.0.wait().ok();
    }
}

impl Pod {
    fn new(spec: Json, secrets: Json, config_maps: Json) -> Self {
        let case = Case::new(&[]);
        let mut input = vec![
            json!({"apiVersion": "apps.gitlab.com/v1beta2", "kind": "Runner", "metadata": {"name": "ci"}, "spec": spec}),
        ];
        let mut data = BTreeMap::new();
        for (kind, field, all) in [("Secret", "stringData", secrets), ("ConfigMap", "data", config_maps)] {
            for (name, content) in all.as_object().unwrap() {
                input.push(json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, field: content}));
                data.insert(name.clone(), content.clone());
            }
        }
        let input: String = input.iter().map(|object| format!("---\n{}", opwright_yaml::from_json(object))).collect();
        let objects = objects_of(&case.opwright_with_input(&["render", "-", BUILTIN], &input).success()).unwrap();
        let first = |kind: &str| objects.iter().find(|object| object["kind"] == kind).unwrap();
        data.insert("ci-runner-config".into(), first("ConfigMap")["data"].clone());
        let pod = Self { spec: first("Deployment").pointer(POD).unwrap().clone(), case, data };

        fs::create_dir(pod.path("bin")).unwrap();
        symlink(STAND_IN, pod.path("bin/gitlab-runner")).unwrap();
        pod.mount_volumes();
        assert!(pod.command(&pod.spec["initContainers"][0]["command"]).status().unwrap().success());
        pod
    }

    fn path(&self, path: &str) -> PathBuf {
        self.case.folder().join(path.trim_start_matches('/'))
    }

    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap_or_default()
    }

    fn mount_volumes(&self) {
        for mount in ["initContainers", "containers"].iter().flat_map(|list| items(&self.spec[list][0]["volumeMounts"]))
        {
            let folder = self.path(text(&mount["mountPath"]));
            fs::create_dir_all(&folder).unwrap();
            let volume = items(&self.spec["volumes"]).iter().find(|volume| volume["name"] == mount["name"]).unwrap();
            let sources = items(&volume["projected"]["sources"]).iter().chain([volume]);
            for source in sources.filter_map(|source| source.get("secret").or(source.get("configMap"))) {
                for (key, value) in self.data[text(&source["name"])].as_object().unwrap() {
                    let item = items(&source["items"]).iter().find(|item| item["key"] == *key);
                    let file =
                        if source["items"].is_null() { Some(key.as_str()) } else { item.map(|i| text(&i["path"])) };
                    file.into_iter().for_each(|file| fs::write(folder.join(file), text(value)).unwrap());
                }
            }
        }
    }

    fn command(&self, words: &Json) -> Command {
        let container = &self.spec["containers"][0];
        let rooted = |word: &str| match word.starts_with('/') && !word.starts_with("/bin/") {
            true => self.path(word),
            false => word.into(),
        };
        // Tests that run in the background ignore QUIT, which a shell could then not trap. A container starts afresh.
        let mut command = Command::new("/usr/bin/env");
        command.args(["--default-signal", text(&words[0])]);
        command.args(items(words)[1..].iter().map(|word| rooted(text(word)))).current_dir(self.case.folder());
        command.env_clear().env("PATH", format!("{}:/usr/bin:/bin", self.path("bin").display()));
        for source in items(&container["envFrom"]) {
            let variables = self.data[text(&source["configMapRef"]["name"])].as_object().unwrap();
            command.envs(variables.iter().map(|(name, value)| (name, text(value))));
        }
        for variable in items(&container["env"]) {
            // Kubernetes expands `$(NAME)`, and makes `$` of `$$`.
            let parts: Vec<_> = text(&variable["value"]).split("$$").collect();
            assert!(parts.iter().all(|part| !part.contains("$(")), "{variable}");
            command.env(text(&variable["name"]), rooted(&parts.join("$")));
        }
        command
    }

    fn entry_point(&self) -> Command {
        let mut command = self.command(&self.spec["containers"][0]["command"]);
        command.process_group(0);
        command
    }

    fn start(&self) -> Running {
        let earlier = self.calls().len();
        let running = Running(self.entry_point().spawn().unwrap());
        wait_until("the runner to run", || self.calls()[earlier..].contains("run\n"));
        running
    }

    fn passes(&self, handler: &str) -> bool {
        let words = &self.spec["containers"][0].pointer(handler).unwrap()["exec"]["command"];
        self.command(words).status().unwrap().success()
    }

    fn calls(&self) -> String {
        self.read("calls")
    }

    fn global_keys(&self) -> Json {
        let written = self.read(&format!("{STATE}/config.toml"));
        let table = toml::de::DeTable::parse(&written).unwrap().into_inner();
        let value = |value: &toml::de::DeValue| match value {
            toml::de::DeValue::Integer(number) => json!(number.as_str().parse::<i64>().unwrap()),
            other => json!(other.as_str()),
        };
        table.iter().map(|(key, each)| (key.get_ref().to_string(), value(each.get_ref()))).collect()
    }

    /// The variables of the program's last call with this verb.
    fn variables(&self, verb: &str) -> Json {
        let listed = self.read(&format!("{verb}.env"));
        listed.split('\0').filter_map(|variable| variable.split_once('=')).collect()
    }
}

#[track_caller]
fn assert_has(variables: &Json, expected: Json) {
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(variables[name], *value, "{name}");
    }
}

fn with_token(variables: Json) -> Pod {
    let spec = json!({"env": "env", "tags": "linux", "locked": false, "runUntagged": true, "protected": true});
    Pod::new(with_basics(spec), json!({"token": {"runner-token": format!("{TOKEN}\n")}}), json!({"env": variables}))
}

#[test]
fn every_field_reaches_the_program_as_the_text_that_it_is() {
    let texts = [
        ("/gitlabUrl", "CI_SERVER_URL"),
        ("/cloneURL", "CLONE_URL"),
        ("/tags", "RUNNER_TAG_LIST"),
        ("/buildImage", "KUBERNETES_IMAGE"),
        ("/helperImage", "KUBERNETES_HELPER_IMAGE"),
        ("/namespace", "KUBERNETES_NAMESPACE"),
        ("/cacheType", "CACHE_TYPE"),
        ("/cachePath", "CACHE_PATH"),
        ("/s3/server", "CACHE_S3_SERVER_ADDRESS"),
        ("/s3/bucket", "CACHE_S3_BUCKET_NAME"),
        ("/s3/location", "CACHE_S3_BUCKET_LOCATION"),
        ("/gcs/bucket", "CACHE_GCS_BUCKET_NAME"),
        ("/azure/container", "CACHE_AZURE_CONTAINER_NAME"),
        ("/azure/storageDomain", "CACHE_AZURE_STORAGE_DOMAIN"),
    ];
    let mut spec = json!({
        "token": "token", "ca": "ca", "config": "jobs", "protected": true, "cacheShared": true,
        "concurrent": 2_000_000, "interval": 7, "shutdownTimeout": 9, "connectionMaxAge": "1h30m",
        "logLevel": "warn", "logFormat": "json", "listenAddr": AWKWARD, "sentryDsn": AWKWARD,
        "s3": {"credentials": "s3", "insecure": true}, "gcs": {"credentials": "gcs", "credentialsFile": "unread"},
        "azure": {"credentials": "azure"},
    });
    for (field, name) in texts {
        *field.split('/').skip(1).fold(&mut spec, |value, key| &mut value[key]) = format!("{name}{AWKWARD}").into();
    }
    let secrets = json!({
        "token": {"runner-token": "", "runner-registration-token": AWKWARD}, "ca": {"tls.crt": "authority"},
        "s3": {"accesskey": "a", "secretkey": AWKWARD}, "gcs": {"access-id": "b", "private-key": r"one\ntwo\t"},
        "azure": {"accountName": "c", "privateKey": "d"},
    });
    let pod = Pod::new(spec, secrets, json!({"jobs": {"config.toml": "[[runners]]"}}));
    let _running = pod.start();

    let given = pod.variables("register");
    assert_has(&given, texts.iter().map(|(_, name)| (*name, format!("{name}{AWKWARD}"))).collect());
    let others = json!({
        "REGISTRATION_TOKEN": AWKWARD, "CI_SERVER_TOKEN": null, "RUNNER_EXECUTOR": "kubernetes",
        "REGISTER_LOCKED": "false", "REGISTER_RUN_UNTAGGED": "false", "REGISTER_ACCESS_LEVEL": "ref_protected",
        "CACHE_SHARED": "true", "CACHE_S3_INSECURE": "true", "CACHE_S3_ACCESS_KEY": "a", "CACHE_S3_SECRET_KEY": AWKWARD,
        "CACHE_GCS_ACCESS_ID": "b", "CACHE_GCS_PRIVATE_KEY": "one\ntwo\\t", "GOOGLE_APPLICATION_CREDENTIALS": null,
        "CACHE_AZURE_ACCOUNT_NAME": "c", "CACHE_AZURE_ACCOUNT_KEY": "d",
    });
    assert_has(&given, others);
    let files =
        ["CI_SERVER_TLS_CA_FILE", "TEMPLATE_CONFIG_FILE"].map(|name| fs::read_to_string(text(&given[name])).unwrap());
    assert_eq!(files, ["authority", "[[runners]]"]);
    assert!(!pod.path("escaped").exists());

    let expected = json!({
        "concurrent": 2_000_000, "check_interval": 7, "shutdown_timeout": 9, "connection_max_age": "1h30m",
        "log_level": "warn", "log_format": "json", "listen_address": AWKWARD, "sentry_dsn": AWKWARD,
    });
    assert_eq!(pod.global_keys(), expected);
}

#[test]
fn authentication_token_registers_without_what_gitlab_keeps_and_the_users_variables_win() {
    let pod = with_token(json!({"KUBERNETES_NAMESPACE": "jobs"}));
    let _running = pod.start();
    let given = pod.variables("register");
    assert_has(&given, json!({"CI_SERVER_TOKEN": TOKEN, "KUBERNETES_NAMESPACE": "jobs", "RUNNER_TAG_LIST": null}));
    assert!(!given.to_string().contains("\"REGIST"), "{given}");
    assert!(!pod.variables("run").to_string().contains(TOKEN));
}

#[test]
fn credentials_file_is_there_for_the_running_program() {
    let secrets = json!({"token": {"runner-token": TOKEN}, "key": {"keys.json": "{}"}});
    let pod = Pod::new(with_basics(json!({"gcs": {"credentialsFile": "key"}})), secrets, json!({}));
    let _running = pod.start();
    assert_eq!(fs::read_to_string(text(&pod.variables("run")["GOOGLE_APPLICATION_CREDENTIALS"])).unwrap(), "{}");
}

#[test]
fn pod_is_ready_only_while_registered_and_unregisters_after_a_kill_and_after_a_crash() {
    let pod = with_token(json!({"REGISTER_ATTEMPTS": "2", "REGISTER_PAUSE_SECONDS": "0"}));
    pod.case.write("refuse", "");
    assert_eq!(pod.entry_point().status().unwrap().code(), Some(1));
    assert_eq!(pod.calls(), REGISTER.repeat(2));

    let waiting = Running(
        pod.entry_point().envs([("REGISTER_ATTEMPTS", "9999"), ("REGISTER_PAUSE_SECONDS", "0.1")]).spawn().unwrap(),
    );
    wait_until("the pod to be alive", || pod.passes("/livenessProbe"));
    assert!(!pod.passes("/readinessProbe"));
    fs::remove_file(pod.path("refuse")).unwrap();
    wait_until("the pod to be ready", || pod.passes("/readinessProbe") && pod.calls().ends_with("run\n"));
    drop(waiting);
    assert!(!pod.passes("/livenessProbe") && !pod.passes("/readinessProbe"));

    fs::remove_file(pod.path("calls")).unwrap();
    let mut running = pod.start();
    pod.case.write("crash", "");
    assert_eq!(running.exit_code(), Some(3));
    assert_eq!(pod.calls(), format!("{UNREGISTER}{REGISTER}run\n{UNREGISTER}"));
}

fn with_template(mut spec: Json, template: &str) -> Pod {
    spec["config"] = "jobs".into();
    Pod::new(with_basics(spec), json!({"token": {"runner-token": TOKEN}}), json!({"jobs": {"config.toml": template}}))
}

#[test]
fn the_template_wins_over_every_default_and_the_spec_over_the_template() {
    let template = r#"
        concurrent = 4
        Log_Level = "warn"
        check_interval = 0
        shutdown_timeout = 7200
        [[runners]]
        name = "named"
        executor = "shell"
        [runners.Kubernetes]
        Namespace = "theirs"
        helper_image = "theirs"
    "#;
    let names = ["RUNNER_NAME", "RUNNER_EXECUTOR", "KUBERNETES_NAMESPACE", "KUBERNETES_HELPER_IMAGE"];
    let outcome = |spec: Json, template: &str| {
        let pod = with_template(spec, template);
        let _running = pod.start();
        let (given, global) = (pod.variables("register"), pod.global_keys());
        let global = ["concurrent", "log_level", "check_interval"].map(|key| &global[key]);
        (json!(names.map(|name| &given[name])), json!(global), pod.spec["terminationGracePeriodSeconds"].clone())
    };

    let left_to_template = (json!(["named", null, null, null]), json!([4, "warn", 30]), json!(7260));
    assert_eq!(outcome(json!({}), template), left_to_template);

    let spec = json!({"namespace": "ours", "helperImage": "ours", "concurrent": 2, "shutdownTimeout": 100});
    assert_eq!(outcome(spec, template), (json!(["named", null, "ours", "ours"]), json!([2, "warn", 30]), json!(160)));

    let (given, global, _) = outcome(json!({}), "[[runners]]");
    assert_eq!((&given[1], global), (&json!("kubernetes"), json!([10, "info", 30])));
    assert!(given[2].is_string() && text(&given[3]).contains("gitlab-runner-helper-ocp"), "{given}");

    let (given, ..) = outcome(json!({}), "[[runners]]\nkubernetes.helper_image_flavor = 'ubuntu'");
    assert!(given[3].is_null(), "{given}");
}

#[test]
fn the_grace_period_outlasts_the_time_that_jobs_get() {
    for (timeout, seconds) in [(json!(null), 3600), (json!(0), 3600), (json!(-1), 3600), (json!(86400), 86400)] {
        let pod = with_template(json!({"shutdownTimeout": timeout}), "[[runners]]");
        assert_eq!(pod.spec["containers"][0]["command"][3], seconds.to_string());
        assert_eq!(pod.spec["terminationGracePeriodSeconds"], seconds + 60);
    }
}

#[test]
fn a_pod_that_is_told_to_stop_unregisters_only_after_its_job_has_ended() {
    for signal in [Signal::SIGTERM, Signal::SIGQUIT] {
        let pod = with_token(json!({}));
        pod.case.write("job", "");
        let mut running = pod.start();

        running.signal(signal);

        wait_until("the runner to take no more jobs", || pod.calls().ends_with("QUIT\n"));
        running.signal(signal);
        fs::remove_file(pod.path("job")).unwrap();
        assert_eq!(running.exit_code(), Some(0));
        assert_eq!(pod.calls(), format!("{REGISTER}run\nQUIT\ndrained\n{UNREGISTER}"));
        assert!(pod.spec["containers"][0]["lifecycle"].is_null());
    }
}

#[test]
fn a_job_that_outlasts_the_timeout_is_aborted_before_the_pod_unregisters() {
    let pod = with_template(json!({"shutdownTimeout": 1}), "[[runners]]");
    pod.case.write("job", "");
    let mut running = pod.start();

    running.signal(Signal::SIGTERM);

    assert_eq!(running.exit_code(), Some(0));
    assert!(pod.calls().ends_with(&format!("TERM\n{UNREGISTER}")), "{}", pod.calls());
}

#[test]
fn a_registration_that_a_stop_overtakes_is_undone() {
    let pod = with_token(json!({}));
    pod.case.write("slow", "");
    let mut running = Running(pod.entry_point().spawn().unwrap());
    wait_until("the registration to begin", || pod.calls() == REGISTER);

    running.signal(Signal::SIGTERM);
    fs::remove_file(pod.path("slow")).unwrap();

    assert_eq!(running.exit_code(), Some(0));
    assert_eq!(pod.calls(), format!("{REGISTER}{UNREGISTER}"));
}
