use std::collections::VecDeque;
use std::sync::Mutex;

use opwright_cluster::fake::{FakeServer, Verb, name, settle, widgets};
use opwright_cluster::lock;
use serde_json::{Value as Json, json};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::*;
use crate::process::Process;
use crate::{Condition, Conditions, Host, Serving, Shard, StatusPatch, Stop};

const OURS: &str = "example.com/ours";
const SECOND: Duration = Duration::from_secs(1);
const HOUR: Duration = Duration::from_secs(3600);

#[derive(PartialEq)]
struct Widget {
    spec: Json,
    status: Json,
}

impl Content for Widget {
    fn conditions(&self) -> Conditions {
        Conditions::of(&json!({"status": self.status}))
    }
}

/// A front end that does as a Widget's spec says, and shows the spec's `size` in the status.
#[derive(Clone, Default)]
struct Script(Arc<Mutex<Notes>>);

#[derive(Default)]
struct Notes {
    /// When each pass began, and how many its memo had seen.
    passes: Vec<(Instant, u32)>,
    /// What the next passes return. Afterwards they are done.
    results: VecDeque<Result<Progress, Failure>>,
    cleanups: u32,
    /// The memos that had seen a pass.
    forgotten: Vec<u32>,
}

impl Reconcile for Script {
    type Content = Widget;
    type Memo = u32;

    async fn apply(&self, context: &mut Context<Widget>, memo: &mut u32) -> Result<Progress, Failure> {
        lock(&self.0).passes.push((Instant::now(), *memo));
        *memo += 1;
        let spec = context.subject.spec.clone();
        assert!(spec["panics"].is_null(), "the spec asks for a panic");
        sleep(SECOND.mul_f64(spec["seconds"].as_f64().unwrap_or(0.0))).await;
        if spec["finalizer"] == true {
            context.add_finalizer(OURS).await.unwrap();
        }
        let periods = opwright_manifest::items(&spec["periods"]).iter().filter_map(Json::as_u64);
        periods.for_each(|seconds| context.requeue_at(Some(Instant::now().into_std() + SECOND * seconds as u32)));

        let trouble = spec["trouble"].as_str().map(|message| Condition::new("Failed", true, "Broken", message, None));
        let edit = |stored: &Subject<Widget>, refusal: Option<_>| {
            let status = json!({"size": spec["size"], "isPlain": refusal.map(|_| true), "conditions": [trouble]});
            let patch = if spec["replaces"] == true { StatusPatch::Replace } else { StatusPatch::Merge };
            (stored.status["size"] != spec["size"]).then(|| patch(status))
        };
        context.write_status(&spec, edit).await.map_err(Failure::of_status)?;
        context.warn_if_new("Failed", trouble.as_ref()).await;
        lock(&self.0).results.pop_front().unwrap_or(Ok(Progress::Done))
    }

    async fn cleanup(&self, _: &mut Context<Widget>, _: &mut u32) -> Result<Progress, Failure> {
        let mut notes = lock(&self.0);
        notes.cleanups += 1;
        notes.results.pop_front().unwrap_or(Ok(Progress::Done))
    }

    async fn forget(&self, _: &Name, memo: u32) {
        lock(&self.0).forgotten.extend((memo > 0).then_some(memo));
    }
}

/// A driver with two workers, for the Widgets that lack the label `elsewhere`.
struct Rig {
    server: FakeServer,
    script: Script,
    served: Arc<Served<Widget>>,
    controllers: JoinSet<()>,
    stop: watch::Sender<bool>,
    began: Instant,
}

impl Rig {
    async fn start() -> Self {
        Self::start_on(FakeServer::default()).await
    }

    async fn start_on(server: FakeServer) -> Self {
        Self::start_with(server, Workers::Busy(2)).await
    }

    async fn start_with(server: FakeServer, workers: Workers) -> Self {
        let (ask, stop) = Stop::channel();
        let process =
            Process { client: server.client(), metrics: Arc::default(), namespace: "test".into(), stop, lease: None };
        let serving = Serving {
            namespaces: Vec::new(),
            selector: Default::default(),
            reconcile_period: HOUR,
            workers: 2,
            max_history: 0,
            cluster_operator: None,
        };
        let host = Host::start(&process, Default::default(), serving, Vec::new(), 1.0).await.unwrap();
        let read = |object: &Json| Widget { spec: object["spec"].clone(), status: object["status"].clone() };
        let options =
            ServeOptions::new(&host, widgets().resource, Shard::Labelled("!elsewhere".parse().unwrap()), read);
        let options = ServeOptions { finalizers: vec![OURS.into()], workers, ..options };
        let served = Served::start(&host, options).await.unwrap();
        let (script, mut controllers) = (Script::default(), JoinSet::new());
        drive(served.clone(), script.clone(), &mut controllers);
        Self { server, script, served, controllers, stop: ask, began: Instant::now() }
    }

