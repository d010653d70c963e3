//! Random kustomizations, built here and by the real Kustomize.
//!
//! `OPWRIGHT_KUSTOMIZE_SEEDS=1000..3000` tries other seeds.

mod dice;
mod layers;
mod objects;

use std::collections::BTreeMap;
use std::ops::Range;
use std::process::Command;
use std::{env, fs};

use opwright_kustomize::{Options, Overlay, build};
use opwright_sandbox::{Program, locate};

/// Files by path. The folder `top` is built. None names a URL, which the real program would fetch.
type Case = BTreeMap<String, String>;

fn ours(case: &Case) -> Result<String, String> {
    let mut files = Overlay::default();
    case.iter().for_each(|(path, text)| files.insert(path, text.as_str()));
    let output = build(&files, "top", &Options { sorts: true, ..Options::default() });
    output.and_then(|output| output.to_yaml()).map_err(|error| error.to_string())
}

fn theirs(case: &Case) -> Result<String, String> {
    let folder = tempfile::tempdir().unwrap();
    for (path, text) in case {
        let path = folder.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, text)).unwrap();
    }
    let mut command = Command::new(locate(Program::Kustomize).unwrap());
    let output = command.arg("build").arg(folder.path().join("top")).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

/// Whether both built the case, or else both refused it. The error describes a difference.
fn compare(case: &Case) -> Result<bool, String> {
    let difference = match (theirs(case), ours(case)) {
        (Err(_), Err(_)) => return Ok(false),
        (Ok(theirs), Ok(ours)) if theirs == ours => return Ok(true),
        (Ok(theirs), Ok(ours)) => {
            similar::TextDiff::from_lines(&theirs, &ours).unified_diff().header("theirs", "ours").to_string()
        }
        (Err(error), _) => format!("only Kustomize refuses: {error}"),
        (_, Err(error)) => format!("only we refuse: {error}"),
    };
    let files: String = case.iter().map(|(path, text)| format!("==> {path}\n{text}\n")).collect();
    Err(format!("{difference}\n{files}"))
}

fn seeds() -> Range<u64> {
    let written = env::var("OPWRIGHT_KUSTOMIZE_SEEDS").unwrap_or_else(|_| "0..150".to_owned());
    let (first, end) = written.split_once("..").expect("a range such as 0..150");
    first.parse().unwrap()..end.parse().unwrap()
}

fn compare_all(make: fn(&mut dice::Dice) -> Case) {
    let (mut built, mut different) = (0, Vec::new());
    for seed in seeds() {
        match compare(&make(&mut dice::Dice::new(seed))) {
            Ok(is_built) => built += usize::from(is_built),
            Err(difference) => {
                println!("#### seed {seed}: {difference}");
                different.push(seed);
            }
        }
    }
    println!("{built} of {} cases are built alike", seeds().count());
    assert_eq!(different, [0; 0], "these seeds differ");
    assert!(built * 2 > seeds().count(), "most cases are refused by both, which shows little");
}

#[test]
fn random_patches_give_what_kustomize_gives() {
    compare_all(layers::with_patches);
}

#[test]
fn random_layers_of_transformers_give_what_kustomize_gives() {
    compare_all(layers::with_transformers);
}

/// Each case of the file starts with a line `#### NAME`, and each of its files with `==> PATH`.
fn written_cases() -> Vec<(&'static str, Case)> {
    let read = |files: &str| {
        let files = files.split("==> ").filter_map(|file| file.split_once('\n'));
        files.map(|(path, text)| (path.to_owned(), text.to_owned())).collect()
    };
    let cases = include_str!("cases.txt").split("#### ").filter_map(|case| case.split_once('\n'));
    cases.map(|(name, files)| (name, read(files))).collect()
}

#[test]
fn written_cases_give_what_kustomize_gives() {
    let mut differences = Vec::new();
    for (name, case) in written_cases() {
        match compare(&case) {
            Ok(is_built) if is_built != name.starts_with("refused") => {}
            outcome => {
                differences.push(format!("#### {name}: {}", outcome.err().unwrap_or("its name is wrong".into())))
            }
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

/// The real program is not run on these, since damage could make an address of a path.
#[test]
fn a_damaged_case_is_built_or_refused_with_its_file_and_line() {
    const WORDS: [&str; 14] =
        ["", "null", "[]", "{}", "[[]]", "[null]", "-1", "'*'", "é", "a.0", "a/b", "'[=]'", "$patch", "1e99"];
    let written = written_cases();
    for seed in 0..20 * seeds().end {
        let dice = &mut dice::Dice::new(seed);
        let mut case = if dice.chance(20) { layers::with_patches(dice) } else { dice.pick(&written).1 };
        let path = dice.pick(&case.keys().cloned().collect::<Vec<_>>());
        let mut words: Vec<_> =
            case[&path].split_inclusive([' ', ',', ':', '\n', ']', '}']).map(str::to_owned).collect();
        for _ in 0..=dice.below(2) {
            let place = dice.below(words.len());
            let separator = words[place].pop().unwrap_or(' ');
            words[place] = format!("{}{separator}", dice.pick(&WORDS));
        }
        case.insert(path, words.concat());
        if let Err(error) = ours(&case) {
            let (file, rest) = error.split_once(':').unwrap();
            assert!(case.contains_key(file) && rest.starts_with(char::is_numeric), "seed {seed}: {error}");
        }
    }
}
