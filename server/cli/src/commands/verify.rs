//! `belfry verify`

use std::path::PathBuf;

use belfry_node::backup::{self, NamespaceSummary};

use crate::text;

#[derive(clap::Args)]
pub struct Args {
    /// A backup, which is unpacked under TMPDIR, or the data folder of a stopped server
    path: PathBuf,
}

pub fn run(Args { path }: Args) -> anyhow::Result<()> {
    let (kind, namespaces) = if path.is_dir() {
        ("data folder".into(), backup::verify_folder(&path)?)
    } else {
        (format!("backup of {:.0}", backup::check_file(&path)?), backup::verify_backup(&path)?)
    };
    text::print(&format!("{} is a sound {kind}", path.display()))?;
    Ok(namespaces.iter().try_for_each(|namespace| text::print(&describe(namespace)))?)
}

pub(super) fn describe(namespace: &NamespaceSummary) -> String {
    let jobs = text::count(namespace.jobs, "job");
    let runs = text::count(namespace.unfinished_runs, "unfinished run");
    format!("  {}: {jobs}, {runs}", namespace.name)
}