    /// Merges `spec` into that of the Widget `a`, and lets the driver react.
    async fn edit(&self, spec: Json) {
        self.server.put("a", json!({"spec": spec}));
        settle().await;
    }

    fn notes(&self) -> std::sync::MutexGuard<'_, Notes> {
        lock(&self.script.0)
    }

    fn will_return(&self, results: impl IntoIterator<Item = Result<Progress, Failure>>) {
        self.notes().results.extend(results);
    }

    /// The second at which each pass began.
    fn passes(&self) -> Vec<u64> {
        self.notes().passes.iter().map(|(at, _)| (*at - self.began).as_secs()).collect()
    }

    fn at(&self, pointer: &str) -> Json {
        self.server.get("a").unwrap().pointer(pointer).cloned().unwrap_or_default()
    }

    fn writes(&self) -> usize {
        self.server.requests(Verb::Patch).len()
    }

    fn events(&self) -> Vec<Json> {
        self.server.events().iter().map(|event| event["message"].clone()).collect()
    }
}

#[tokio::test(start_paused = true)]
async fn our_own_writes_cause_no_pass_and_no_read() {
    let rig = Rig::start().await;
    rig.edit(json!({"size": 1, "finalizer": true})).await;
    sleep(HOUR).await;
    assert_eq!((rig.at("/status/size"), rig.at("/metadata/finalizers")), (json!(1), json!([OURS])));
    assert_eq!((rig.passes(), rig.writes(), rig.server.requests(Verb::Get)), (vec![0], 2, vec![]));
}

#[tokio::test(start_paused = true)]
async fn an_edit_just_before_any_write_of_ours_gets_a_pass_although_the_watch_is_late() {
    for write in [json!({}), json!({"replaces": true}), json!({"finalizer": true})] {
        let rig = Rig::start().await;
        rig.server.put("a", json!({"spec": {"size": 1, "seconds": 10}}));
        rig.edit(write.clone()).await;
        rig.server.hold_watches();
        rig.server.put("a", json!({"spec": {"size": 2}, "metadata": {"finalizers": ["theirs"]}}));
        sleep(HOUR).await;
        assert_eq!((rig.at("/status/size"), rig.at("/metadata/finalizers/0")), (json!(2), json!("theirs")), "{write}");
        rig.server.release_watches();
        settle().await;
        assert_eq!(rig.passes(), [0, 10], "{write}");
    }
}

#[tokio::test(start_paused = true)]
async fn failures_are_retried_after_a_second_doubling_to_five_minutes() {
    let rig = Rig::start().await;
    rig.will_return(vec![Err(Failure::Transient); 11]);
    rig.edit(json!({})).await;
    sleep(HOUR).await;
    let pauses: Vec<_> = rig.passes().windows(2).map(|pair| pair[1] - pair[0]).collect();
    assert_eq!(pauses, [1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300]);

    rig.notes().passes.clear();
    rig.will_return([Err(Failure::Error("again".into()))]);
    rig.edit(json!({"size": 1})).await;
    sleep(HOUR).await;
    assert_eq!(rig.passes(), [3600, 3601], "a success starts the count anew");
    let errors = "controller_runtime_reconcile_errors_total{controller=\"widget-controller\"} 12\n";
    assert!(rig.served.host.metrics.encode().contains(errors));
}

#[tokio::test(start_paused = true)]
async fn neither_waiting_nor_a_persistent_failure_is_retried_unasked() {
    for result in [Ok(Progress::Waiting), Err(Failure::Persistent)] {
        let rig = Rig::start().await;
        rig.will_return([result]);
        rig.edit(json!({})).await;
        sleep(HOUR).await;
        assert_eq!(rig.passes(), [0]);
    }
}

#[tokio::test(start_paused = true)]
async fn the_earliest_time_asked_for_wins_and_each_pass_replaces_the_timer() {
    let rig = Rig::start().await;
    rig.edit(json!({"periods": [90, 60, 120]})).await;
    sleep(70 * SECOND).await;
    rig.edit(json!({"periods": null})).await;
    sleep(HOUR).await;
    assert_eq!(rig.passes(), [0, 60, 70]);
}

