//! Events, and the cursors that move with them.

mod echoes;

use anyhow::Result;
use chrono::{DateTime, Utc};
use serde::Serialize;
use serde_json::Value;
use sqlx::types::Json;
use steward_api::{Audience, Place};

use super::Tx;
use crate::domain::event::Event;
use crate::domain::id::{EventId, TaskId};
use crate::telemetry::{Kind, metrics};

#[derive(Serialize, sqlx::FromRow)]
pub struct Skip {
    pub id: EventId,
    pub key: Option<String>,
    pub why: String,
    pub at: DateTime<Utc>,
}

impl Tx {
    /// Stores the event and gives it its id, unless its key has been seen.
    pub async fn insert_event(&mut self, key: Option<&str>, event: &mut Event) -> Result<bool> {
        self.audience = None;
        let (span, channel) = (self.scope(), event.place.channel().to_owned());
        span.span(Kind::Consumer, format_args!("receive {}", event.kind)).set("steward.channel", &*channel);
        let id: Option<EventId> = sqlx::query_scalar(
            "insert into event (key, kind, time, place, audience, resource, author, actor, trusted, summary,
                                text, data, reference, cause, depth, stranger, trace)
             values ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17)
             on conflict (key) do nothing returning id",
        )
        .bind(key)
        .bind(&event.kind)
        .bind(event.time)
        .bind(event.place.as_str())
        .bind(Json(&event.audience))
        .bind(&event.resource)
        .bind(event.author.as_ref().map(Json))
        .bind(&event.actor)
        .bind(event.trusted)
        .bind(&event.summary)
        .bind(&event.text)
        .bind(&event.data)
        .bind(&event.reference)
        .bind(event.cause)
        .bind(event.depth)
        .bind(&event.stranger)
        .bind(span.context())
        .fetch_optional(self.db())
        .await?;
        let Some(id) = id else {
            span.discard();
            return Ok(false);
        };
        (event.id, self.trace) = (id, span.set("steward.event", id.to_string()).context());
        if key.is_some() {
            self.once_committed(move || metrics::EVENTS.count([&channel]));
        }
        Ok(true)
    }

    pub async fn mark_skipped(&mut self, event: EventId, why: &str) -> Result<()> {
        self.once_committed(|| metrics::EVENTS_SKIPPED.count([]));
        sqlx::query("update event set skipped = $2 where id = $1")
            .bind(event)
            .bind(why)
            .execute(self.db())
            .await?;
        Ok(())
    }

    /// Notes that a message was taken as said to Steward, and says whether an earlier version of it was.
    pub async fn mark_addressed(&mut self, event: &Event) -> Result<bool> {
        let sql = "update event set addressed = true where id = $1
                   returning exists (select from event where place = $2 and reference = $3 and addressed)";
        let mark = sqlx::query_scalar(sql).bind(event.id).bind(event.place.as_str()).bind(&event.reference);
        Ok(mark.fetch_one(self.db()).await?)
    }

    pub async fn event(&mut self, id: EventId) -> Result<Event> {
        Ok(sqlx::query_as("select * from event where id = $1").bind(id).fetch_one(self.db()).await?)
    }

    pub async fn is_delivered(&mut self, event: EventId) -> Result<bool> {
        let sql = "select exists (select from delivery where event = $1)";
        Ok(sqlx::query_scalar(sql).bind(event).fetch_one(self.db()).await?)
    }

    /// Who can see the place, as of the last event there.
    pub async fn audience_of(&mut self, place: &Place) -> Result<Option<Audience>> {
        if let Some((_, audience)) = self.audience.as_ref().filter(|(known, _)| known == place) {
            return Ok(audience.clone());
        }
        let sql = "select audience from event where place = $1 and key is not null order by id desc limit 1";
        let found: Option<Json<_>> =
            sqlx::query_scalar(sql).bind(place.as_str()).fetch_optional(self.db()).await?;
        Ok(self.audience.insert((place.clone(), found.map(|audience| audience.0))).1.clone())
    }

    /// Who can see a GitHub repository, by the last event in it or else the task's last read of it.
    pub async fn audience_of_repository(
        &mut self,
        repository: &str,
        task: Option<TaskId>,
    ) -> Result<Option<Audience>> {
        let sql = "select coalesce(
                       (select audience from event where split_part(place, '#', 1) = 'github:' || $1 and key is not null
                        order by id desc limit 1),
                       (select audience from action where task = $2 and risk = 'read' and state = 'succeeded'
                        and tool like 'github.%' and split_part(resources[1], '#', 1) = $1 order by id desc limit 1))";
        let found: Option<Json<_>> =
            sqlx::query_scalar(sql).bind(repository).bind(task).fetch_one(self.db()).await?;
        Ok(found.map(|audience| audience.0))
    }

    /// How many other events by the same stranger have reached an agent since then.
    pub async fn admitted_from(&mut self, event: &Event, since: DateTime<Utc>) -> Result<i64> {
        let sql =
            "select count(*) from event where not trusted and actor = $1 and accepted_at > $2 and id <> $3
                   and exists (select from delivery where event = event.id)";
        Ok(sqlx::query_scalar(sql).bind(&event.actor).bind(since).bind(event.id).fetch_one(self.db()).await?)
    }

    pub async fn skipped_since(&mut self, since: DateTime<Utc>, reason_starts: &str) -> Result<i64> {
        let sql = "select count(*) from event where accepted_at > $1 and skipped is not null and starts_with(skipped, $2)";
        Ok(sqlx::query_scalar(sql).bind(since).bind(reason_starts).fetch_one(self.db()).await?)
    }

    /// What people did in a place after this time, oldest first.
    pub async fn events_after(
        &mut self,
        place: &Place,
        after: DateTime<Utc>,
        most: i64,
    ) -> Result<Vec<Event>> {
        let sql = "select * from event where place = $1 and accepted_at > $2 and trusted and key is not null
                   and author is not null and author ->> 'standing' <> 'own' order by id limit $3";
        Ok(sqlx::query_as(sql).bind(place.as_str()).bind(after).bind(most).fetch_all(self.db()).await?)
    }

    /// What the channel needs in order to answer the last message that Steward took up there.
    pub async fn last_reference(&mut self, place: &Place) -> Result<Option<Value>> {
        let sql = "select reference from event where place = $1 and reference is not null and addressed and skipped is null
                   order by id desc limit 1";
        Ok(sqlx::query_scalar(sql).bind(place.as_str()).fetch_optional(self.db()).await?)
    }

    pub async fn recent_skips(&mut self, since: DateTime<Utc>, most: i64) -> Result<Vec<Skip>> {
        let sql = "select id, key, skipped as why, accepted_at as at from event
                   where skipped is not null and accepted_at > $1 order by accepted_at desc limit $2";
        Ok(sqlx::query_as(sql).bind(since).bind(most).fetch_all(self.db()).await?)
    }

    pub async fn cursor(&mut self, name: &str) -> Result<Option<Value>> {
        let sql = "select position from cursor where name = $1";
        Ok(sqlx::query_scalar(sql).bind(name).fetch_optional(self.db()).await?)
    }

    pub async fn save_cursor(&mut self, name: &str, position: &Value) -> Result<()> {
        let sql = "insert into cursor values ($1, $2) on conflict (name) do update set position = $2";
        sqlx::query(sql).bind(name).bind(position).execute(self.db()).await?;
        Ok(())
    }
}
