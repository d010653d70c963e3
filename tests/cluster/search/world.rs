//! One history's release and its operator, which is started again when it dies, as a kubelet would do.

use std::time::{Duration, Instant};

use serde_json::{Value as Json, json};

use super::chart::{self, FAILING_HOOK};
use super::history::{Front, History, Mistake, Part};
use super::invariants::Ledger;
use super::jobs::Runs;
use super::kustomization::Repository;
use crate::harness::{Case, Launch, Operator, Request, Resource, control_plane, eventually};
use crate::site::{self, Site};
use crate::steps::RULES;

/// An operator that has sent nothing for this long has probably done what it can. No invariant depends on that.
const LULL: Duration = Duration::from_millis(300);
const LONGEST_WAIT: Duration = Duration::from_secs(3);

pub struct World {
    pub front: Front,
    /// For a Kustomization it only has the namespace, and `repository` has the files.
    pub site: Site,
    pub repository: Option<Repository>,
    /// Out of the release's reach. The fresh install for comparison is made there at the end.
    pub neighbour: Case,
    pub is_ticking: bool,
    pub parts: Vec<Part>,
    pub intent: Intent,
    pub trail: Trail,
    pub ledger: Ledger,
    pub runs: Runs,
    pub operator: Option<Operator>,
    /// The names of the children that no step takes out of the source.
    pub lasting: Vec<String>,
    /// How many of the operator's writes came before the resource was last made. None while it goes with its children.
    pub earlier_writes: Option<usize>,
}

/// What people have asked for.
#[derive(Default)]
pub struct Intent {
    pub edits: u32,
    pub unused: Vec<Part>,
    pub mistake: Option<Mistake>,
    pub is_paused: bool,
    /// Whether a child may have been changed by hand since the release last settled.
    pub has_meddled: bool,
}

/// What ties the children to the resource: its UID on them, and their names in the records.
#[derive(Default)]
pub struct Trail {
    /// Since the release last settled.
    pub has_new_owner: bool,
    pub has_lost_records: bool,
    had_neither: bool,
}

impl Trail {
    /// With both ties cut, a child that the chart has dropped can no longer be found.
    pub fn may_have_strays(&self) -> bool {
        self.had_neither || (self.has_new_owner && self.has_lost_records)
    }

    /// If not, a deletion may leave everything in place.
    pub fn is_whole(&self) -> bool {
        !(self.had_neither || self.has_new_owner || self.has_lost_records)
    }

    pub fn mend(&mut self) {
        *self = Self { had_neither: self.may_have_strays(), ..Self::default() };
    }
}

impl Intent {
    pub fn greeting(&self) -> String {
        format!("edit-{}", self.edits)
    }
}

impl World {
    pub fn new(history: &History) -> Self {
        let front = history.front;
        let site =
            Site::new(if front == Front::HelmRelease { site::Front::HelmRelease } else { site::Front::Watch }, &[]);
        let neighbour = site.case.neighbour();
        let mut world = Self {
            ledger: Ledger::new([&site.case, &neighbour]),
            front,
            site,
            repository: (front == Front::Kustomization).then(Repository::new),
            neighbour,
            is_ticking: history.is_ticking,
            parts: history.parts.clone(),
            intent: Intent::default(),
            trail: Trail::default(),
            runs: Runs::default(),
            operator: None,
            lasting: history.lasting_children(),
            earlier_writes: Some(0),
        };
        if front == Front::Watch && history.parts.contains(&Part::Steps) {
            world.case().watch_with(&RULES.replace("*-database", "*-store"));
        }
        world.publish();
        world.repository.iter().for_each(|repository| repository.add_to(world.case()));
        world.start_operator();
        world.create_in(&world.site.case);
        world
    }

    pub fn case(&self) -> &Case {
        &self.site.case
    }

    pub fn resource(&self) -> Resource {
        self.resource_in(self.case())
    }

    pub fn resource_in(&self, case: &Case) -> Resource {
        match self.front {
            Front::Kustomization => case.flux_object("v1", "Kustomization", "web"),
            _ => self.site.resource_in(case),
        }
    }

    pub fn operator(&self) -> &Operator {
        self.operator.as_ref().expect("the operator runs between steps")
    }

    pub fn is_rendered(&self, part: Part) -> bool {
        let is_possible = self.front != Front::Kustomization || part.manifest().is_some();
        is_possible && self.parts.contains(&part) && !self.intent.unused.contains(&part)
    }

    pub fn publish(&self) {
        if let Some(repository) = &self.repository {
            return repository.publish(&self.parts);
        }
        let templates = chart::templates(&self.parts);
        self.site.publish(&templates.iter().map(String::as_str).collect::<Vec<_>>());
    }

