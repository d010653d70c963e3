//! The breadth-first search over settings.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::sync::Arc;

use opwright_chart::{Site, ValuePath, ValueRead};

use crate::choices::{self, Choice, Clues};
use crate::examples::Examples;
use crate::job::{Change, Job, Parent, joined, run_all, with_render_stack};
use crate::schema::{self, Slot};
use crate::{Case, Json, MADE_UP, Map, Setting, Subject, Trial, apis, values};

/// How many settings one case may gather.
const MAX_SETTINGS: usize = 12;
/// How often the search tries to get past the error at one place.
const MAX_REPAIRS: usize = 4;
/// In how many different surroundings one switch is turned.
const MAX_TURNS: usize = 4;
/// In how many an empty value is filled.
const MAX_FILLS: usize = 2;
/// Renders that run side by side before their results are looked at. It does not depend on the machine, so that
/// the results do not either.
const BATCH: usize = 32;

#[derive(Clone, Copy)]
pub struct Options<'a> {
    /// The only limit. One of time would make the result depend on the machine.
    pub max_trials: usize,
    /// Told the trials done and those known to be left.
    pub progress: &'a (dyn Fn(usize, usize) + Sync),
}

impl Default for Options<'_> {
    fn default() -> Self {
        Self { max_trials: 20_000, progress: &|_, _| {} }
    }
}

/// Is shown each trial, and the trial that it differs from by one change. It may render.
pub type Visitor<'v> = dyn FnMut(&Trial, Option<&Trial>) + Send + 'v;

#[derive(Debug, Default)]
pub struct Exploration {
    pub trials: usize,
    /// [`Options::max_trials`] ended the search.
    pub is_cut_short: bool,
    /// Every path that was read or changed.
    pub fields: BTreeMap<ValuePath, Field>,
}

/// What all trials together showed of one path.
#[derive(Clone, Debug, Default)]
pub struct Field {
    pub is_read: bool,
    /// The first place that read it, unless it only switches a subchart.
    pub site: Option<Site>,
    pub is_used_whole: bool,
    pub is_assigned: bool,
    pub was_changed: bool,
    pub changes_output: bool,
}

struct Search<'a> {
    subject: &'a Subject<'a>,
    chart_schema: Option<Json>,
    examples: Examples,
    queue: VecDeque<Job>,
    /// Changes inside values that are only used whole. They seldom lead further, so they wait.
    last_queue: VecDeque<Job>,
    sites: HashMap<ValuePath, HashSet<Site>>,
    /// How often each choice was queued for each path, a guess being null.
    tried: HashMap<(ValuePath, Json), usize>,
    opened: HashSet<ValuePath>,
    apis: HashSet<String>,
    repairs: HashMap<Option<(String, usize)>, usize>,
    found: Exploration,
}

/// Explores on threads of its own, and calls `visit` in an order that is the same on every run.
pub fn explore(subject: &Subject, options: &Options, visit: &mut Visitor) -> Exploration {
    let search = Search {
        subject,
        chart_schema: subject.chart.values_schema(),
        examples: Examples::of(subject.chart),
        queue: VecDeque::new(),
        last_queue: VecDeque::new(),
        sites: HashMap::new(),
        tried: HashMap::new(),
        opened: HashSet::new(),
        apis: HashSet::new(),
        repairs: HashMap::new(),
        found: Exploration::default(),
    };
    with_render_stack(|| search.run(options, visit))
}

