//! The watchdog. With no model, it finds what has lasted too long, and tells whoever answers for it, once.

use std::collections::BTreeMap;

use anyhow::Result;
use chrono::{DateTime, TimeDelta, Utc};
use serde_json::json;
use steward_api::Place;

use super::Upkeep;
use crate::domain::action::ActionState;
use crate::domain::event::TERMINAL;
use crate::domain::team::{ADMIN, OPERATOR};
use crate::domain::text::code;
use crate::domain::wording;
use crate::ledger::Notice;
use crate::store::{Job, JobKind, Tx};

pub const WATCH: &str = "watchdog";
pub const WATCH_EVERY: TimeDelta = TimeDelta::minutes(5);

struct Trouble {
    /// The same for as long as it lasts.
    key: String,
    /// The person or role to tell.
    whom: String,
    text: String,
    /// How long the watchdog must have seen it. Nodes that were down get that long to catch up.
    after: TimeDelta,
}

/// When each trouble was first seen, and whether it has been told.
type Seen = BTreeMap<String, (DateTime<Utc>, bool)>;

impl Upkeep {
    pub(super) async fn watch(&self, job: &Job) -> Result<()> {
        let mut tx = self.ledger.store.begin_for(job, "watchdog.look").await?;
        let before: Seen =
            tx.cursor(WATCH).await?.and_then(|it| serde_json::from_value(it).ok()).unwrap_or_default();
        let behind = tx.listeners_behind(&self.ledger.listeners).await?;
        let (mut seen, mut news) = (Seen::new(), BTreeMap::<_, Vec<_>>::new());
        for trouble in self.troubles(&mut tx, &behind).await? {
            let (since, was_told) = before.get(&trouble.key).copied().unwrap_or((tx.now, false));
            let is_due = tx.now >= since + trouble.after;
            if is_due && !was_told {
                news.entry(trouble.whom).or_default().push(format!("- {}", trouble.text));
            }
            seen.insert(trouble.key, (since, was_told || is_due));
        }
        let mut down = tx.channels_backed_up().await?;
        down.extend(behind.iter().filter_map(|key| Some(key.split_once(':')?.0.into())));
        for (whom, lines) in news {
            self.tell(&mut tx, &whom, Notice::new(lines.join("\n")).titled("Something needs a look"), &down)
                .await?;
        }
        tx.save_cursor(WATCH, &json!(seen)).await?;
        tx.enqueue(JobKind::Upkeep, WATCH, tx.now + WATCH_EVERY).await?;
        tx.commit().await
    }

    async fn troubles(&self, tx: &mut Tx, behind: &[String]) -> Result<Vec<Trouble>> {
        let (team, now, patience, mut found) = (tx.team.clone(), tx.now, &self.patience, Vec::new());
        let is_active = |agent: &str| team.agent(agent).is_some() && team.hold(agent).is_none();
        let mut add = |key: String, whom: &str, after, text| {
            found.push(Trouble { key, whom: whom.into(), text, after })
        };
        for task in
            tx.stuck_tasks(now - patience.stuck.0).await?.into_iter().filter(|task| is_active(&task.agent))
        {
            let (id, place) = (task.id, code(task.place.as_str()));
            let text = format!(
                "{}'s task {id} in {place} is stuck: it last moved {}. See `why {id}`, or `stop {id}`.",
                task.agent,
                wording::ago(now - task.updated_at)
            );
            add(format!("stuck {id}"), team.manager(&task.agent), WATCH_EVERY, text);
        }
        let [stuck, wait, doubt] = [patience.stuck, patience.wait, patience.doubt].map(|span| now - span.0);
        for action in tx.overdue_actions(stuck, wait, doubt).await? {
            let (id, actor, age) = (action.id, &action.call.actor, wording::ago(now - action.created_at));
            let (after, advice) = match action.state {
                ActionState::Unknown => (
                    TimeDelta::zero(),
                    format!("Please look, and say `resolve {id} done` or `resolve {id} not-done`."),
                ),
                state if state.is_queued() && !is_active(actor) => continue,
                state if state.is_queued() => (WATCH_EVERY, format!("It is stuck. See `why {id}`.")),
                _ => (TimeDelta::zero(), format!("See `why {id}`.")),
            };
            let standing =
                if action.state.is_queued() { "waits to be sent".into() } else { wording::standing(&action) };
            let text =
                format!("{actor}'s {id} ({}) from {age} still {standing}. {advice}", code(&action.call.tool));
            add(format!("{standing} {id}"), team.manager(actor), after, text);
        }
        for key in behind {
            let text = format!(
                "The listener {} has not worked for over {}, so events from it wait. The node's log says why.",
                code(key),
                patience.listener
            );
            add(format!("listener {key}"), ADMIN, patience.listener.0, text);
        }
        for (channel, span) in &patience.silence {
            let last = tx.last_event_from(channel).await?;
            // With no event yet, the time counts from when the watchdog first looked.
            let after = last.map_or(span.0, |_| WATCH_EVERY);
            if last.is_none_or(|at| at + span.0 < now) {
                add(
                    format!("silence {channel}"),
                    ADMIN,
                    after,
                    format!("Nothing has come from {channel} for over {span}."),
                );
            }
        }
        Ok(found)
    }

    /// Each person is told where they are usually reached or, if those channels are down, on another of theirs.
    /// What reaches nobody is left for the operator.
    async fn tell(&self, tx: &mut Tx, title: &str, notice: Notice, down: &[String]) -> Result<()> {
        let (team, mut is_told) = (tx.team.clone(), false);
        for person in team.people(title).into_iter().map(|person| team.stand_in(person)) {
            let works = |place: &Place| !down.iter().any(|channel| channel == place.channel());
            let mut places: Vec<_> = self.ledger.reach(&team, person).into_iter().filter(works).collect();
            let other = || self.ledger.private_places(&team, person).into_iter().find(works);
            places.extend(places.is_empty().then(other).flatten());
            for place in places {
                self.ledger.say(tx, &place, notice.clone().to(person)).await?;
                is_told = true;
            }
        }
        if !is_told {
            self.ledger.say(tx, &Place::new(TERMINAL, OPERATOR), notice).await?;
        }
        Ok(())
    }
}