#[tokio::test(start_paused = true)]
async fn no_more_passes_run_than_there_are_workers_and_a_stop_waits_for_them() {
    let rig = Rig::start_with(FakeServer::default(), Workers::Total(2)).await;
    for name in ["a", "b", "c", "d", "e"] {
        rig.server.put(name, json!({"spec": {"seconds": 10, "size": 1}}));
    }
    sleep(15 * SECOND).await;
    assert_eq!(rig.passes(), [0, 0, 10, 10]);
    rig.stop.send_replace(true);
    rig.controllers.join_all().await;
    assert_eq!(["d", "e"].map(|name| rig.server.get(name).unwrap()["status"]["size"].take()), [json!(1), Json::Null]);
}

#[tokio::test(start_paused = true)]
async fn a_pass_that_waits_gives_up_its_worker_until_its_namespace_has_its_share_of_them() {
    let rig = Rig::start().await;
    for index in 0..40 {
        rig.server.put(&format!("w{index}"), json!({"spec": {"seconds": 60}}));
    }
    sleep(59 * SECOND).await;
    assert_eq!(rig.passes()[..6], [0, 0, 0, 0, 1, 1]);
    assert_eq!(rig.passes().len(), 34);
    sleep(5 * SECOND).await;
    assert_eq!(rig.passes().len(), 40);
}

#[tokio::test(start_paused = true)]
async fn slow_passes_keep_their_workers_while_others_end() {
    let rig = Rig::start().await;
    // The first is shorter, so that from then on a pass ends every 0.4 s.
    rig.server.put("first", json!({"spec": {"seconds": 0.4}}));
    for index in 0..40 {
        rig.server.put(&format!("w{index}"), json!({"spec": {"seconds": 0.8}}));
    }
    sleep(SECOND.mul_f64(4.2)).await;
    assert_eq!(rig.passes().len(), 2 + 10);
}

#[tokio::test(start_paused = true)]
async fn no_pass_starts_while_the_watch_is_broken() {
    let rig = Rig::start().await;
    rig.edit(json!({"periods": [5], "size": 1})).await;
    rig.server.refuse(Verb::List, 503, 7);
    rig.server.end_watches(None);
    sleep(10 * SECOND).await;
    assert_eq!(rig.passes(), [0]);
    rig.edit(json!({"periods": null, "size": 2})).await;
    sleep(30 * SECOND).await;
    assert_eq!(rig.at("/status/size"), 2);
}

#[tokio::test(start_paused = true)]
async fn after_a_restore_a_pass_starts_without_its_memo() {
    let rig = Rig::start().await;
    for size in 1..4 {
        rig.edit(json!({"size": size})).await;
    }
    rig.server.restore(1);
    sleep(SECOND).await;
    assert_eq!(Vec::from_iter(rig.notes().passes.iter().map(|(_, memo)| *memo)), [0, 1, 2, 0]);
    assert_eq!(rig.at("/status/size"), 1);
}

#[tokio::test(start_paused = true)]
async fn a_panic_costs_one_resource_its_memo_and_half_a_minute() {
    let rig = Rig::start().await;
    rig.edit(json!({"panics": true})).await;
    rig.server.put("b", json!({"spec": {"size": 1}}));
    sleep(45 * SECOND).await;
    assert_eq!(rig.passes(), [0, 0, 30]);
    assert!(rig.notes().passes.iter().all(|(_, memo)| *memo == 0));
    assert_eq!(rig.server.get("b").unwrap()["status"]["size"], 1);
}

#[tokio::test(start_paused = true)]
async fn our_finalizer_alone_is_removed_and_only_once_the_cleanup_is_done() {
    let rig = Rig::start().await;
    rig.server.put("a", json!({"metadata": {"finalizers": ["theirs"]}}));
    rig.edit(json!({"finalizer": true})).await;
    rig.will_return([Err(Failure::Transient), Ok(Progress::Waiting)]);
    rig.server.delete("a");
    sleep(HOUR).await;
    assert_eq!(rig.at("/metadata/finalizers"), json!(["theirs", OURS]));

    rig.served.enqueue(&name("a"));
    settle().await;
    assert_eq!(rig.at("/metadata/finalizers"), json!(["theirs"]));
    rig.edit(json!({"size": 1})).await;
    let notes = rig.notes();
    assert_eq!((notes.passes.len(), notes.cleanups, &notes.forgotten[..]), (1, 3, &[1][..]));
}

