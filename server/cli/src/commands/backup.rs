//! `belfry backup`

use std::{
    fs::File,
    io::{BufReader, ErrorKind, Write},
    path::{Path, PathBuf},
};

use anyhow::Context;
use belfry_client::{Client, Error, TryStreamExt};
use belfry_node::backup;
use bytesize::ByteSize;
use tempfile::NamedTempFile;

use crate::{connection::Connection, exit::BadInput, signals::StopSignals, text};

const TRIES: u32 = 3;

#[derive(clap::Args)]
pub struct Args {
    /// Where to save it. An earlier backup there is replaced once the new one is whole
    file: PathBuf,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    // Ending in good order removes the unfinished file.
    let saved = StopSignals::listen()?.unless_stopped(save(args)).await;
    saved.context("stopped; no backup was made")?
}

async fn save(Args { file, connection }: Args) -> anyhow::Result<()> {
    // What a link points to is replaced, and not the link.
    let place = file.canonicalize().or_else(|_| std::path::absolute(&file))?;
    let cannot_write = || format!("cannot write {}", file.display());
    if !may_replace(&file).with_context(cannot_write)? {
        let message = format!("{} exists and is not a backup; choose another name", file.display());
        return Err(BadInput(message).into());
    }
    let client = connection.open().await?;
    let folder = place.with_file_name("");
    let mut tries = 1..TRIES;
    let saved = loop {
        let mut unfinished = NamedTempFile::new_in(&folder).with_context(cannot_write)?;
        match download(&client, &mut unfinished).await {
            Err(error) if is_passing(&error) && tries.next().is_some() => {
                text::remark(&format!("Starting again: {error}"));
            }
            outcome => break outcome.map(|()| unfinished).context("no backup was made")?,
        }
    };
    let time = backup::check_file(saved.path())?;
    let size = ByteSize(saved.as_file().metadata()?.len());
    saved.persist(&place).with_context(cannot_write)?;
    File::open(&folder).and_then(|folder| folder.sync_all()).with_context(cannot_write)?;
    Ok(text::print(&format!("Saved the server as of {time:.0} in {} ({size})", file.display()))?)
}

async fn download(client: &Client, file: &mut NamedTempFile) -> anyhow::Result<()> {
    let mut pieces = client.backup().await?;
    while let Some(piece) = pieces.try_next().await? {
        file.write_all(&piece)?;
    }
    Ok(file.as_file().sync_all()?)
}

fn is_passing(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(Error::Unavailable(_)))
}

/// A slip of the finger must not cost a job file, nor put a file in the place of a device.
fn may_replace(path: &Path) -> std::io::Result<bool> {
    match path.metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(true),
        Ok(found) if !found.is_file() => Ok(false),
        found => {
            Ok(found?.len() == 0 || backup::starts_as_backup(BufReader::new(File::open(path)?)))
        }
    }
}
