//! What is due when, and what became of the last slots.

use anyhow::Result;
use serde_json::{Value, json};

use super::{Viewer, section};
use crate::domain::action::Done;
use crate::domain::schedule::{Schedule, ScheduleOrigin, Slot};
use crate::domain::text::{brief, code};
use crate::domain::wording;
use crate::memory::heard_in;
use crate::store::Tx;

const MOST_SCHEDULES: usize = 100;
const MOST_SLOTS: i64 = 10;

pub async fn schedules(tx: &mut Tx, viewer: &Viewer) -> Result<Done> {
    let mut schedules = tx.schedules(None).await?;
    schedules.retain(|it| match it.note {
        Some(_) => viewer.sees(&it.place, &heard_in(&it.place, &it.audience)),
        None => viewer.sees(&it.place, &it.audience),
    });
    let (mut lines, mut data) = (Vec::new(), Vec::new());
    for schedule in schedules.iter().take(MOST_SCHEDULES) {
        let slots = tx.recent_slots(schedule.id, MOST_SLOTS).await?;
        lines.push(line(schedule, slots.first()));
        let mut described = schedule.to_json();
        described["slots"] = json!(slots);
        data.push(described);
    }
    lines
        .extend(schedules.len().checked_sub(MOST_SCHEDULES + 1).map(|more| format!("and {} more", more + 1)));
    Ok(Ok((
        section("Schedules", lines).unwrap_or_else(|| "Nothing is scheduled.".into()),
        Value::Array(data),
    )))
}

fn line(schedule: &Schedule, last: Option<&Slot>) -> String {
    let verb = match schedule.origin {
        ScheduleOrigin::Reminder => "reminds",
        ScheduleOrigin::Digest => "reports to",
        _ => "wakes",
    };
    let mut line = format!("{} {verb} {}", schedule.id, schedule.target);
    line.extend(schedule.cron.iter().map(|cron| format!(" at {} ({}), next", code(cron), schedule.zone)));
    line.extend(schedule.next_at.map(|at| format!(" {}", wording::time(at, schedule.zone()))));
    line.extend(schedule.note.iter().map(|note| format!(": {}", brief(note))));
    line.extend(last.map(|slot| {
        format!(" (last slot {}, {})", slot.outcome, wording::time(slot.due_at, schedule.zone()))
    }));
    line
}
