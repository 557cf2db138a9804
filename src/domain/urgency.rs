//! How pressing an event makes its task.

use serde_json::Value;

use super::event::Event;
use super::interest::Priority;
use super::memory::terms::words;

const URGENT: [&str; 7] = ["urgent", "critical", "emergency", "incident", "blocker", "p0", "sev1"];
const HIGH: [&str; 4] = ["high", "important", "p1", "sev2"];

/// The highest of its interest's priority and of what the event says of itself, and one more for each time that
/// the task has been asked already. A stranger cannot move up the queue.
pub fn urgency(event: &Event, stated: Priority, asked_before: i64) -> Priority {
    if !event.trusted {
        return stated;
    }
    let data = &event.data;
    let subjects = [data, &data["issue"], &data["pull_request"], &data["alert"], &data["commonLabels"]];
    let labels = subjects.iter().flat_map(|it| it["labels"].as_array().into_iter().flatten());
    let added = Some(&data["label"]).filter(|_| event.kind.ends_with(".labeled"));
    let fields = subjects.iter().flat_map(|it| [&it["priority"], &it["severity"]]);
    let name = |it: &Value| words(it.as_str().or(it["name"].as_str()).unwrap_or_default());
    let names: Vec<_> = labels.chain(added).chain(fields).map(name).collect();
    let is_denial = |word: &String| ["not", "non", "no"].contains(&word.as_str());
    let says = |signs: &[&str]| {
        names
            .iter()
            .any(|it| !it.iter().any(is_denial) && it.iter().any(|word| signs.contains(&word.as_str())))
    };
    let own = if says(&URGENT) {
        Priority::Urgent
    } else if says(&HIGH) {
        Priority::High
    } else {
        stated
    };
    let level = (stated as i64).max(own as i64) + asked_before;
    [Priority::Low, Priority::Normal, Priority::High, Priority::Urgent][(level + 1).clamp(0, 3) as usize]
}
