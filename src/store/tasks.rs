//! Tasks, and the events on their way into them.

use anyhow::Result;
use chrono::{DateTime, TimeDelta, Utc};
use sqlx::types::Json;
use steward_api::{Audience, Place};

use super::Tx;
use super::jobs::enqueuing;
use crate::domain::event::Event;
use crate::domain::id::{ActionId, TaskId};
use crate::domain::interest::Priority;
use crate::domain::task::{Delivery, Task};
use crate::domain::units::Rate;

#[derive(sqlx::FromRow)]
struct Due {
    #[sqlx(flatten)]
    event: Event,
    #[sqlx(flatten)]
    delivery: Delivery,
}

impl Tx {
    /// The agent's one lasting task in this place, made if need be, and locked.
    pub async fn open_task(&mut self, agent: &str, place: &Place, audience: &Audience) -> Result<TaskId> {
        let sql = "with found as (
                       select id from task where agent = $1 and place = $2 and parent is null and not ended for no key update),
                   made as (
                       insert into task (agent, place, post_to, audience, state)
                       select $1, $2, $2, $3, 'converged' where not exists (select from found)
                       on conflict (agent, place) where parent is null and not ended do update set agent = $1 returning id)
                   select id from found union all select id from made";
        Ok(sqlx::query_scalar(sql)
            .bind(agent)
            .bind(place.as_str())
            .bind(Json(audience))
            .fetch_one(self.db())
            .await?)
    }

    /// A task for `agent` beneath another, whose conclusion will be the result of the action it `serves`.
    pub async fn open_child(&mut self, agent: &str, parent: &Task, serves: ActionId) -> Result<Task> {
        let sql = "insert into task (agent, place, post_to, audience, state, parent, ancestors, serves)
                   values ($1, $2, $3, $4, 'converged', $5, $5 || $6, $7) returning *";
        let insert =
            sqlx::query_as(sql).bind(agent).bind(parent.place.as_str()).bind(parent.post_to.as_str());
        let insert = insert.bind(Json(&parent.audience)).bind(parent.id).bind(&parent.ancestors).bind(serves);
        Ok(insert.fetch_one(self.db()).await?)
    }

    /// How many tasks have been started beneath this one since then.
    pub async fn descendants(&mut self, task: TaskId, since: DateTime<Utc>) -> Result<i64> {
        let sql = "select count(*) from task where parent is not null and ancestors @> array[$1] and created_at > $2";
        Ok(sqlx::query_scalar(sql).bind(task).bind(since).fetch_one(self.db()).await?)
    }

    pub async fn task_serving(&mut self, parent: TaskId, action: ActionId) -> Result<Option<TaskId>> {
        let sql = "select id from task where parent is not null and ancestors @> array[$1] and serves = $2";
        Ok(sqlx::query_scalar(sql).bind(parent).bind(action).fetch_optional(self.db()).await?)
    }

    /// The tasks of an agent that have anything under way or waiting.
    pub async fn open_tasks_of(&mut self, agent: &str) -> Result<Vec<Task>> {
        let sql = "select * from task where agent = $1
                   and (state in ('working', 'waiting', 'paused', 'taken_over') or ready_at is not null or exists (
                       select from action where task = task.id
                       and state in ('proposed', 'awaiting_approval', 'pending', 'ready', 'sent')))
                   order by id";
        Ok(sqlx::query_as(sql).bind(agent).fetch_all(self.db()).await?)
    }

    pub async fn task(&mut self, id: TaskId) -> Result<Option<Task>> {
        Ok(sqlx::query_as("select * from task where id = $1").bind(id).fetch_optional(self.db()).await?)
    }

    pub async fn lock_task(&mut self, id: TaskId) -> Result<Task> {
        let sql = "select * from task where id = $1 for no key update";
        Ok(sqlx::query_as(sql).bind(id).fetch_one(self.db()).await?)
    }

    /// The agent's most pressing task that is ready, locked.
    pub async fn next_task(&mut self, agent: &str) -> Result<Option<Task>> {
        let sql = "select * from task where agent = $1 and ready_at <= clock()
                   and not exists (select from job where lease = task.lease and node is not null)
                   order by priority desc, ready_at limit 1 for no key update";
        // An agent's jobs choose in turn, so that each sees what the one before has occupied.
        let turn = "select pg_advisory_xact_lock(hashtextextended($1, 2))";
        sqlx::query(turn).bind(agent).execute(self.db()).await?;
        Ok(sqlx::query_as(sql).bind(agent).fetch_optional(self.db()).await?)
    }

    /// The latest first.
    pub async fn tasks_at(&mut self, place: &Place) -> Result<Vec<Task>> {
        let sql =
            "select * from task where place = $1 and parent is null and not ended order by updated_at desc";
        Ok(sqlx::query_as(sql).bind(place.as_str()).fetch_all(self.db()).await?)
    }

    /// When something will next be done for these places with no help from a person or a timer, if ever.
    /// An action that is long overdue is held up, and counts as far off.
    /// It is one statement, so that work which passes from a task to an action and back is never missed.
    pub async fn activity_at(&mut self, places: &[&Place]) -> Result<Option<DateTime<Utc>>> {
        let agents: Vec<_> = self
            .team
            .agents()
            .filter(|agent| self.team.hold(&agent.name).is_none())
            .map(|agent| agent.name.clone())
            .collect();
        let sql = "select min(at) from (
                       select case when state = 'waiting' and vitals ->> 'closing' is not null and not exists (
                                  select from action where task = task.id and purpose = 'check' and state = 'awaiting_approval')
                              then clock() else ready_at end
                       from task where place = any($1) and agent = any($2)
                       union all
                       select case when state in ('proposed', 'ready') and greatest(due_at, updated_at) < clock() - interval '30s'
                                   then clock() + interval '1 day' else due_at end
                       from action where place = any($1)
                       and (state in ('proposed', 'ready', 'sent') or verification = 'checking' and looks = 0
                            or state = 'pending' and tool = 'memory.search')
                   ) as next (at)";
        Ok(sqlx::query_scalar(sql)
            .bind(places.iter().map(|place| place.as_str()).collect::<Vec<_>>())
            .bind(agents)
            .fetch_one(self.db())
            .await?)
    }

    /// Those that are working, waiting or paused, or are about to wake. Those that need a person come first.
    pub async fn live_tasks(&mut self, agent: Option<&str>, most: i64) -> Result<Vec<Task>> {
        let sql =
            "select * from task where (state in ('working', 'waiting', 'paused', 'taken_over') or ready_at is not null)
                   and ($1 is null or agent = $1)
                   order by state not in ('paused', 'taken_over'), state = 'waiting', id desc limit $2";
        Ok(sqlx::query_as(sql).bind(agent).bind(most).fetch_all(self.db()).await?)
    }

    /// The latest first.
    pub async fn recent_tasks(&mut self, agent: &str, most: i64) -> Result<Vec<Task>> {
        let sql = "select * from task where agent = $1 and wakeup > 0 order by updated_at desc limit $2";
        Ok(sqlx::query_as(sql).bind(agent).bind(most).fetch_all(self.db()).await?)
    }

    /// Saves a locked task.
    pub async fn save_task(&mut self, task: &Task) -> Result<()> {
        sqlx::query(
            "update task set state = $2, reason = $3, audience = $4, tainted_by = $5, ready_at = $6, priority = $7,
                 wakeup = $8, cause = $9, depth = $10, requesters = $11, post_to = $12, answers = $13, steps = $14,
                 setbacks = $15, woke_at = $16, requirements = $17, ended = $18, for_stranger = $19,
                 burst = $20, burst_from = $21, tools = $22, budget = $23, vitals = $24, crashes = $25,
                 lease = $26, updated_at = clock()
             where id = $1",
        )
        .bind(task.id)
        .bind(task.state)
        .bind(&task.reason)
        .bind(Json(&task.audience))
        .bind(&task.tainted_by)
        .bind(task.ready_at)
        .bind(task.priority)
        .bind(task.wakeup)
        .bind(task.cause)
        .bind(task.depth)
        .bind(&task.requesters)
        .bind(task.post_to.as_str())
        .bind(task.answers)
        .bind(task.steps)
        .bind(task.setbacks)
        .bind(task.woke_at)
        .bind(&task.requirements)
        .bind(task.ended)
        .bind(task.for_stranger)
        .bind(task.burst)
        .bind(task.burst_from)
        .bind(&task.tools)
        .bind(Json(&task.budget))
        .bind(Json(&task.vitals))
        .bind(task.crashes)
        .bind(task.lease)
        .execute(self.db())
        .await?;
        Ok(())
    }

    /// Has the agent look at the task by `at`.
    pub async fn nudge(&mut self, task: TaskId, at: DateTime<Utc>, priority: Priority) -> Result<()> {
        let sql = enqueuing!(
            "with nudged as (update task set ready_at = least(ready_at, $2), priority = greatest(priority, $3)
                             where id = $1 returning agent, priority)",
            "select 'step', agent, greatest($2, clock()), priority from nudged"
        );
        let agent = sqlx::query_scalar(sql).bind(task).bind(at).bind(priority).fetch_one(self.db()).await?;
        self.spread_steps(Some(agent)).await
    }

    /// Queues the agent again if any task of its own is or will be ready. It goes to the back of the
    /// line, so agents take turns however much each has to do.
    pub async fn requeue_agent(&mut self, agent: &str) -> Result<()> {
        let sql = enqueuing!(
            "with next as (
                 (select ready_at, priority from task where agent = $1 and ready_at <= clock()
                  and not exists (select from job where lease = task.lease and node is not null)
                  order by priority desc, ready_at limit 1)
                 union all
                 (select ready_at, priority from task where agent = $1 and ready_at > clock() order by ready_at limit 1)
                 limit 1)",
            "select 'step', $1, greatest(ready_at, clock()), priority from next"
        );
        let queued = sqlx::query_scalar(sql).bind(agent).fetch_optional(self.db()).await?;
        self.spread_steps(queued).await
    }

    /// An agent has one job for each step that it may take at once. Queues `NAME#1` and so on as `NAME` has just been.
    async fn spread_steps(&mut self, queued: Option<String>) -> Result<()> {
        let Some(agent) = queued else { return Ok(()) };
        self.queued = true;
        let concurrency = self.team.agent(&agent).map_or(1, |agent| agent.definition.concurrency());
        if concurrency > 1 {
            let sql = enqueuing!(
                "",
                "select kind, key || '#' || lane, greatest(due_at, clock()), priority
                 from job, generate_series(1, $2 - 1) as lane where kind = 'step' and key = $1"
            );
            sqlx::query(sql).bind(agent).bind(i32::from(concurrency)).execute(self.db()).await?;
        }
        Ok(())
    }

    pub async fn deliver(&mut self, task: TaskId, event: &Event, delivery: &Delivery) -> Result<()> {
        self.glance = None;
        let due_at = delivery.due_at.unwrap_or(self.now);
        if !delivery.quiet {
            self.nudge(task, due_at, delivery.priority).await?;
        }
        sqlx::query(
            "insert into delivery (task, event, interest, answers, post_to, priority, due_at, expires_at, quiet, requesters,
                                   precheck)
             values ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11) on conflict do nothing",
        )
        .bind(task)
        .bind(event.id)
        .bind(&delivery.interest)
        .bind(delivery.answers)
        .bind(&delivery.post_to)
        .bind(delivery.priority)
        .bind(due_at)
        .bind(delivery.expires_at)
        .bind(delivery.quiet)
        .bind(&delivery.requesters)
        .bind(delivery.precheck.as_ref().map(Json))
        .execute(self.db())
        .await?;
        Ok(())
    }

    /// Stores an event of the runtime's own, and delivers it.
    pub async fn raise(&mut self, task: TaskId, event: &mut Event, delivery: &Delivery) -> Result<()> {
        self.insert_event(None, event).await?;
        self.deliver(task, event, delivery).await
    }

    /// Holds back the burst that an interest is collecting until it has been quiet for `quiet`, though
    /// never for more than five times that, and says when it is now due.
    pub async fn prolong_burst(
        &mut self,
        task: TaskId,
        interest: &str,
        quiet: TimeDelta,
    ) -> Result<DateTime<Utc>> {
        let sql = "select min(created_at) from delivery where task = $1 and interest = $2 and fate is null";
        let start: Option<DateTime<Utc>> =
            sqlx::query_scalar(sql).bind(task).bind(interest).fetch_one(self.db()).await?;
        let due_at = (self.now + quiet).min(start.unwrap_or(self.now) + quiet * 5);
        let sql = "update delivery set due_at = greatest(due_at, $3) where task = $1 and interest = $2 and fate is null";
        sqlx::query(sql).bind(task).bind(interest).bind(due_at).execute(self.db()).await?;
        Ok(due_at)
    }

    /// When an interest that is limited to this rate may next deliver.
    pub async fn next_allowance(&mut self, interest: &str, limit: Rate) -> Result<Option<DateTime<Utc>>> {
        let sql = "select due_at from delivery where interest = $1 order by due_at desc offset $2 limit 1";
        let oldest = sqlx::query_scalar(sql).bind(interest).bind((limit.amount as i64 - 1).max(0));
        let oldest: Option<DateTime<Utc>> = oldest.fetch_optional(self.db()).await?;
        Ok(oldest.map(|oldest| oldest + limit.period.0))
    }

    /// Takes up to `most` events that are due, oldest first, and drops those that have expired.
    pub async fn take_deliveries(&mut self, task: TaskId, most: i64) -> Result<Vec<(Event, Delivery)>> {
        if self.has_seen(|it| it.task == task && !it.has_deliveries) {
            return Ok(Vec::new());
        }
        let due: Vec<Due> = sqlx::query_as(
            "with taken as (
                 update delivery set fate = case when expires_at <= clock() then 'expired' else 'joined' end
                 where task = $1 and event in (
                     select event from delivery where task = $1 and fate is null and due_at <= clock() and precheck is null
                     order by quiet, event limit $2)
                   and exists (select from delivery where task = $1 and fate is null and due_at <= clock() and not quiet
                               and precheck is null)
                 returning *)
             select event.*, interest, answers, post_to, priority, due_at, expires_at, quiet, requesters
             from taken join event on event.id = taken.event where fate = 'joined' order by event.id",
        )
        .bind(task)
        .bind(most)
        .fetch_all(self.db())
        .await?;
        Ok(due.into_iter().map(|due| (due.event, due.delivery)).collect())
    }

    /// When the task's next waiting event is due.
    pub async fn next_delivery(&mut self, task: TaskId) -> Result<Option<DateTime<Utc>>> {
        if self.has_seen(|it| it.task == task && !it.has_deliveries) {
            return Ok(None);
        }
        let sql = "select min(due_at) from delivery where task = $1 and fate is null and not quiet and precheck is null";
        Ok(sqlx::query_scalar(sql).bind(task).fetch_one(self.db()).await?)
    }

    /// Drops the events that wait for the task, or only those that bring something new, and says how many.
    pub async fn drop_deliveries(&mut self, task: TaskId, only_new: bool) -> Result<u64> {
        let sql = "update delivery set fate = 'stopped' where task = $1 and fate is null and (answers is not null or not $2)";
        Ok(sqlx::query(sql).bind(task).bind(only_new).execute(self.db()).await?.rows_affected())
    }

    /// How often the task has been asked for something since it last concluded.
    pub async fn times_asked(&mut self, task: TaskId) -> Result<i64> {
        let sql = "select count(*) from delivery join event on id = delivery.event
                   where task = $1 and trusted and requesters <> '{}' and (fate is null or fate = 'joined' and created_at > coalesce(
                       (select at from entry where task = $1 and kind = 'rest' order by seq desc limit 1), '-infinity'))";
        Ok(sqlx::query_scalar(sql).bind(task).fetch_one(self.db()).await?)
    }

    /// Who wrote the events that still wait for the task.
    pub async fn waiting_authors(&mut self, task: TaskId) -> Result<Vec<String>> {
        let sql = "select distinct actor from delivery join event on event.id = delivery.event
                   where task = $1 and fate is null and not quiet and actor is not null";
        Ok(sqlx::query_scalar(sql).bind(task).fetch_all(self.db()).await?)
    }

    /// Who asked for the events that still wait for the task.
    pub async fn waiting_requesters(&mut self, task: TaskId) -> Result<Vec<String>> {
        let sql = "select distinct unnest(requesters) from delivery where task = $1 and fate is null";
        Ok(sqlx::query_scalar(sql).bind(task).fetch_all(self.db()).await?)
    }
}
