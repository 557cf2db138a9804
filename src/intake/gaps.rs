//! Holds what comes from before a restore, until a person releases it. Listeners go back to their old cursors, and
//! schedules to their old slots, so they bring much that has been dealt with.

use anyhow::Result;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::json;
use steward_api::{Attachment, Message};

use super::Intake;
use super::echoes::{self, Doer};
use crate::domain::event::Event;
use crate::domain::gap;
use crate::domain::id::ScheduleId;
use crate::domain::reading::{self, Reading};
use crate::domain::schedule::Schedule;
use crate::domain::team::ADMIN;
use crate::domain::text::brief;
use crate::ledger::Notice;
use crate::store::{Job, Tx};

/// It is stored as JSON.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Body {
    /// Each file is its name, its type, and its bytes in Base64 or why there are none.
    Event {
        event: Box<steward_api::Event>,
        files: Vec<(String, String, Result<String, String>)>,
    },
    Slot {
        schedule: ScheduleId,
        at: DateTime<Utc>,
    },
}

impl Intake {
    /// Holds the event if it is from a gap and somebody would hear of it, and then says whether it was new.
    pub(super) async fn hold(
        &self,
        tx: &mut Tx,
        key: &str,
        outside: &steward_api::Event,
    ) -> Result<Option<bool>> {
        if !tx.team.roster.is_before_restore(outside.time) {
            return Ok(None);
        }
        let event = self.translate(tx, outside).await?;
        let (doer, event) = echoes::credit(tx, outside, event).await?;
        let is_for_us = |it: &Message| it.card.is_some() || reading::read(it) != Reading::Ignore;
        let is_wanted = tx.team.actors().any(|it| it.definition.interests().any(|(_, it)| it.wants(&event)));
        if doer == Doer::Steward || !(is_wanted || outside.message.as_ref().is_some_and(is_for_us)) {
            return Ok(None);
        }
        let files = outside.message.iter().flat_map(|message| &message.attachments).map(|file| {
            (
                file.name.clone(),
                file.media_type.clone(),
                file.content.clone().map(|it| BASE64_STANDARD.encode(it)),
            )
        });
        let body = Body::Event { event: Box::new(outside.clone()), files: files.collect() };
        let words = event.text.as_deref().filter(|text| !text.trim().is_empty()).unwrap_or(&event.summary);
        let line = format!("{}: {words}", event.source());
        self.keep(tx, key, &event, &line, &body).await.map(Some)
    }

    pub(super) async fn hold_slot(&self, tx: &mut Tx, schedule: &Schedule, at: DateTime<Utc>) -> Result<()> {
        let Schedule { id, target, place, audience, note, cron, .. } = schedule;
        let event = Event::internal("schedule.due", at, place.clone(), audience.clone(), String::new());
        let about = note.as_ref().or(cron.as_ref()).map(|about| format!(": {about}")).unwrap_or_default();
        let (key, line) = (format!("schedule:{id} {at}"), format!("{id} was due for {target}{about}"));
        self.keep(tx, &key, &event, &line, &Body::Slot { schedule: *id, at }).await.map(drop)
    }

    async fn keep(&self, tx: &mut Tx, key: &str, event: &Event, line: &str, body: &Body) -> Result<bool> {
        let body = self.ledger.tools.cleaner().value(json!(body));
        let is_new = tx.hold_event(key, event, &brief(line), &body).await?;
        if is_new {
            let notice = Notice::new(gap::ARE_HELD).titled("Events are held");
            self.ledger.tell(tx, ADMIN, notice.at_most(1, format!("gap {}", tx.now.date_naive()))).await?;
        }
        Ok(is_new)
    }

    /// Takes in what has been released, oldest first, as if it had just arrived.
    pub async fn release(&self, job: &Job) -> Result<()> {
        loop {
            let mut tx = self.begin(Some(job), "event.release").await?;
            let Some((key, body)) = tx.take_released().await? else { return Ok(()) };
            match serde_json::from_value(body)? {
                Body::Event { mut event, files } => {
                    let files = files.into_iter().map(|(name, media_type, content)| {
                        let bytes =
                            content.and_then(|it| BASE64_STANDARD.decode(it).map_err(|why| why.to_string()));
                        Attachment { name, media_type, content: bytes.map(Into::into) }
                    });
                    if let Some(message) = &mut event.message {
                        message.attachments = files.collect();
                    }
                    self.take(&mut tx, Some(&key), &event).await?;
                }
                Body::Slot { schedule, at } => {
                    let schedule = tx.schedule(schedule).await?;
                    if let Err(why) = self.run(&mut tx, &schedule, at, 0).await? {
                        tracing::info!(schedule = %schedule.id, "skipped: {why}");
                    }
                }
            }
            tx.commit().await?;
        }
    }
}
