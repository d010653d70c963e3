//! `opwright status`

use std::collections::HashMap;
use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use futures_util::future::join_all;
use opwright_cluster::{Catalog, Changes, Client, Detail, Discovery, Name, Query, Resource, Scope, Subscription};
use opwright_cluster_version::{GROUP, KIND, VERSION_NAME};
use opwright_manifest::{items, split_api_version, text};
use serde::Serialize;
use tokio::sync::Notify;

use crate::connection::{self, ConnectionArgs};
use crate::output::Palette;
use crate::tree::{self, Tree};

/// Changes come in bursts, and one reading serves a burst.
const SHORTEST_PAUSE: Duration = Duration::from_millis(200);
/// For what no watch reports: events, and kinds that the user may read but not watch.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

#[derive(clap::Args)]
pub struct Args {
    /// The resource, or a kind to list. KIND may be a kind, a plural or a short name, followed by .GROUP if need be
    #[arg(value_name = "KIND[/NAME]")]
    resource: String,
    /// The name, where it is not joined to the kind
    #[arg(hide = true)]
    name: Option<String>,
    /// The resource's namespace [default: the context's]
    #[arg(short, long)]
    namespace: Option<String>,
    /// List the kind's resources in all namespaces
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
    /// Print it again whenever it changes, until the resource is deleted
    #[arg(short, long)]
    watch: bool,
    #[arg(short, long, value_enum, default_value = "tree", value_name = "FORMAT")]
    output: Format,
    #[command(flatten)]
    connection: ConnectionArgs,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Tree,
    /// With --watch, one line for each change
    Json,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (kind, name) = match (args.resource.split_once('/'), &args.name) {
        (Some((kind, name)), None) if !kind.is_empty() && !name.is_empty() => (kind, name),
        (None, Some(name)) if !name.is_empty() => (args.resource.as_str(), name.as_str()),
        (None, None) if is_cluster_version(&args.resource) => (args.resource.as_str(), VERSION_NAME),
        (None, None) if !args.resource.is_empty() => (args.resource.as_str(), ""),
        _ => return Err(crate::cli::wrong_call("expected KIND or KIND/NAME, such as cache/demo")),
    };
    match name {
        "" => connection::block_on(list(&args, kind))?,
        _ if args.all_namespaces && !is_cluster_version(kind) => {
            return Err(crate::cli::wrong_call("--all-namespaces lists a kind, so it takes no NAME"));
        }
        _ => connection::block_on(show(&args, kind, name))?,
    }
    Ok(ExitCode::SUCCESS)
}

/// There is only one, so it needs no name.
fn is_cluster_version(kind: &str) -> bool {
    kind.split('.').next().is_some_and(|word| word.trim_end_matches('s').eq_ignore_ascii_case(KIND))
}

async fn show(args: &Args, kind: &str, name: &str) -> anyhow::Result<()> {
    let client = args.connection.connect().await?;
    let discovery = Discovery::start(client.clone()).await?;
    let mut name = Name::new(args.namespace.as_deref().unwrap_or(client.default_namespace()), name);
    let resource = find_kind(&client, &discovery.catalog(), kind, &name).await?;
    if !resource.namespaced {
        name = Name::new("", &name.name);
    }
    let read = async || -> anyhow::Result<Option<Tree>> {
        let Some(object) = client.get(&resource, &name, Detail::Full).await? else { return Ok(None) };
        if resource.group == GROUP && resource.kind == KIND {
            return Ok(Some(tree::platform::read(&client, &object).await));
        }
        Ok(Some(tree::read(&client, &*discovery.no_older_than(LONGEST_PAUSE).await?, &object).await))
    };

    let mut shown = read().await?.with_context(|| format!("there is no {} {name}", resource.kind))?;
    print(args, &shown, |palette| shown.draw(palette))?;
    if !args.watch {
        return Ok(());
    }
    let mut watches = Watches::new(&client);
    loop {
        watches.follow_tree(&discovery.catalog(), &shown).await;
        watches.wait_for_change().await;
        match read().await {
            Ok(Some(tree)) if tree == shown => {}
            Ok(Some(tree)) => {
                print(args, &tree, |palette| tree.draw(palette))?;
                shown = tree;
            }
            Ok(None) => return Ok(writeln!(io::stderr(), "{} {name} was deleted", resource.kind)?),
            Err(error) => crate::output::warn(format!("{error}; trying again")),
        }
    }
}

async fn list(args: &Args, kind: &str) -> anyhow::Result<()> {
    let client = args.connection.connect().await?;
    let catalog = Discovery::start(client.clone()).await?.catalog();
    let home = if args.all_namespaces { "" } else { args.namespace.as_deref().unwrap_or(client.default_namespace()) };
    let resource = find_kind(&client, &catalog, kind, &Name::new(home, "")).await?;
    let query = all_in(&resource, home, Detail::Full);
    let read = async || -> anyhow::Result<Vec<Tree>> {
        let mut resources = Vec::new();
        client.list_each(&query, usize::MAX, |object| resources.push(tree::summary(&object))).await?;
        Ok(resources)
    };
    let print = |resources: &[Tree]| {
        print(args, &resources, |palette| tree::draw_list(resources, home, palette))?;
        if resources.is_empty() && args.output == Format::Tree {
            let place = if query.namespace.is_empty() { String::new() } else { format!(" in the namespace {home}") };
            crate::output::tell(format_args!("There is no {}{place}", resource.kind));
        }
        anyhow::Ok(())
    };

    let mut shown = read().await?;
    print(&shown)?;
    if !args.watch {
        return Ok(());
    }
    let mut watches = Watches::new(&client);
    watches.follow(&resource, &query.namespace).await;
    loop {
        watches.wait_for_change().await;
        match read().await {
            Ok(resources) if resources == shown => {}
            Ok(resources) => {
                print(&resources)?;
                shown = resources;
            }
            Err(error) => crate::output::warn(format!("{error}; trying again")),
        }
    }
}

