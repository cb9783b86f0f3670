//! Tells the engine when the store is short of room, since the engine looks at no disk.

use super::Tenure;

#[derive(Default)]
pub(super) struct RoomWatch {
    /// What the engine was last told.
    reason: Option<String>,
}

impl RoomWatch {
    /// Calls that arrive after this are judged by what it finds.
    pub fn look(&mut self, tenure: &Tenure) {
        let reason = tenure.journal().shortage().map(|shortage| shortage.reason);
        if reason != self.reason {
            self.reason = reason.clone();
            tenure.submit(|engine| engine.set_store_shortage(reason), |()| ());
        }
    }
}
