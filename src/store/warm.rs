//! The histories of tasks whose calls are under way, so that their next steps on this node need not read them again.
//!
//! Entries never change, so a history that ends where the stored one does is the same.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use super::Tx;
use crate::domain::history::History;
use crate::domain::id::TaskId;

const MOST_WARM: usize = 128;

#[derive(Clone, Default)]
pub(super) struct Warm(Arc<Mutex<VecDeque<(TaskId, History)>>>);

impl Tx {
    /// Keeps the history for the task's next step, if this transaction commits.
    pub fn keep_warm(&mut self, task: TaskId, history: History) {
        // After a cut, it holds more than a read would give.
        if history.stretch().is_some_and(|(_, stretch)| stretch.past.from > history.start) {
            return;
        }
        let Warm(warm) = self.store.warm.clone();
        self.once_committed(move || {
            let mut warm = warm.lock().unwrap_or_else(PoisonError::into_inner);
            warm.push_front((task, history));
            warm.truncate(MOST_WARM);
        });
    }

    /// The history that was kept, if the glance shows that nothing was added to it.
    pub fn take_warm(&mut self, task: TaskId) -> Option<History> {
        let mut warm = self.store.warm.0.lock().unwrap_or_else(PoisonError::into_inner);
        let at = warm.iter().position(|(id, _)| *id == task)?;
        let (_, history) = warm.remove(at)?;
        self.has_seen(|it| it.task == task && it.history_end as usize == history.end()).then_some(history)
    }
}
