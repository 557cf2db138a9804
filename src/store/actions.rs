//! The ledger's rows.

use anyhow::Result;
use chrono::{DateTime, Utc};
use serde::Serialize;
use sqlx::types::Json;
use steward_api::{Place, Risk};

use super::Tx;
use crate::domain::action::{Action, ActionState, Origin, Proposal, Purpose, random_word};
use crate::domain::id::{ActionId, TaskId};
use crate::telemetry::metrics;

#[derive(Serialize, sqlx::FromRow)]
pub struct Transition {
    pub at: DateTime<Utc>,
    pub state: String,
    pub note: Option<String>,
}

impl Tx {
    /// Adds an action that has yet to be ruled on. With no lane it has one to itself.
    pub async fn insert_action(
        &mut self,
        call: &Proposal,
        origin: &Origin,
        lane: Option<String>,
    ) -> Result<Action> {
        let marker = random_word(24);
        let insert = sqlx::query_as(
            "insert into action (actor, tool, args, risk, resources, place, task, wakeup, cause, depth, why, topic,
                                 addressee, marker, lane, replaces, requesters, tainted_by, heard, purpose, subject,
                                 cautions, reported, state, trace)
             values ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, coalesce($15, $14), $16,
                     $17, $18, $19, $20, $21, $22, $20 is not null, 'proposed', $23)
             returning *",
        )
        .bind(&call.actor)
        .bind(&call.tool)
        .bind(&call.args)
        .bind(call.risk.as_str())
        .bind(&call.resources)
        .bind(origin.place.as_str())
        .bind(origin.task)
        .bind(origin.wakeup)
        .bind(origin.cause)
        .bind(origin.depth)
        .bind(&origin.why)
        .bind(&origin.topic)
        .bind(&origin.addressee)
        .bind(marker)
        .bind(lane)
        .bind(origin.replaces)
        .bind(&origin.requesters)
        .bind(&origin.tainted_by)
        .bind(Json(&origin.heard))
        .bind(origin.purpose)
        .bind(origin.subject)
        .bind(&origin.cautions)
        .bind(self.scope().context());
        Ok(insert.fetch_one(self.db()).await?)
    }

    /// Saves a locked action. A `transition` is appended with it, as a state and a note.
    pub async fn save_action(
        &mut self,
        action: &mut Action,
        transition: Option<(String, Option<&str>)>,
    ) -> Result<()> {
        action.updated_at = self.now;
        if !action.state.is_queued() && !action.went_well() {
            self.glance = None;
        }
        let (state, note) = transition.unzip();
        if let Some(state) = &state {
            self.report_transition(action, state.replace([' ', '-'], "_"));
        }
        sqlx::query(
            "with appended as (insert into transition (action, state, note) select $1, $17, $18 where $17 is not null)
             update action set state = $2, note = $3, due_at = $4, attempts = $5, repeats = $6, sent_at = $7,
                 deadline = $8, result = $9, authors = $10, audience = $11, verification = $12, looks = $13,
                 evidence = $14, reported = $15, stopped = $16, stranger = $19, drafted = $20, readings = $21,
                 updated_at = clock()
             where id = $1",
        )
        .bind(action.id)
        .bind(action.state)
        .bind(&action.note)
        .bind(action.due_at)
        .bind(action.attempts)
        .bind(action.repeats)
        .bind(action.sent_at)
        .bind(action.deadline)
        .bind(&action.result)
        .bind(Json(&action.authors))
        .bind(Json(&action.audience))
        .bind(action.verification)
        .bind(action.looks)
        .bind(&action.evidence)
        .bind(action.reported)
        .bind(action.stopped)
        .bind(state)
        .bind(note.flatten())
        .bind(&action.stranger)
        .bind(action.drafted)
        .bind(Json(&action.readings))
        .execute(self.db())
        .await?;
        Ok(())
    }

    fn report_transition(&mut self, action: &Action, state: String) {
        let (id, tool, task) = (action.id, action.call.tool.clone(), action.origin.task.map(String::from));
        let is_news =
            action.call.risk > Risk::Read && !action.is_system() || action.state == ActionState::Denied;
        self.once_committed(move || {
            metrics::TRANSITIONS.count([&tool, &state]);
            match is_news {
                true => tracing::info!(action = %id, task, tool, "{state}"),
                false => tracing::debug!(action = %id, task, tool, "{state}"),
            }
        });
    }

    pub async fn action(&mut self, id: ActionId) -> Result<Option<Action>> {
        Ok(sqlx::query_as("select * from action where id = $1").bind(id).fetch_optional(self.db()).await?)
    }

    /// Locks the action's task and then the action, which also guards its approval. The count sets that order.
    pub async fn lock_action(&mut self, id: ActionId) -> Result<Action> {
        let sql = "with locked as (select from task where id = (select task from action where id = $1) for no key update)
                   select * from action where id = $1 and (select count(*) from locked) >= 0 for no key update";
        Ok(sqlx::query_as(sql).bind(id).fetch_one(self.db()).await?)
    }

    pub async fn action_marked(&mut self, marker: &str) -> Result<Option<ActionId>> {
        let sql = "select id from action where marker = $1";
        Ok(sqlx::query_scalar(sql).bind(marker).fetch_optional(self.db()).await?)
    }

    /// The action whose turn it is, locked. Those of paused agents are passed over until they are resumed.
    pub async fn head_of_lane(&mut self, lane: &str) -> Result<Option<Action>> {
        let paused: Vec<_> =
            self.team.roster.holds.iter().filter(|it| !it.retired).map(|it| it.actor.clone()).collect();
        let sql = "select id from action where lane = $1 and state in ('proposed', 'ready', 'sent')
                   and (state = 'sent' or task is null or not (actor = any($2) or 'all' = any($2))) order by id limit 1";
        while let Some(id) =
            sqlx::query_scalar(sql).bind(lane).bind(&paused).fetch_optional(self.db()).await?
        {
            let action = self.lock_action(id).await?;
            if action.state.is_queued() {
                return Ok(Some(action));
            }
        }
        Ok(None)
    }

    /// The actions in its lane that its task proposed in the same step, in order.
    pub async fn step_of(&mut self, action: &Action) -> Result<Vec<Action>> {
        if action.is_alone() {
            return Ok(vec![action.clone()]);
        }
        let sql = "select * from action where task = $1 and lane = $2 and created_at = $3 order by id";
        let step = sqlx::query_as(sql).bind(action.origin.task).bind(&action.lane).bind(action.created_at);
        Ok(step.fetch_all(self.db()).await?)
    }

    /// The lanes in which an agent has work queued.
    pub async fn lanes_of(&mut self, agent: &str) -> Result<Vec<String>> {
        let sql =
            "select distinct lane from action where state in ('proposed', 'ready', 'sent') and actor = $1";
        Ok(sqlx::query_scalar(sql).bind(agent).fetch_all(self.db()).await?)
    }

    /// The latest first.
    pub async fn shadowed(&mut self, agent: &str, most: i64) -> Result<Vec<Action>> {
        let sql = "select * from action where actor = $1 and state = 'shadowed' order by id desc limit $2";
        Ok(sqlx::query_as(sql).bind(agent).bind(most).fetch_all(self.db()).await?)
    }

    /// A stranger whose words were behind something that Steward itself wrote on these resources.
    pub async fn stranger_behind(&mut self, resources: &[String]) -> Result<Option<String>> {
        // A commit that it pushed, or a thread that it opened or pushed to, was no resource of that call. They are
        // found by the push, by the call's result, and by its echo.
        let sql = "select tainted_by from action
                   where tainted_by is not null and risk <> 'read' and risk <> 'sandbox' and attempts > 0
                   and (resources && $1
                        or resources && array(select split_part(unnest($1::text[]), '#', 1))
                           and resources[1] || '#' || (result ->> 'number') = any($1))
                   union all
                   select tainted_by from push join action on action.id = push.action
                   where tainted_by is not null and commit in (select split_part(unnest($1::text[]), '#', 2))
                   union all
                   select stranger from event where place in (select 'github:' || unnest($1::text[]))
                   and stranger is not null and key is not null and cause is not null limit 1";
        Ok(sqlx::query_scalar(sql).bind(resources).fetch_optional(self.db()).await?)
    }

    pub async fn actions(&mut self, ids: &[ActionId]) -> Result<Vec<Action>> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let sql = "select * from action where id = any($1) order by id";
        Ok(sqlx::query_as(sql).bind(ids).fetch_all(self.db()).await?)
    }

    /// Those that check or undo these, oldest first.
    pub async fn actions_about(&mut self, subjects: &[ActionId], purpose: Purpose) -> Result<Vec<Action>> {
        let sql = "select * from action where subject = any($1) and purpose = $2 order by id";
        Ok(sqlx::query_as(sql).bind(subjects).bind(purpose).fetch_all(self.db()).await?)
    }

    /// An agent's writes since then that left and may have taken effect, the latest first.
    pub async fn writes_by(&mut self, agent: &str, since: DateTime<Utc>, most: i64) -> Result<Vec<Action>> {
        let sql = "select * from action where actor = $1 and updated_at > $2 and sent_at > $2 and attempts > 0
                   and task is not null and risk in ('say', 'write', 'critical') and tool <> 'reply' and purpose is null
                   and state in ('succeeded', 'partial', 'unknown') order by id desc limit $3";
        Ok(sqlx::query_as(sql).bind(agent).bind(since).bind(most).fetch_all(self.db()).await?)
    }

    pub async fn mark_reported(&mut self, ids: &[ActionId]) -> Result<()> {
        if ids.is_empty() {
            return Ok(());
        }
        sqlx::query("update action set reported = true where id = any($1)")
            .bind(ids)
            .execute(self.db())
            .await?;
        Ok(())
    }

    /// The task's latest actions, oldest first.
    pub async fn actions_of(&mut self, task: TaskId, most: i64) -> Result<Vec<Action>> {
        let sql = "select * from (select * from action where task = $1 order by id desc limit $2) latest order by id";
        Ok(sqlx::query_as(sql).bind(task).bind(most).fetch_all(self.db()).await?)
    }

    pub async fn unfinished_actions(&mut self, task: TaskId) -> Result<Vec<Action>> {
        let sql = "select * from action where task = $1 and state in ('proposed', 'awaiting_approval', 'pending', 'ready', 'sent')
                   order by id";
        Ok(sqlx::query_as(sql).bind(task).fetch_all(self.db()).await?)
    }

    /// The same call by the same task, if it waits for a person, or is the task's last write and is
    /// either under way or succeeded in this wake-up.
    pub async fn twin(&mut self, call: &Proposal, origin: &Origin) -> Result<Option<Action>> {
        let sql = "select * from action
                   where task = $1 and tool = $3 and args = $4 and not stopped
                     and (state in ('awaiting_approval', 'pending')
                          or id = (select max(id) from action
                                   where task = $1 and risk <> 'read' and (tool <> 'reply' or $3 = 'reply'))
                          and (state in ('proposed', 'ready', 'sent')
                               or state = 'succeeded' and wakeup = $2 and verification is distinct from 'contradicted'))
                   order by id desc limit 1";
        let twin =
            sqlx::query_as(sql).bind(origin.task).bind(origin.wakeup).bind(&call.tool).bind(&call.args);
        Ok(twin.fetch_optional(self.db()).await?)
    }

    /// The same call, by anyone, whose outcome is unknown.
    pub async fn unknown_twin(&mut self, call: &Proposal) -> Result<Option<ActionId>> {
        let sql = "select id from action where state = 'unknown' and tool = $1 and args = $2 limit 1";
        Ok(sqlx::query_scalar(sql).bind(&call.tool).bind(&call.args).fetch_optional(self.db()).await?)
    }

    /// Those that are `unknown`, or those that are `pending`.
    pub async fn actions_in(&mut self, state: ActionState) -> Result<Vec<Action>> {
        let sql = "select * from action where state in ('unknown', 'pending') and state = $1 order by id";
        Ok(sqlx::query_as(sql).bind(state).fetch_all(self.db()).await?)
    }

    /// The posts that offer this card, whether they have left yet or not.
    pub async fn copies_of(&mut self, card: &str) -> Result<Vec<Action>> {
        let sql = "select * from action where args ? 'card' and args #>> '{card,id}' = $1 and tool = 'notice' order by id";
        Ok(sqlx::query_as(sql).bind(card).fetch_all(self.db()).await?)
    }

    /// The first and the latest notice on a topic.
    pub async fn said(&mut self, topic: &str) -> Result<Option<(ActionId, DateTime<Utc>)>> {
        let sql = "select min(id), max(created_at) from action where topic = $1 having count(*) > 0";
        Ok(sqlx::query_as(sql).bind(topic).fetch_optional(self.db()).await?)
    }

    /// How many commands an actor has given since then.
    pub async fn calls_since(&mut self, actor: &str, since: DateTime<Utc>) -> Result<i64> {
        let sql = "select count(*) from action where risk <> 'read' and updated_at > $2 and actor = $1";
        Ok(sqlx::query_scalar(sql).bind(actor).bind(since).fetch_one(self.db()).await?)
    }

    pub async fn times_said(&mut self, topic: &str) -> Result<i64> {
        let sql = "select count(*) from action where topic = $1";
        Ok(sqlx::query_scalar(sql).bind(topic).fetch_one(self.db()).await?)
    }

    /// The replies and notices said in these places since then, in order.
    pub async fn posts_at(&mut self, places: &[&Place], since: DateTime<Utc>) -> Result<Vec<Action>> {
        let places: Vec<_> = places.iter().map(|place| place.as_str()).collect();
        let sql = "select * from action where place = any($1) and tool in ('reply', 'notice') and state = 'succeeded'
                   and updated_at >= $2 order by id";
        Ok(sqlx::query_as(sql).bind(places).bind(since).fetch_all(self.db()).await?)
    }

    pub async fn transitions(&mut self, action: ActionId) -> Result<Vec<Transition>> {
        let sql = "select at, state, note from transition where action = $1 order by id";
        Ok(sqlx::query_as(sql).bind(action).fetch_all(self.db()).await?)
    }
}
