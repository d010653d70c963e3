//! What the engine promises beyond matching Helm.

mod errors;
mod expiry;
mod host;
mod limits;
mod replay;

use opwright_template::limits::STACK_BYTES;
use opwright_template::{Error, HelmVersion, Lookup, Offline, Rehearsal, Renderer, Tape, Template, Templates, Value};

/// Renders the last of `files`.
fn render_files(
    files: &[(&str, &str)],
    data: &Value,
    lookup: &mut dyn Lookup,
    tape: &mut Tape,
) -> Result<String, Error> {
    let (rehearsal, earlier) = (Rehearsal::default(), tape.clone());
    let outcome = rehearse_files(files, data, lookup, tape, &rehearsal);
    if !rehearsal.used_stand_ins() || outcome.as_ref().is_err_and(|error| error.limit().is_some()) {
        return outcome;
    }
    rehearsal.make_keys();
    *tape = earlier;
    rehearse_files(files, data, lookup, tape, &rehearsal)
}

fn rehearse_files(
    files: &[(&str, &str)],
    data: &Value,
    lookup: &mut dyn Lookup,
    tape: &mut Tape,
    rehearsal: &Rehearsal,
) -> Result<String, Error> {
    let compiled =
        files.iter().map(|(name, source)| Template::compile(name, *source)).collect::<Result<Vec<_>, _>>()?;
    let mut templates = Templates::default();
    files.iter().zip(&compiled).for_each(|((name, _), file)| templates.add(name, file));
    let mut renderer = Renderer::new(&templates, HelmVersion::V3, lookup, tape)?;
    renderer.rehearse(rehearsal);
    Ok(String::from_utf8(renderer.render(files[files.len() - 1].0, data)?).unwrap())
}

fn render(source: &str, data: &Value) -> Result<String, Error> {
    render_files(&[("main.yaml", source)], data, &mut Offline, &mut Tape::default())
}

fn on_render_stack<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| {
        std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work).unwrap().join().unwrap()
    })
}