    /// A merge patch, which also makes a new resource.
    pub fn resource_as_intended(&self, case: &Case) -> Json {
        let interval = if self.is_ticking { "200ms" } else { "1h" };
        if self.front == Front::Kustomization {
            return json!({"spec": super::kustomization::spec(&self.intent, &case.namespace, interval)});
        }
        let Intent { unused, mistake, is_paused, .. } = &self.intent;
        let mut spec = self.site.spec(json!({
            "greeting": self.intent.greeting(),
            "unused": unused.iter().map(|part| part.name()).collect::<Vec<_>>(),
            "mistake": mistake.map(|mistake| format!("{mistake:?}")).unwrap_or_default(),
            "other": if *mistake == Some(Mistake::OtherNamespace) { &self.neighbour.namespace } else { "" },
        }));
        if self.front == Front::Watch {
            return json!({"metadata": {"annotations": {"opwright.dev/paused": is_paused.to_string()}}, "spec": spec});
        }
        spec["suspend"] = (*is_paused).into();
        spec["interval"] = interval.into();
        // Without retries a HelmRelease rightly stays failed after a fault.
        spec["install"] = json!({"remediation": {"retries": -1}});
        spec["upgrade"] = json!({"remediation": {"retries": -1}, "cleanupOnFail": true});
        json!({"spec": spec})
    }

    pub fn create_in(&self, case: &Case) {
        self.resource_in(case).create(self.resource_as_intended(case));
    }

    pub fn change_intent(&mut self, change: impl FnOnce(&mut Intent)) {
        change(&mut self.intent);
        self.resource().patch(self.resource_as_intended(self.case()));
    }

    pub fn launch(&self) -> Launch<'_> {
        let launch = if self.front == Front::Watch { self.case().operator() } else { self.case().flux() };
        let namespaces = format!("{},{}", self.case().namespace, self.neighbour.namespace);
        let period = if self.is_ticking { "--reconcile-period=200ms" } else { "--reconcile-period=1h" };
        let lease = ["--leader-elect", "--leader-election-id=lock", "--leader-elect-retry-period=100ms"];
        let launch = launch.env("WATCH_NAMESPACE", &namespaces).args(&[period]).args(&lease);
        launch.args(&["--leader-election-namespace", &self.case().namespace])
    }

    pub fn start_operator(&mut self) {
        self.operator = Some(self.launch().start());
    }

    /// The lease is removed, so that the next operator need not wait it out.
    pub fn kill_operator(&mut self) {
        self.inspect_operator();
        self.check_runs();
        self.operator = None;
        self.earlier_writes = self.earlier_writes.map(|_| 0);
        let lease = self.case().object("Lease", "lock");
        if lease.exists() {
            lease.delete();
        }
    }

    pub fn restart_operator(&mut self) {
        self.kill_operator();
        self.start_operator();
    }

    /// Does what goes on around a release at all times, and checks what must hold at all times.
    pub fn tend(&mut self) {
        if self.operator().proxy.is_cut_off() {
            self.restart_operator();
        }
        let (api, namespace) = (control_plane().api(), &self.case().namespace);
        let hook = format!("/api/v1/namespaces/{namespace}/pods/{FAILING_HOOK}/status");
        api.merge_patch(&hook, &json!({"status": {"phase": "Failed"}})).ok();
        self.check_data();
        self.check_runs();
    }

    /// Tends the world until `is_done` is `Ok`.
    #[track_caller]
    pub fn wait_for(&mut self, expected: &str, mut is_done: impl FnMut(&Self) -> Result<(), String>) {
        eventually(expected, || {
            self.tend();
            is_done(self)
        });
    }

    /// Waits until the operator has sent nothing that `counts` for a while or, if `may_give_up`, for long enough.
    #[track_caller]
    pub fn wait_for_lull(&mut self, counts: fn(&Request) -> bool, may_give_up: bool) {
        let (began, mut last) = (Instant::now(), (Vec::new(), Instant::now()));
        self.wait_for("settling: the writes to end", |world| {
            let sent: Vec<_> = world.operator().proxy.requests().into_iter().filter(counts).collect();
            if sent != last.0 {
                last = (sent, Instant::now());
            }
            let is_over = last.1.elapsed() > LULL || (may_give_up && began.elapsed() > LONGEST_WAIT);
            if is_over { Ok(()) } else { Err(format!("{:?}", last.0.last())) }
        });
    }
}

impl Drop for World {
    /// A long search must not fill the cluster.
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the resource\n{}", self.resource().get().unwrap_or_default()["status"]);
            eprintln!("--- its records\n{:?}", self.resource().history());
        }
        self.operator = None;
        let api = control_plane().api();
        for case in [self.case(), &self.neighbour] {
            let name = &case.namespace;
            let sources = ["HelmRepository", "HelmChart"].into_iter().filter(|_| self.site.web.is_some());
            let sources = sources
                .flat_map(|kind| ["repo".into(), format!("{name}-web")].map(|it| case.flux_object("v1", kind, &it)));
            let git = self.repository.as_ref().map(|_| case.flux_object("v1", "GitRepository", "repo"));
            for resource in sources.chain(git).chain([self.resource_in(case)]) {
                api.merge_patch(&resource.path(), &json!({"metadata": {"finalizers": null}})).ok();
            }
            let crd = |name: String| case.object("CustomResourceDefinition", &name);
            let crds = [crd(format!("tables.{name}.example.org")), crd(format!("apps.{name}.example.com"))];
            for object in [case.object("Namespace", name), case.object("ClusterRole", name)].iter().chain(&crds) {
                api.delete(&object.path()).ok();
            }
        }
    }
}
