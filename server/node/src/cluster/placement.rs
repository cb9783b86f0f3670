//! Which node a namespace goes to. A node's load is the number of its namespaces.

use belfry_store::postgres::NodeId;

use super::Roster;
use crate::catalog::Contents;

/// Gives each namespace that has no owner to the least loaded node. A deleted one needs an owner
/// too, to erase it.
pub(super) fn of_unowned<'a>(roster: &Roster, catalog: &'a Contents) -> Vec<(&'a str, NodeId)> {
    let names = catalog.namespaces.keys().filter(|name| !roster.owners.of.contains_key(*name));
    let unowned: Vec<&String> = names.collect();
    if unowned.is_empty() {
        return Vec::new();
    }
    let mut shares = shares(roster, catalog);
    let place = |name: &'a String| {
        let (node, share) = shares.iter_mut().min_by_key(|(_, share)| share.len())?;
        share.push(name);
        Some((name.as_str(), *node))
    };
    unowned.into_iter().filter_map(place).collect()
}

/// The fewest namespaces that must move for no node to have two more than another.
pub(super) fn surplus(roster: &Roster, catalog: &Contents) -> Vec<String> {
    let mut shares: Vec<_> = shares(roster, catalog).into_iter().map(|(_, share)| share).collect();
    let mut moving = Vec::new();
    loop {
        shares.sort_by_key(Vec::len);
        match &mut shares[..] {
            [least, .., most] if most.len() > least.len() + 1 => {
                least.extend(most.pop().inspect(|name| moving.push((*name).to_owned())));
            }
            _ => return moving,
        }
    }
}

fn shares<'a>(roster: &Roster, catalog: &'a Contents) -> Vec<(NodeId, Vec<&'a str>)> {
    let share = |node| {
        let names = catalog.live_namespaces().map(|(name, _)| name);
        names.filter(|name| roster.settled_owner(name) == Some(node)).collect()
    };
    roster.alive.iter().map(|&node| (node, share(node))).collect()
}

#[cfg(test)]
mod tests {
    use belfry_store::postgres::Ownership;

    use super::*;

    fn loads(roster: &Roster, catalog: &Contents) -> Vec<usize> {
        shares(roster, catalog).iter().map(|(_, share)| share.len()).collect()
    }

    #[test]
    fn a_rebalance_evens_out_any_cluster_and_no_namespace_comes_back() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let (mut roster, mut catalog) = (Roster::empty(0), Contents::default());
            roster.alive = (0..random.i64(1..6)).collect();
            let names = (0..random.usize(0..30)).map(|number| format!("n{number}"));
            catalog.namespaces.extend(names.map(|name| (name, Default::default())));
            for name in catalog.namespaces.keys() {
                let node = random.i64(0..roster.alive.len() as i64) * random.i64(0..2);
                roster.owners.of.insert(name.clone(), Ownership { node, must_move: false });
            }

            let before = roster.owners.clone();
            let moving = surplus(&roster, &catalog);
            roster.owners.of.retain(|name, _| !moving.contains(name));
            for (name, node) in of_unowned(&roster, &catalog) {
                assert_ne!(before.of[name].node, node);
                roster.owners.of.insert(name.into(), Ownership { node, must_move: false });
            }
            let loads = loads(&roster, &catalog);
            assert_eq!(loads.iter().sum::<usize>(), catalog.namespaces.len());
            assert!(loads.iter().max().unwrap() - loads.iter().min().unwrap() <= 1, "{loads:?}");
            assert_eq!(surplus(&roster, &catalog), [""; 0]);
        }
    }
}
