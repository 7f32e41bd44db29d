//! Which clusters a command means.

use aloft_api::{Cluster, ClusterQuery};

use crate::{
    client::Client,
    completion::cluster_names,
    error::{Error, Result},
    output::{Printer, text::list},
};

/// The clusters of a command that changes them.
#[derive(clap::Args)]
pub(crate) struct Selection {
    /// Names or globs.
    #[arg(add = cluster_names())]
    clusters: Vec<String>,
    /// All of your clusters.
    #[arg(short, long)]
    all: bool,
}

/// The same, for a command that may reach other users' clusters.
#[derive(clap::Args)]
pub(crate) struct SharedSelection {
    #[command(flatten)]
    own: Selection,
    /// Every user's clusters.
    #[arg(short = 'u', long)]
    all_users: bool,
}

impl SharedSelection {
    pub(crate) async fn resolve(&self, printer: &Printer, client: &Client) -> Result<Vec<Cluster>> {
        self.own.resolve(printer, client, self.all_users).await
    }
}

impl Selection {
    pub(crate) fn is_empty(&self) -> bool {
        self.clusters.is_empty() && !self.all
    }

    /// Names that match nothing get a warning, so that a script can clean up twice.
    pub(crate) async fn resolve(
        &self,
        printer: &Printer,
        client: &Client,
        all_users: bool,
    ) -> Result<Vec<Cluster>> {
        let everything = self.all || all_users;
        if self.clusters.is_empty() && !everything {
            return Err(Error::usage("No cluster is named")
                .with_hint("Give names or globs (see `sky status`), or pass `--all`"));
        }
        if everything && !self.clusters.is_empty() {
            printer.warning("Clusters are named, but the flag for all of them takes effect");
        }
        let query = query(if everything { &[] } else { &self.clusters }, all_users);
        let mut found = client.clusters(&query).await?;
        // A cluster that the server keeps is meant only when it is named in full.
        let is_kept = |it: &mut Cluster| it.steward.is_some() && !self.clusters.contains(&it.name);
        let kept: Vec<_> = found.extract_if(.., is_kept).map(|cluster| cluster.name).collect();
        if !everything {
            warn_of_unmatched(printer, &self.clusters, &found);
        } else if let [first, others @ ..] = &kept[..] {
            let more = if others.is_empty() {
                String::new()
            } else {
                format!(" and {} more", others.len())
            };
            printer.warning(format_args!(
                "Leaving out `{first}`{more}: the clusters of controllers, managed jobs, pools and \
                 services must be named in full"
            ));
        } else if found.is_empty() {
            printer.line("No existing clusters.");
        }
        Ok(found)
    }
}

/// The clusters that match `patterns`; without any, those of the caller or of `all_users`.
pub(crate) fn query(patterns: &[String], all_users: bool) -> ClusterQuery {
    ClusterQuery { names: (!patterns.is_empty()).then(|| patterns.join(",")), all_users }
}

/// Returns whether every pattern matched.
pub(crate) fn warn_of_unmatched(printer: &Printer, patterns: &[String], found: &[Cluster]) -> bool {
    let names: Vec<_> = found.iter().map(|cluster| cluster.name.as_str()).collect();
    let unmatched: Vec<_> = (patterns.iter().flat_map(|pattern| pattern.split(',')))
        .filter(|pattern| !names.contains(pattern) && !glob_matches_any(pattern, &names))
        .collect();
    if !unmatched.is_empty() {
        printer.warning(format_args!("Cluster(s) not found: {}", list(&unmatched)));
    }
    unmatched.is_empty()
}

fn glob_matches_any(pattern: &str, names: &[&str]) -> bool {
    let glob = globset::Glob::new(pattern).map(|glob| glob.compile_matcher());
    glob.is_ok_and(|glob| names.iter().any(|name| glob.is_match(name)))
}

/// Keeps the items that match any pattern, or all if there is none. A pattern that matches nothing
/// gets a warning, so that a script can clean up twice.
pub(crate) fn keep_matching<T>(
    printer: &Printer,
    noun: &str,
    items: &mut Vec<T>,
    name: impl Fn(&T) -> &String,
    patterns: &[String],
) -> Result<()> {
    let warn = |pattern: &str| printer.warning(format_args!("{noun} {pattern} not found."));
    retain_by_globs(items, name, patterns, warn)
        .map_err(|error| Error::usage(format!("Bad {} name: {error}", noun.to_lowercase())))
}

/// The same, for a caller that words its own messages.
pub(crate) fn retain_by_globs<T>(
    items: &mut Vec<T>,
    name: impl Fn(&T) -> &String,
    patterns: &[String],
    on_unmatched: impl Fn(&str),
) -> std::result::Result<(), globset::Error> {
    let mut globs = Vec::new();
    for pattern in patterns {
        let glob = globset::Glob::new(pattern)?.compile_matcher();
        if !items.iter().any(|item| glob.is_match(name(item))) {
            on_unmatched(pattern);
        }
        globs.push(glob);
    }
    items.retain(|item| globs.is_empty() || globs.iter().any(|glob| glob.is_match(name(item))));
    Ok(())
}
