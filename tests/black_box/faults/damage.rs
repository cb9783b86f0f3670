//! A folder with a file cut short or a bit flipped is refused, unless the harm missed all its data.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use super::noise;
use crate::harness::*;

type Files = BTreeMap<PathBuf, Vec<u8>>;

/// A killed server's folder, with a checkpoint, reused space, and data on both sides of a restart.
async fn used_folder() -> Server {
    let mut server =
        Server::launch(Folder::new(), &["serve", "--retention-bytes", "1MiB"], &[]).await;
    let mut random = fastrand::Rng::with_seed(1);
    let mut enqueue = async |server: &Server, handler| {
        let sizes = [100, 200, 3000, 50_000];
        let runs = sizes.map(|bytes| NewRun::new(handler).payload(noise(&mut random, bytes)));
        server.client.enqueue_all(runs).await.unwrap()
    };
    let worker = server.raw_worker(1).await;
    for round in 0..50 {
        for _ in enqueue(&server, "h").await {
            worker.complete_next().await;
        }
        if round % 10 == 0 {
            enqueue(&server, "waiting").await;
        }
    }
    server.process.kill();

    // From here on nothing is trimmed, so every start shows the same.
    let server = Server::launch(server.folder, &["serve"], &[]).await;
    for _ in 0..5 {
        enqueue(&server, "waiting").await;
    }
    server
}

async fn everything(server: &Server) -> (Vec<proto::Run>, Vec<proto::Event>) {
    let mut runs = server.runs("").await;
    for run in runs.iter_mut().filter(|run| run.state() == State::Waiting) {
        *run = proto::Run { wait_reason: 0, ..server.run(&run.id).await };
    }
    let mut events = server.history().await;
    events.retain(|event| !event.run.is_empty());
    (runs, events)
}

fn read_files(folder: &Path) -> Files {
    let mut files = Files::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            files.extend(read_files(&path));
        } else {
            files.insert(path.clone(), fs::read(path).unwrap());
        }
    }
    files
}

fn write_files(folder: &Path, files: &Files) {
    fs::remove_dir_all(folder).unwrap();
    for (path, bytes) in files {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
}

/// Harms one file, or cuts them all short as an interrupted copy might. Says what it did.
fn harm(files: &mut Files, round: usize, random: &mut fastrand::Rng) -> String {
    let targets = ["format", "high-water", "redo", "conf", "snap", "db", "db", "db", "db", ""];
    let (target, cuts) = (targets[round / 2 % targets.len()], round.is_multiple_of(2));
    let is_target = |path: &Path| path.file_name().unwrap().to_str().unwrap().starts_with(target);
    let mut done = Vec::new();
    for (path, bytes) in files.iter_mut().filter(|(path, _)| is_target(path)) {
        let mut at = random.usize(..bytes.len());
        if cuts {
            bytes.truncate(at);
        } else {
            // A flip in the header of one of sled's segments hides all of it.
            if bytes.len() > MIB && random.u8(..4) == 0 {
                at = at / MIB * MIB + at % 20;
            }
            bytes[at] ^= 1 << random.u8(..8);
        }
        done.push(format!("{} {} at {at}", if cuts { "cut" } else { "flipped" }, path.display()));
    }
    assert!(!done.is_empty(), "there is no file {target}");
    done.join(", ")
}

/// What the server said if it refused to start.
async fn refusal(server: &mut Server) -> Option<String> {
    server.process = Process::start(&mut server.revival());
    let process = &mut server.process;
    until("a verdict", async || process.has_exited() || process.stdout().contains("listening"))
        .await;
    if process.has_exited() { Some(process.finish().await.failure(1)) } else { None }
}

async fn refused_or_whole(rounds: usize) {
    let mut server = used_folder().await;
    let (expected, data) = (everything(&server).await, server.folder.path("data"));
    server.process.kill();
    let original = read_files(&data);

    let (mut random, mut refused) = (fastrand::Rng::with_seed(2), 0);
    for round in 0..rounds {
        let mut files = original.clone();
        let harm = harm(&mut files, round, &mut random);
        write_files(&data, &files);
        let Some(message) = refusal(&mut server).await else {
            assert!(everything(&server).await == expected, "{harm}: it opened with other contents");
            server.process.kill();
            continue;
        };
        refused += 1;
        // A flip can make the format's number a higher one.
        let advice = ["belfry restore FILE", "run the newer Belfry"];
        assert!(advice.iter().any(|advice| message.contains(advice)), "{harm}: {message}");
        assert!(read_files(&data) == files, "{harm}: the refusal changed the folder");
        assert!(refusal(&mut server).await.is_some(), "{harm}: it opened at the second try");
    }
    println!("{refused} of {rounds} were refused, and the rest were whole");
    assert!(refused > rounds / 4);
}

#[tokio::test]
async fn a_harmed_folder_is_refused_or_whole() {
    refused_or_whole(20).await;
}

#[tokio::test]
#[ignore = "takes a minute"]
async fn soak_of_900_harmed_folders() {
    refused_or_whole(900).await;
}