fn print(args: &Args, shown: &impl Serialize, draw: impl FnOnce(Palette) -> String) -> anyhow::Result<()> {
    let text = match (args.output, args.watch) {
        (Format::Json, true) => serde_json::to_string(shown)? + "\n",
        (Format::Json, false) => serde_json::to_string_pretty(shown)? + "\n",
        (Format::Tree, true) if io::stdout().is_terminal() => CLEAR_SCREEN.to_owned() + &draw(Palette::of_stdout()),
        (Format::Tree, true) => draw(Palette::of_stdout()) + "\n",
        (Format::Tree, false) => draw(Palette::of_stdout()),
    };
    Ok(io::stdout().write_all(text.as_bytes())?)
}

/// Where several groups have a kind of that name, the one that has the object is meant.
async fn find_kind(client: &Client, catalog: &Catalog, written: &str, name: &Name) -> anyhow::Result<Arc<Resource>> {
    let lower_case = written.to_lowercase();
    let (word, group) = lower_case.split_once('.').unwrap_or((&lower_case, ""));
    let in_group = |r: &&Arc<Resource>| ["", &r.group, &format!("{}.{}", r.version, r.group)].contains(&group);
    let is_named = |r: &&Arc<Resource>| r.plural == word || r.kind.eq_ignore_ascii_case(word);
    let mut found: Vec<_> = catalog.resources().filter(in_group).filter(is_named).collect();
    if found.is_empty() {
        let definitions = definitions_with_short_name(client, word).await;
        let is_defined = |r: &&Arc<Resource>| definitions.contains(&format!("{}.{}", r.plural, r.group));
        found = catalog.resources().filter(in_group).filter(is_defined).collect();
    }
    // The stable sort leaves each group's preferred version first.
    found.sort_by_key(|resource| &resource.group);
    found.dedup_by_key(|resource| &resource.group);
    ensure!(!found.is_empty(), "the cluster serves no kind `{written}`");
    if let [resource] = found[..] {
        return Ok(resource.clone());
    }
    let answers = join_all(found.iter().map(|resource| holds(client, resource, name))).await;
    let holding: Vec<_> = found.iter().zip(answers).filter(|(_, holds)| *holds).collect();
    if let [(resource, _)] = holding[..] {
        return Ok(Arc::clone(resource));
    }
    let choices: Vec<_> = found.iter().map(|resource| format!("{}.{}", resource.plural, resource.group)).collect();
    bail!(
        "{} of {} has {}",
        if holding.is_empty() { "none" } else { "more than one" },
        choices.join(", "),
        if name.name.is_empty() { "objects there".to_owned() } else { format!("an object {name}") }
    )
}

/// An empty name stands for any.
async fn holds(client: &Client, resource: &Arc<Resource>, name: &Name) -> bool {
    match name.name.as_str() {
        "" => client.list(&all_in(resource, &name.namespace, Detail::Metadata)).await.is_ok_and(|all| !all.is_empty()),
        _ => matches!(client.get(resource, name, Detail::Metadata).await, Ok(Some(_))),
    }
}

fn all_in(resource: &Arc<Resource>, namespace: &str, detail: Detail) -> Query {
    let namespace = if resource.namespaced { namespace } else { "" };
    Query { resource: resource.clone(), namespace: namespace.to_owned(), labels: String::new(), detail }
}

/// Empty for a user who may not list definitions.
async fn definitions_with_short_name(client: &Client, word: &str) -> Vec<String> {
    let resource = Arc::new(Resource::crds());
    let query = Query { resource, namespace: String::new(), labels: String::new(), detail: Detail::Full };
    let mut names = Vec::new();
    let listed = client.list_each(&query, usize::MAX, |definition| {
        if items(&definition["spec"]["names"]["shortNames"]).iter().any(|short| short == word) {
            names.push(text(&definition["metadata"]["name"]).to_owned());
        }
    });
    listed.await.ok();
    names
}

/// A watch for each kind and namespace that the tree has had.
struct Watches {
    changes: Changes,
    changed: Arc<Notify>,
    subscriptions: HashMap<(Arc<Resource>, String), Subscription>,
}

impl Watches {
    fn new(client: &Client) -> Self {
        let changes = Changes::new(client.clone(), Scope::Namespace);
        Self { changes, changed: Arc::default(), subscriptions: HashMap::new() }
    }

    async fn follow_tree(&mut self, catalog: &Catalog, tree: &Tree) {
        for node in tree.nodes() {
            if let Some(resource) = catalog.preferred(split_api_version(&node.api_version).0, &node.kind) {
                self.follow(resource, &node.namespace).await;
            }
        }
    }

    async fn follow(&mut self, resource: &Arc<Resource>, namespace: &str) {
        let key = (resource.clone(), namespace.to_owned());
        if !self.subscriptions.contains_key(&key) {
            let changed = self.changed.clone();
            let wake = Arc::new(move || changed.notify_one());
            self.subscriptions.insert(key, self.changes.subscribe(resource, Name::new(namespace, ""), wake).await);
            // Something may have changed before the watch began.
            self.changed.notify_one();
        }
    }

    async fn wait_for_change(&self) {
        tokio::time::timeout(LONGEST_PAUSE, self.changed.notified()).await.ok();
        tokio::time::sleep(SHORTEST_PAUSE).await;
    }
}
