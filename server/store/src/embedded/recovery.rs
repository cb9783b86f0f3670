//! Checks what sled has recovered, since it drops what it cannot read without a word (guard 5).

use super::fault::Fault;
use super::layout::{ALL_HEADS, Head, TALLY_KEY, Tally, pieces_after};
use super::plan::Plan;
use super::snapshot::{Snapshot, reclaiming};

/// Applies those of the redo log's plans that sled had not flushed. Then reads every value to prove that the
/// tree holds exactly what was committed, and discards the start of a commit that was cut short. Returns the
/// tally, and the size of all values.
pub(super) fn recover(
    tree: &sled::Tree,
    recent: Vec<Plan>,
    marked_version: u64,
) -> Result<(Tally, u64), Fault> {
    let mut tally = read_tally(tree)?;
    for plan in reclaiming(recent.into_iter()) {
        if plan.after > tally.version {
            return Err(ends_early(plan.after, tally.version));
        } else if plan.after == tally.version {
            plan.apply(tree)?;
            tally = read_tally(tree)?;
        }
    }
    let version = tally.version;
    if version < marked_version {
        return Err(ends_early(marked_version, version));
    }

    let snapshot = Snapshot { tree, version };
    let (mut found, mut live_bytes) = (Tally::empty_at(version), 0);
    let mut uncommitted = Vec::new();
    for entry in reclaiming(tree.range(ALL_HEADS)) {
        let (key, record) = entry?;
        let (head, _) = Head::decode(&record)?;
        if head.version > version {
            uncommitted.push(Ok(key));
        } else {
            snapshot.value(&key, &record)?;
            found.add(head);
            live_bytes += head.stored_bytes(&key);
        }
    }
    if found != tally {
        return Err(Fault::damaged("its values do not add up to what was committed"));
    }

    for key in uncommitted.into_iter().chain(tree.range(pieces_after(version)).keys()) {
        tree.remove(key?)?;
    }
    Ok((tally, live_bytes))
}

fn read_tally(tree: &sled::Tree) -> Result<Tally, Fault> {
    let record = tree.get(TALLY_KEY)?;
    Tally::decode(&record.ok_or_else(|| Fault::damaged("`sled/db` has lost its contents"))?)
}

fn ends_early(reached: u64, version: u64) -> Fault {
    Fault::damaged(format!("it reached change {reached}, but now ends at change {version}"))
}
