//! One direction of a connection. Like TCP it keeps order, so it loses only from the end.

use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
};

use tokio::{
    sync::Notify,
    time::{Instant, sleep_until},
};

pub struct Pipe<T> {
    /// Each with the earliest time at which it may arrive.
    on_its_way: RefCell<VecDeque<(Instant, T)>>,
    sent: Notify,
    is_cut: Cell<bool>,
}

impl<T> Default for Pipe<T> {
    fn default() -> Self {
        Self { on_its_way: RefCell::default(), sent: Notify::new(), is_cut: Cell::new(false) }
    }
}

impl<T> Pipe<T> {
    pub fn send(&self, arrival: Instant, message: T) {
        if !self.is_cut.get() {
            self.on_its_way.borrow_mut().push_back((arrival, message));
            self.sent.notify_one();
        }
    }

    /// Loses all but the first `kept` of what is on its way, and all that follows `last`.
    pub fn cut(&self, kept: u64, last: Option<(Instant, T)>) {
        self.on_its_way.borrow_mut().truncate(kept as usize);
        if let Some((arrival, message)) = last {
            self.send(arrival, message);
        }
        self.is_cut.set(true);
    }

    pub async fn receive(&self) -> T {
        loop {
            let has_come = |(arrival, _): &mut (Instant, T)| *arrival <= Instant::now();
            if let Some((_, message)) = self.on_its_way.borrow_mut().pop_front_if(has_come) {
                return message;
            }
            let next = self.on_its_way.borrow().front().map(|(arrival, _)| *arrival);
            match next {
                Some(arrival) => sleep_until(arrival).await,
                None => self.sent.notified().await,
            }
        }
    }
}