impl Search<'_> {
    fn run(mut self, options: &Options, visit: &mut Visitor) -> Exploration {
        for case in self.first_cases() {
            let trial = self.subject.run(case, None);
            self.take(trial, None, visit);
        }
        while !self.queue.is_empty() || !self.last_queue.is_empty() {
            (options.progress)(self.found.trials, self.queue.len() + self.last_queue.len());
            let room = options.max_trials.saturating_sub(self.found.trials).min(BATCH);
            let queue = if self.queue.is_empty() { &mut self.last_queue } else { &mut self.queue };
            let jobs: Vec<_> = queue.drain(..room.min(queue.len())).collect();
            if jobs.is_empty() {
                self.found.is_cut_short = true;
                break;
            }
            for (job, trial) in jobs.iter().zip(run_all(self.subject, &jobs)) {
                self.take(trial, Some(job), visit);
            }
        }
        self.found
    }

    /// The least resource that the schema allows, and then the samples.
    fn first_cases(&self) -> Vec<Case> {
        let (mut least, defaults) = (Json::from(Map::new()), self.subject.merged_values(&Map::new()));
        let is_guess = self.subject.schema.is_some_and(|described| schema::complete(described, &mut least, &defaults));
        let spec = least.as_object().cloned().unwrap_or_default();
        let settings = Vec::from_iter(is_guess.then(|| Setting { path: ValuePath::default(), value: least, is_guess }));
        let least = (!is_guess || self.subject.samples.is_empty()).then(|| Case { spec, settings, ..Case::default() });
        let samples = self.subject.samples.iter().enumerate();
        let samples = samples.map(|(index, spec)| (index, self.subject.extras.without_settings(spec.clone())));
        let samples = samples.map(|(index, spec)| Case { spec, sample: Some(index), ..Case::default() });
        least.into_iter().chain(samples).collect()
    }

    fn take(&mut self, trial: Trial, job: Option<&Job>, visit: &mut Visitor) {
        let parent = job.map(|job| &job.parent.trial);
        self.found.trials += 1;
        let fresh: Vec<usize> =
            (0..trial.reads.values.len()).filter(|&index| self.is_fresh(&trial.reads.values[index])).collect();
        // Halving finds the guess that led somewhere.
        if let Some(Job { parent: from, change: Change::Together(guesses) }) = job
            && (trial.new_errors(parent).next().is_some() || !fresh.is_empty())
        {
            let halves = guesses.chunks(guesses.len().div_ceil(2));
            return self.queue.extend(halves.map(|half| Job::of_guesses(from, half)));
        }
        visit(&trial, parent);
        if let Some(job) = job {
            self.note_effect(job, trial.differs_from(&job.parent.trial));
        }
        let is_bad_guess = trial.case.settings.last().is_some_and(|setting| setting.is_guess)
            && trial.new_errors(parent).next().is_some();
        let is_dead_end = trial.is_refused() || is_bad_guess;
        let needs_repair = self.needs_repair(&trial, parent);
        let has_new_api = trial.reads.missing_apis.iter().any(|api| !self.apis.contains(api));
        if fresh.is_empty() && !needs_repair && !has_new_api && parent.is_some() {
            return;
        }

        let merged = self.subject.merged_values(&trial.case.spec);
        let grown = Arc::new(Parent { trial, merged });
        let reads = &grown.trial.reads;
        fresh.iter().for_each(|&index| self.note(&reads.values[index], &grown.merged));
        if grown.trial.case.settings.len() >= MAX_SETTINGS {
            return;
        }
        if needs_repair {
            self.repair(&grown, &fresh);
        }
        if is_dead_end {
            return;
        }
        let (mut changes, mut inner_changes) = (Vec::new(), Vec::new());
        for &index in &fresh {
            changes.extend(self.expand(&grown, &reads.values[index]));
        }
        for &index in &fresh {
            inner_changes.extend(self.open(&grown, &reads.values[index]));
        }
        self.queue.extend(joined(changes));
        self.last_queue.extend(joined(inner_changes));
        for api in &reads.missing_apis {
            let group = api.split('/').next().unwrap_or_default();
            if self.apis.insert(api.clone()) && group.contains('.') && !apis::is_built_in_group(group) {
                self.queue.push_back(Job { parent: grown.clone(), change: Change::Api(api.clone()) });
            }
        }
        if parent.is_none() {
            self.last_queue.push_back(Job { parent: grown.clone(), change: Change::Upgrade });
        }
    }

    /// Of guesses that were tried together, only the lack of an effect can be put down to each.
    fn note_effect(&mut self, job: &Job, has_effect: bool) {
        let paths: Vec<&ValuePath> = match &job.change {
            Change::Value(path, _) => vec![path],
            Change::Together(guesses) if !has_effect => guesses.iter().map(|(path, _)| path).collect(),
            _ => Vec::new(),
        };
        for path in paths {
            let field = self.found.fields.entry(path.clone()).or_default();
            field.was_changed = true;
            field.changes_output |= has_effect;
        }
    }

    fn needs_repair(&mut self, trial: &Trial, parent: Option<&Trial>) -> bool {
        let mut is_needed = false;
        for error in trial.new_errors(parent) {
            let attempts =
                self.repairs.entry(error.location().map(|(file, line)| (file.to_owned(), line))).or_default();
            *attempts += 1;
            is_needed |= *attempts <= MAX_REPAIRS;
        }
        // With one of several errors gone, the next is due.
        is_needed
            || parent.is_some_and(|parent| (1..parent.errors.len()).contains(&trial.errors.len()) && trial.is_refused())
    }

    /// Whether the read shows anything that the search has not followed yet.
    fn is_fresh(&self, read: &ValueRead) -> bool {
        self.sites.get(&read.path).is_none_or(|known| read.sites.iter().any(|site| !known.contains(site)))
            || read.is_used_whole && !self.opened.contains(&read.path)
    }

    fn note(&mut self, read: &ValueRead, merged: &Json) {
        for path in [read.path.clone(), values::as_users_write(&read.path, merged)] {
            let field = self.found.fields.entry(path).or_default();
            field.is_read |= !read.sites.is_empty() || !read.compared_with.is_empty();
            field.site = field.site.take().or_else(|| read.sites.first().cloned());
            field.is_used_whole |= read.is_used_whole;
            field.is_assigned |= read.is_assigned;
        }
    }

    /// Changes what was read just before an error, and then the empty values that only this trial has read.
    fn repair(&mut self, parent: &Arc<Parent>, fresh: &[usize]) {
        const MAX_CANDIDATES: usize = 12;
        let reads = &parent.trial.reads;
        let is_empty =
            |path: &&ValuePath| values::get(&parent.merged, &path.0).is_none_or(|value| value.is_null() || value == "");
        let unset = fresh.iter().map(|&index| &reads.values[index].path).filter(is_empty);
        let mut seen = HashSet::new();
        for path in reads.suspects.iter().chain(unset).filter(|path| seen.insert(*path)).take(MAX_CANDIDATES) {
            let path = values::as_users_write(path, &parent.merged);
            for choice in self.choices(parent, &path, &[]) {
                self.queue.push_back(Job { parent: parent.clone(), change: Change::Value(path.clone(), choice) });
            }
        }
    }

    fn expand(&mut self, parent: &Arc<Parent>, read: &ValueRead) -> Vec<Job> {
        self.sites.entry(read.path.clone()).or_default().extend(read.sites.iter().cloned());
        let path = values::as_users_write(&read.path, &parent.merged);
        self.untried(parent, &path, &read.compared_with, MAX_TURNS)
    }

    /// The changes inside a value that is used whole.
    fn open(&mut self, parent: &Arc<Parent>, read: &ValueRead) -> Vec<Job> {
        if !read.is_used_whole || !self.opened.insert(read.path.clone()) {
            return Vec::new();
        }
        let path = values::as_users_write(&read.path, &parent.merged);
        let given = values::get(&parent.merged, &path.0).map(|value| values::leaves(value, &path));
        let described = match self.subject.schema.map(|described| schema::slot(described, &path)) {
            Some(Slot::Described(described)) => schema::leaves(described, &path),
            _ => Vec::new(),
        };
        let leaves = given.into_iter().flatten().chain(described).filter(|leaf| leaf.keys().all(|key| key != MADE_UP));
        leaves.flat_map(|leaf| self.untried(parent, &values::as_users_write(&leaf, &parent.merged), &[], 1)).collect()
    }

    /// A known value may act differently at each place that reads it, so it is tried up to `turns` times.
    fn untried(&mut self, parent: &Arc<Parent>, path: &ValuePath, compared_with: &[Json], turns: usize) -> Vec<Job> {
        let mut choices = self.choices(parent, path, compared_with);
        // Filling an empty value may open a branch at each place too.
        let is_empty = values::get(&parent.merged, &path.0).is_none_or(values::is_empty);
        choices.retain(|choice| {
            let (value, most) = match choice {
                Choice::Known(value) => (value.clone(), turns),
                Choice::Guess(_) => (Json::Null, if is_empty { turns.min(MAX_FILLS) } else { 1 }),
            };
            let times = self.tried.entry((path.clone(), value)).or_default();
            *times += usize::from(*times <= most);
            *times <= most
        });
        let job = |choice| Job { parent: parent.clone(), change: Change::Value(path.clone(), choice) };
        choices.into_iter().map(job).collect()
    }

    fn choices(&self, parent: &Parent, path: &ValuePath, compared_with: &[Json]) -> Vec<Choice> {
        let is_set = parent.trial.case.settings.iter().any(|setting| setting.path == *path);
        if self.subject.is_setting(path) && !is_set {
            return choices::for_setting(compared_with);
        }
        if path.0.is_empty() || is_set || self.subject.is_overridden(path) {
            return Vec::new();
        }
        let of_chart = || self.chart_schema.as_ref().and_then(|root| schema::described(root, path));
        let described = match self.subject.schema.map(|described| schema::slot(described, path)) {
            Some(Slot::Pruned(_)) => return Vec::new(),
            Some(Slot::Described(described)) if described.get("type").is_some() => Some(described),
            Some(Slot::Described(described)) => of_chart().or(Some(described)),
            _ => of_chart(),
        };
        let current = values::get(&parent.merged, &path.0).unwrap_or(&Json::Null);
        let example = self.examples.at(self.subject.chart, &path.0);
        Clues { path, current, example, schema: described.unwrap_or(&Json::Null), compared_with }.choices()
    }
}