#[tokio::test(start_paused = true)]
async fn a_finalizer_that_cannot_be_removed_is_retried() {
    let rig = Rig::start().await;
    rig.edit(json!({"finalizer": true})).await;
    rig.server.refuse(Verb::Patch, 503, 2);
    rig.server.delete("a");
    sleep(2 * SECOND).await;
    assert!(rig.server.get("a").is_some());
    sleep(2 * SECOND).await;
    assert_eq!(rig.server.get("a"), None);
}

#[tokio::test(start_paused = true)]
async fn a_resource_made_anew_gets_neither_the_status_nor_the_memo_of_the_old_one() {
    let rig = Rig::start().await;
    rig.edit(json!({"size": 1, "seconds": 10})).await;
    rig.server.hold_watches();
    rig.server.delete("a");
    rig.edit(json!({})).await;
    sleep(HOUR).await;
    assert_eq!(rig.at("/status"), Json::Null);
    assert_eq!(rig.passes(), [0, 10]);
    let notes = rig.notes();
    assert_eq!((notes.passes[1].1, &notes.forgotten[..]), (0, &[1][..]));
}

#[tokio::test(start_paused = true)]
async fn a_resource_that_moves_to_another_shard_in_mid_pass_is_left_alone() {
    let rig = Rig::start().await;
    rig.edit(json!({"size": 1, "seconds": 10})).await;
    assert!(rig.served.host.metrics.encode().contains("name=\"a\""));
    rig.server.hold_watches();
    rig.server.put("a", json!({"metadata": {"labels": {"elsewhere": "true"}}}));
    sleep(HOUR).await;
    assert_eq!((rig.at("/status"), rig.passes()), (Json::Null, vec![0]));
    assert!(!rig.served.host.metrics.encode().contains("name=\"a\""));
}

#[tokio::test(start_paused = true)]
async fn a_status_that_the_schema_prunes_is_written_once() {
    let rig = Rig::start().await;
    rig.server.prune_from_status("size");
    rig.edit(json!({"size": 1, "periods": [60]})).await;
    sleep(HOUR).await;
    assert_eq!((rig.passes().len(), rig.writes()), (61, 1));
}

#[tokio::test(start_paused = true)]
async fn a_status_that_somebody_removes_comes_back() {
    let rig = Rig::start().await;
    rig.edit(json!({"size": 1})).await;
    rig.server.put("a", json!({"status": null}));
    settle().await;
    assert_eq!(rig.at("/status/size"), 1);
}

#[tokio::test(start_paused = true)]
async fn a_plainer_status_follows_only_one_that_is_invalid_or_too_large() {
    for (code, is_plain) in [(422, json!(true)), (413, json!(true)), (500, Json::Null)] {
        let rig = Rig::start().await;
        rig.server.refuse(Verb::Patch, code, 1);
        rig.edit(json!({"size": 1})).await;
        sleep(HOUR).await;
        assert_eq!((rig.at("/status/size"), rig.at("/status/isPlain")), (json!(1), is_plain), "{code}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_replaced_status_keeps_its_nulls_and_nothing_of_the_old_one() {
    let rig = Rig::start().await;
    rig.server.put("a", json!({"spec": {"size": 1, "replaces": true}, "status": {"old": true}}));
    settle().await;
    assert_eq!(rig.at("/status"), json!({"size": 1, "isPlain": null, "conditions": [null]}));
}

#[tokio::test(start_paused = true)]
async fn trouble_is_one_event_until_it_changes_or_comes_back() {
    let rig = Rig::start().await;
    for trouble in [json!("first"), json!("second"), Json::Null, json!("second")] {
        rig.edit(json!({"trouble": trouble, "periods": [60]})).await;
        sleep(HOUR).await;
    }
    assert_eq!(rig.events(), ["first", "second", "second"]);
}

#[tokio::test(start_paused = true)]
async fn a_restart_repeats_no_event_and_no_write() {
    let rig = Rig::start().await;
    rig.edit(json!({"trouble": "broken", "size": 1, "finalizer": true})).await;
    let (server, writes) = (rig.server.clone(), rig.writes());
    drop(rig);
    let rig = Rig::start_on(server).await;
    sleep(HOUR).await;
    assert_eq!((rig.passes(), rig.writes(), rig.events()), (vec![0], writes, vec![json!("broken")]));
}
