//! Every function that a template can call: Go's own, Sprig's, Helm's and three of ours.

mod builtin;
mod case;
mod compare;
mod context;
mod crypto;
mod date;
mod decimal;
mod dict;
mod encoding;
mod expiry;
mod helm;
mod json;
mod list;
mod math;
mod random;
mod regex;
mod text;
mod toml;
mod version;
mod words;
mod yaml;

use std::sync::LazyLock;

use foldhash::HashMap;

use crate::{Args, Fault, HelmVersion, Param, Value};

pub(crate) use context::Context;
pub use crypto::certificate::renewal_time;
pub(crate) use crypto::key::Algorithm;
pub(crate) use date::integer_methods;
pub(crate) use helm::VALUES_METHODS;
pub use yaml::to_yaml;

type Outcome = Result<Value, Fault>;

pub(crate) struct Function {
    /// Sprig has several names for most things: a `must` variant often differs only in how Go reports the error.
    names: &'static [&'static str],
    pub(crate) params: &'static [Param],
    /// The type of any further arguments.
    pub(crate) rest: Option<Param>,
    pub(crate) action: Action,
    pub(crate) needs_helm_4: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum Action {
    Compute(fn(&mut Context, Args) -> Outcome),
    /// Evaluates arguments only until one has this truth.
    StopAt(bool),
    Include,
    Tpl,
}

const fn function(
    names: &'static [&'static str],
    params: &'static [Param],
    compute: fn(&mut Context, Args) -> Outcome,
) -> Function {
    special(names, params, Action::Compute(compute))
}

const fn special(names: &'static [&'static str], params: &'static [Param], action: Action) -> Function {
    Function { names, params, rest: None, action, needs_helm_4: false }
}

impl Function {
    const fn variadic(self, rest: Param) -> Self {
        Self { rest: Some(rest), ..self }
    }

    const fn only_helm_4(self) -> Self {
        Self { needs_helm_4: true, ..self }
    }
}

static TABLES: [&[Function]; 19] = [
    builtin::FUNCTIONS,
    case::FUNCTIONS,
    compare::FUNCTIONS,
    crypto::FUNCTIONS,
    crypto::certificate::FUNCTIONS,
    date::FUNCTIONS,
    dict::FUNCTIONS,
    encoding::FUNCTIONS,
    expiry::FUNCTIONS,
    helm::FUNCTIONS,
    json::FUNCTIONS,
    list::FUNCTIONS,
    math::FUNCTIONS,
    random::FUNCTIONS,
    regex::FUNCTIONS,
    text::FUNCTIONS,
    toml::FUNCTIONS,
    version::FUNCTIONS,
    yaml::FUNCTIONS,
];

static BY_NAME: LazyLock<HashMap<&[u8], FunctionId>> = LazyLock::new(|| {
    let mut by_name = HashMap::with_capacity_and_hasher(400, Default::default());
    for id in FunctionId::all() {
        by_name.extend(id.function().names.iter().map(|name| (name.as_bytes(), id)));
    }
    by_name
});

/// Where a function is in the tables.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FunctionId {
    table: u8,
    row: u8,
}

impl FunctionId {
    fn all() -> impl Iterator<Item = FunctionId> {
        (0..).zip(TABLES).flat_map(|(table, rows)| (0..).zip(rows).map(move |(row, _)| FunctionId { table, row }))
    }

    #[inline]
    pub(crate) fn find(name: &[u8]) -> Option<FunctionId> {
        BY_NAME.get(name).copied()
    }

    #[inline]
    pub(crate) fn function(self) -> &'static Function {
        &TABLES[usize::from(self.table)][usize::from(self.row)]
    }
}

/// The name of every function that templates can call under this Helm.
pub fn function_names(helm: HelmVersion) -> impl Iterator<Item = &'static str> {
    let offered = FunctionId::all()
        .map(FunctionId::function)
        .filter(move |function| helm == HelmVersion::V4 || !function.needs_helm_4);
    offered.flat_map(|function| function.names).copied()
}

/// Lets a function that hides failures hide all but a limit.
fn unless_invalid<T>(outcome: Result<T, Fault>) -> Result<Option<T>, Fault> {
    match outcome {
        Err(Fault::Invalid(_)) => Ok(None),
        outcome => outcome.map(Some),
    }
}
