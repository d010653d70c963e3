//! Holds our code to the Go libraries that it stands in for, on seeded random cases. `tests/reference/run` builds the
//! program that answers for them, and runs these tests.

mod bundles;
mod expressions;
mod health;
mod values;
mod variables;
mod versions;

use std::env;
use std::io::{Seek, Write};
use std::process::{Command, Stdio};

use fastrand::Rng;
use serde_json::Value as Json;

/// The answer, or the message of a refusal.
type Answer = Result<Json, String>;

fn ask(question: &str, cases: &[Json]) -> Vec<Answer> {
    let program = env::var_os("OPWRIGHT_REFERENCE").expect("run these tests with tests/reference/run");
    let mut input = tempfile::tempfile().unwrap();
    input.write_all(cases.iter().map(|case| format!("{case}\n")).collect::<String>().as_bytes()).unwrap();
    input.rewind().unwrap();
    let output = Command::new(program).arg(question).stdin(input).stderr(Stdio::inherit()).output().unwrap();
    assert!(output.status.success());
    let answer = |reply: serde_json::Result<Json>| match reply.unwrap() {
        reply if reply["error"].is_string() => Err(reply["error"].to_string()),
        mut reply => Ok(reply["ok"].take()),
    };
    let answers: Vec<_> = serde_json::Deserializer::from_slice(&output.stdout).into_iter().map(answer).collect();
    assert_eq!(answers.len(), cases.len());
    answers
}

/// One case for each seed below `count`. `OPWRIGHT_REFERENCE_SEEDS=FIRST..END` chooses others.
fn random_cases(count: u64, generate: impl Fn(&mut Rng) -> Json) -> Vec<Json> {
    let range = env::var("OPWRIGHT_REFERENCE_SEEDS").unwrap_or_else(|_| format!("0..{count}"));
    let (first, end) = range.split_once("..").expect("OPWRIGHT_REFERENCE_SEEDS is FIRST..END");
    (first.parse().unwrap()..end.parse().unwrap()).map(|seed| generate(&mut Rng::with_seed(seed))).collect()
}

/// Both sides must give the same answer, or both refuse. `is_deliberate` gets the case, their answer and ours.
#[track_caller]
fn assert_agreement(
    question: &str,
    cases: &[Json],
    ours: impl Fn(&Json) -> Answer,
    is_deliberate: impl Fn(&Json, &Answer, &Answer) -> bool,
) {
    let (mut answered, mut differences) = (0, Vec::new());
    for (case, theirs) in cases.iter().zip(ask(question, cases)) {
        let ours = ours(case);
        if ours.as_ref().ok() == theirs.as_ref().ok() {
            answered += usize::from(ours.is_ok());
        } else if !is_deliberate(case, &theirs, &ours) {
            let show = |answer: Answer| answer.map_or_else(|error| format!("refused: {error}"), |it| it.to_string());
            differences.push(format!("{case}\n  theirs: {}\n  ours:   {}", show(theirs), show(ours)));
        }
    }
    differences.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
    differences.dedup();
    let shortest = differences[..differences.len().min(20)].join("\n");
    assert!(differences.is_empty(), "{} of {} differ, such as:\n{shortest}", differences.len(), cases.len());
    assert!(answered * 3 > cases.len(), "only {answered} of {} cases have an answer", cases.len());
}

fn pick<T: Clone>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())].clone()
}

/// Up to `most` of the pieces in a row.
fn jumble(random: &mut Rng, pieces: &[&str], most: usize) -> String {
    (0..random.usize(..=most)).map(|_| pick(random, pieces)).collect()
}
