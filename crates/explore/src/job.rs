//! One change to a trial, and the threads that render many of them.

use std::num::NonZero;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use opwright_chart::{ErrorClass, RENDER_STACK_BYTES, ValuePath};

use crate::choices::Choice;
use crate::{Case, Json, Setting, Subject, Trial, schema, values};

/// How many guesses share a render.
const MAX_TOGETHER: usize = 16;

/// A trial that others grow from.
pub(crate) struct Parent {
    pub trial: Trial,
    pub merged: Json,
}

pub(crate) type Guess = (ValuePath, Vec<Json>);

pub(crate) enum Change {
    Value(ValuePath, Choice),
    /// Guesses that seldom lead anywhere, tried in one render. Each has its shapes, of which the first is used.
    Together(Vec<Guess>),
    Api(String),
    Upgrade,
}

pub(crate) struct Job {
    pub parent: Arc<Parent>,
    pub change: Change,
}

/// Does `work` on a thread whose stack is large enough to render.
pub fn with_render_stack<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| join(spawn(scope, work)))
}

fn spawn<'s, T: Send + 's>(
    scope: &'s thread::Scope<'s, '_>,
    work: impl FnOnce() -> T + Send + 's,
) -> thread::ScopedJoinHandle<'s, T> {
    thread::Builder::new().stack_size(RENDER_STACK_BYTES).spawn_scoped(scope, work).expect("a thread can be started")
}

fn join<T>(thread: thread::ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// The trial of each job, in order.
pub(crate) fn run_all(subject: &Subject, jobs: &[Job]) -> Vec<Trial> {
    let next = AtomicUsize::new(0);
    let work = || {
        let indices = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        let due = indices.take_while(|&index| index < jobs.len());
        due.map(|index| (index, jobs[index].run(subject))).collect::<Vec<_>>()
    };
    let threads = thread::available_parallelism().map_or(1, NonZero::get).min(jobs.len()).min(8);
    let mut trials = thread::scope(|scope| {
        let helpers: Vec<_> = (1..threads).map(|_| spawn(scope, work)).collect();
        work().into_iter().chain(helpers.into_iter().flat_map(join)).collect::<Vec<_>>()
    });
    trials.sort_by_key(|(index, _)| *index);
    trials.into_iter().map(|(_, trial)| trial).collect()
}

/// Joins the jobs of one parent that only put one text or number in the place of another. Numbers stay among
/// themselves, because a made-up text could hide what is wrong with one.
pub(crate) fn joined(jobs: Vec<Job>) -> Vec<Job> {
    let Some(parent) = jobs.first().map(|job| job.parent.clone()) else { return jobs };
    let (mut all, mut numbers, mut texts) = (Vec::new(), Vec::new(), Vec::new());
    for job in jobs {
        let Change::Value(path, Choice::Guess(shapes)) = &job.change else {
            all.push(job);
            continue;
        };
        match values::get(&parent.merged, &path.0) {
            Some(Json::Number(number)) if number.as_f64() != Some(0.0) => numbers.push((path.clone(), shapes.clone())),
            Some(Json::String(text)) if !text.is_empty() => texts.push((path.clone(), shapes.clone())),
            _ => all.push(job),
        }
    }
    let groups = numbers.chunks(MAX_TOGETHER).chain(texts.chunks(MAX_TOGETHER));
    all.extend(groups.map(|guesses| Job::of_guesses(&parent, guesses)));
    all
}

impl Job {
    pub fn of_guesses(parent: &Arc<Parent>, guesses: &[Guess]) -> Self {
        let change = match guesses {
            [(path, shapes)] => Change::Value(path.clone(), Choice::Guess(shapes.clone())),
            _ => Change::Together(guesses.to_vec()),
        };
        Self { parent: parent.clone(), change }
    }

    fn run(&self, subject: &Subject) -> Trial {
        let parent = &self.parent.trial;
        let mut case = parent.case.clone();
        match &self.change {
            Change::Value(path, Choice::Known(value)) => self.set(&mut case, subject, path, value, false),
            Change::Value(path, Choice::Guess(shapes)) => return self.guess(subject, path, shapes),
            Change::Together(guesses) => {
                guesses.iter().for_each(|(path, shapes)| self.set(&mut case, subject, path, &shapes[0], true));
            }
            Change::Api(api) => case.apis.push(api.clone()),
            Change::Upgrade => case.is_upgrade = true,
        }
        subject.run(case, Some(parent))
    }

    /// If every shape fails, the trial that read most is kept, and is marked with whether all failed alike.
    fn guess(&self, subject: &Subject, path: &ValuePath, shapes: &[Json]) -> Trial {
        let parent = Some(&self.parent.trial);
        let mut failed: Vec<Trial> = Vec::new();
        for shape in shapes {
            let mut case = self.parent.trial.case.clone();
            self.set(&mut case, subject, path, shape, true);
            let trial = subject.run(case, parent);
            // Another shape does not help where a template is missing, or against the chart's own checks.
            let is_final = |error: &opwright_chart::Error| {
                error.class() == ErrorClass::MissingTemplate
                    || error.class() == ErrorClass::Refusal && error.location().is_some()
            };
            if trial.new_errors(parent).all(is_final) {
                return trial;
            }
            failed.push(trial);
        }
        let signature = |trial: &Trial| {
            trial
                .new_errors(parent)
                .next()
                .map(|error| (error.class(), error.location().map(|(file, _)| file.to_owned())))
        };
        // A shape that the chart's schema refuses says nothing about its templates.
        if failed.iter().any(|trial| !trial.is_refused()) {
            failed.retain(|trial| !trial.is_refused());
        }
        let fails_in_any_shape = failed.iter().all(|trial| signature(trial) == signature(&failed[0]));
        let best = failed.into_iter().rev().max_by_key(|trial| trial.reads.values.len());
        let mut best = best.expect("a guess has at least one shape");
        best.fails_in_any_shape = fails_in_any_shape;
        best
    }

    fn set(&self, case: &mut Case, subject: &Subject, path: &ValuePath, value: &Json, is_guess: bool) {
        let mut spec = Json::from(std::mem::take(&mut case.spec));
        values::set(&mut spec, &self.parent.merged, &path.0, value);
        let is_completed =
            subject.schema.is_some_and(|described| schema::complete(described, &mut spec, &self.parent.merged));
        if let Json::Object(spec) = spec {
            case.spec = spec;
        }
        let is_guess = is_guess || is_completed || subject.is_setting(path);
        case.settings.push(Setting { path: path.clone(), value: value.clone(), is_guess });
    }
}
