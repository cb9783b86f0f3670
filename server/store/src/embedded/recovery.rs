//! Checks what sled has recovered, since it drops what it cannot read without a word (guard 5).

use super::fault::Fault;
use super::layout::{ALL_HEADS, Head, TALLY_KEY, Tally, pieces_after};
use super::snapshot::{Snapshot, reclaiming};

/// Reads every value to prove that the tree holds exactly what was committed, then discards the start of a
/// commit that was cut short. Returns the tally, and the size of all values.
pub(super) fn recover(tree: &sled::Tree, marked_version: u64) -> Result<(Tally, u64), Fault> {
    let record =
        tree.get(TALLY_KEY)?.ok_or_else(|| Fault::damaged("`sled/db` has lost its contents"))?;
    let tally = Tally::decode(&record)?;
    let version = tally.version;
    if version < marked_version {
        return Err(Fault::damaged(format!(
            "it reached change {marked_version}, but now ends at change {version}"
        )));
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
