//! The time to load a chart, and to render it again once it is compiled.
//!
//! `cargo bench --bench render -- CHART...` takes absolute paths, and without one measures the examples' charts.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use opwright_chart::{Capabilities, Chart, Error, HelmVersion, Offline, Release, Request, Tape};

/// The allocator of the `opwright` program.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const RUNS: usize = 101;

fn main() -> Result<(), Error> {
    let mut charts: Vec<_> =
        std::env::args().skip(1).filter(|word| !word.starts_with("--")).map(PathBuf::from).collect();
    if charts.is_empty() {
        let examples = folders_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples"));
        charts = examples.iter().flat_map(|example| folders_in(&example.join("helm-charts"))).collect();
    }
    println!("{:<32} {:>10} {:>10} {:>10}   (medians of {RUNS} runs)", "chart", "load ms", "render ms", "KiB out");
    charts.iter().try_for_each(|path| measure(path))
}

fn measure(path: &Path) -> Result<(), Error> {
    let chart = Chart::load(path)?;
    let request = Request {
        values: &serde_json::Map::new(),
        release: Release { name: "bench".into(), namespace: "default".into(), revision: 1, is_upgrade: false },
        capabilities: &Capabilities::offline(HelmVersion::V3),
        helm_version: HelmVersion::V3,
    };
    // As in the operator, the tape of the first render spares later ones from making keys.
    let mut tape = Tape::default();
    let length = chart.render(&request, &mut Offline, &mut tape)?.manifest.len();
    let load = median_milliseconds(|| Chart::load(path))?;
    let render = median_milliseconds(|| chart.render(&request, &mut Offline, &mut tape))?;
    println!("{:<32} {load:>10.3} {render:>10.3} {:>10}", chart.name(), length / 1024);
    Ok(())
}

fn median_milliseconds<T>(mut work: impl FnMut() -> Result<T, Error>) -> Result<f64, Error> {
    let timed = |_| {
        let start = Instant::now();
        std::hint::black_box(work()?);
        Ok(start.elapsed())
    };
    let mut times = (0..RUNS).map(timed).collect::<Result<Vec<Duration>, Error>>()?;
    times.sort_unstable();
    Ok(times[RUNS / 2].as_secs_f64() * 1e3)
}

fn folders_in(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path()).filter(|path| path.is_dir()).collect()
}
