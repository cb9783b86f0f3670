//! Names for the triggers that a job file leaves unnamed.
//!
//! The server knows a trigger by its name, and keeps its pause, its phase and its spent slots
//! under it. A name by position would hand those to a neighbour when the list is reordered, and a
//! name made from the schedule would lose them on an edit. So names follow the stored job.

use belfry_client::proto::Trigger;
use belfry_proto::DEFAULT_NAME as ONLY;

const NUMBERED: &str = "trigger-";

/// The name that the server knows a trigger by.
pub fn effective(trigger: &Trigger) -> &str {
    if trigger.name.is_empty() { ONLY } else { &trigger.name }
}

/// Names each unnamed trigger after the `stored` one that it equals, or with its timing, or else after a leftover
/// one of its kind, which it is taken to be an edit of.
pub fn assign(triggers: &mut [Trigger], stored: &[Trigger]) {
    let is_free = |name: &str, triggers: &[Trigger]| triggers.iter().all(|t| t.name != name);
    let unnamed: Vec<_> = (0..triggers.len()).filter(|&i| triggers[i].name.is_empty()).collect();

    let likenesses: [fn(&Trigger, &Trigger) -> bool; 4] = [
        |a, b| *a == Trigger { name: String::new(), ..b.clone() },
        |a, b| (&a.schedule, a.start_time, a.end_time) == (&b.schedule, b.start_time, b.end_time),
        |a, b| a.schedule == b.schedule,
        |a, b| {
            let kind = |trigger: &Trigger| trigger.schedule.as_ref().map(std::mem::discriminant);
            kind(a) == kind(b)
        },
    ];
    for alike in likenesses {
        for old in stored {
            let name = effective(old);
            let heir =
                unnamed.iter().find(|&&i| triggers[i].name.is_empty() && alike(&triggers[i], old));
            if let Some(&heir) = heir
                && (name == ONLY || name.starts_with(NUMBERED))
                && is_free(name, triggers)
            {
                triggers[heir].name = name.into();
            }
        }
    }

    if let [only] = triggers {
        if unnamed == [0] && only.name == ONLY {
            only.name.clear();
        }
        return;
    }
    let mut names = (1..).map(|number| format!("{NUMBERED}{number}"));
    for index in unnamed {
        if triggers[index].name.is_empty() {
            let name = names.find(|name| is_free(name, triggers) && is_free(name, stored));
            triggers[index].name = name.unwrap_or_default();
        }
    }
}

#[cfg(test)]
mod tests {
    use belfry_client::proto::{Cron, trigger::Schedule};

    use super::*;

    /// Applies each list of crons in turn, and returns the names in the last.
    fn names_after(versions: &[&[&str]]) -> Vec<String> {
        let mut stored = Vec::new();
        for version in versions {
            let cron = |text: &&str| Cron { expression: text.to_string(), ..Cron::default() };
            let trigger =
                |cron| Trigger { schedule: Some(Schedule::Cron(cron)), ..Trigger::default() };
            let mut triggers: Vec<_> = version.iter().map(cron).map(trigger).collect();
            assign(&mut triggers, &stored);
            stored = triggers;
        }
        stored.into_iter().map(|trigger| trigger.name).collect()
    }

    #[test]
    fn an_only_trigger_stays_unnamed_through_edits() {
        assert_eq!(names_after(&[&["a"], &["a"], &["b"]]), [""]);
    }

    #[test]
    fn reordered_triggers_keep_their_names() {
        assert_eq!(names_after(&[&["a", "b"], &["b", "a"]]), ["trigger-2", "trigger-1"]);
    }

    #[test]
    fn a_trigger_keeps_its_name_when_others_come_and_go() {
        assert_eq!(names_after(&[&["a"], &["b", "a"]]), ["trigger-1", "default"]);
        assert_eq!(names_after(&[&["a", "b"], &["b"], &["b"]]), ["trigger-2"]);
    }

    #[test]
    fn triggers_with_one_timing_are_told_apart_by_the_rest() {
        let with =
            |calendar: &str| Trigger { calendars: vec![calendar.into()], ..Trigger::default() };
        let (mut stored, mut reordered) = ([with("a"), with("b")], [with("b"), with("a")]);
        assign(&mut stored, &[]);
        assign(&mut reordered, &stored);
        assert_eq!(reordered.map(|trigger| trigger.name), ["trigger-2", "trigger-1"]);
    }

    #[test]
    fn an_edited_trigger_keeps_its_name() {
        assert_eq!(names_after(&[&["a", "b"], &["c", "a"]]), ["trigger-2", "trigger-1"]);
    }
}
