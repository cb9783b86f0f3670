//! The engine on a clock that the tests move. `tests/scenarios/README.md` explains the scripts.

mod large;
mod notation;
mod random;
mod script;
mod workers;
mod world;

use std::{env, fs, path::Path};

use world::World;

#[test]
fn every_scenario_gives_its_recorded_output() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/scenarios");
    let mut files: Vec<_> =
        fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    files.retain(|path| path.extension().is_some_and(|extension| extension == "scenario"));
    assert!(!files.is_empty());

    let mut failures = Vec::new();
    for path in files {
        let recorded = fs::read_to_string(&path).unwrap();
        let played = play(&recorded);
        if env::var_os("BELFRY_RECORD").is_some() {
            fs::write(&path, &played).unwrap();
        } else if played != recorded {
            let same = recorded.lines().zip(played.lines()).take_while(|(a, b)| a == b).count();
            let (expected, got) = (recorded.lines().nth(same), played.lines().nth(same));
            let place = format!("{}:{}", path.display(), same + 1);
            failures.push(format!("{place}\n  expected {expected:?}\n  got      {got:?}"));
        }
    }
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}

/// The script with each command's output, indented, under it.
fn play(script: &str) -> String {
    let (mut world, mut played) = (World::new(), String::new());
    for line in script.lines().filter(|line| !line.starts_with(' ')) {
        played += &format!("{line}\n");
        if line.starts_with("== ") {
            world = World::new();
        } else if !line.is_empty() && !line.starts_with('#') {
            played.extend(world.play(line).iter().map(|output| format!("    {output}\n")));
        }
    }
    played
}

#[test]
fn a_restore_leaves_room_for_the_old_servers_fences_when_they_are_ahead_of_the_clock() {
    let mut world = World::new();
    let script = "schedule {name: j}; step-clock +1h; restart; worker w works 1s; run j; wait 2s; \
                  step-clock -1h; restore-backup 60s; w reconnects; run j; wait 31s";
    script.split("; ").for_each(|line| drop(world.play(line)));
    let mut fences: Vec<u64> = world.events.iter().map(|event| event.fence).collect();
    fences.retain(|&fence| fence > 0);
    fences.dedup();
    assert!(fences.len() == 2 && fences[1] - fences[0] > 60_000_000, "{fences:?}");
}
