//! The life of a routine: it is published or adopted, called, and withdrawn.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use steward_api::{Place, Risk};

use super::{Ledger, Notice};
use crate::domain::action::{Action, ActionState, Done, Origin, Proposal};
use crate::domain::event::TERMINAL;
use crate::domain::interest::Priority;
use crate::domain::mistake::unknown;
use crate::domain::routine::{self, ADOPT, Routine, Run, State, words};
use crate::domain::task::Task;
use crate::domain::team::{ADMIN, OPERATOR};
use crate::domain::text::code;
use crate::store::{JobKind, Tx};
use crate::tools;

/// How the keys of the passes start: that mines an agent's work, that tries its candidates, and that ends a routine.
pub const MINE: &str = "mine ";
pub const SHADOW: &str = "shadow ";
pub const EXPIRE: &str = "expire ";
const REMOVED: &str = "its file was removed";

impl Ledger {
    /// Queues the passes for an agent that has just done something. With no work, there are none.
    pub async fn note_work(&self, tx: &mut Tx, task: &Task) -> Result<()> {
        if task.steps > 1 && self.routines.find {
            tx.enqueue(JobKind::Upkeep, format!("{MINE}{}", task.agent), tx.now + self.routines.every.0)
                .await?;
        }
        if task.steps > 0 && tx.has_candidates(&task.agent).await? {
            self.queue_study(tx, &task.agent, false).await?;
        }
        Ok(())
    }

    pub async fn queue_study(&self, tx: &mut Tx, agent: &str, mines: bool) -> Result<()> {
        tx.enqueue(JobKind::Upkeep, format!("{}{agent}", if mines { MINE } else { SHADOW }), tx.now).await
    }

    pub async fn add_routine(&self, tx: &mut Tx, routine: &mut Routine) -> Result<()> {
        routine.schemas = self.tools.schemas_for(routine).collect();
        tx.insert_routine(routine).await?;
        match routine.expires_at {
            Some(at) => tx.enqueue(JobKind::Upkeep, format!("{EXPIRE}{}", routine.id), at).await,
            None => Ok(()),
        }
    }

    /// Makes the routines that are files those of a new set. A file takes the place of a routine of its name.
    pub async fn restate_routines(&self, tx: &mut Tx, sources: &BTreeMap<String, String>) -> Result<()> {
        let files =
            sources.iter().filter_map(|(file, source)| Some((file.strip_prefix(routine::FOLDER)?, source)));
        let mut files = BTreeMap::from_iter(files);
        for old in tx.lock_routines().await? {
            let is_file = old.agent.is_none() && old.reason.as_deref() != Some(REMOVED);
            match files.get(old.name.as_str()).and_then(|source| routine::parse(&old.name, source).ok()) {
                Some((head, _, code)) if is_file && (&head, &code) == (&old.head, &old.code) => {
                    files.remove(old.name.as_str());
                }
                Some(_) => self.withdraw(tx, old.id, "a file has taken its place").await.map(drop)?,
                None if is_file => {
                    let old = tx.lock_routine(old.id).await?;
                    tx.save_routine(&Routine {
                        state: State::Withdrawn,
                        reason: Some(REMOVED.into()),
                        ..old
                    })
                    .await?;
                }
                None => {}
            }
        }
        for (name, source) in files {
            let (head, _, code) = routine::parse(name, source)?;
            self.add_routine(tx, &mut Routine::new(name, head, code, tx.now)).await?;
        }
        Ok(())
    }

    /// Asks the manager about a locked candidate.
    pub async fn propose_routine(&self, tx: &mut Tx, routine: &mut Routine) -> Result<()> {
        let agent = routine.agent.clone().context("only a routine that was found is proposed")?;
        let args = json!({ "routine": routine.name, "version": routine.version });
        let call = Proposal {
            actor: agent.clone(),
            tool: ADOPT.into(),
            args,
            risk: Risk::Write,
            resources: vec![agent],
        };
        let request = self.submit(tx, call, Origin::at(Place::new(TERMINAL, OPERATOR))).await?;
        if request.state.is_queued() {
            (routine.state, routine.request) = (State::Proposed, Some(request.id));
        }
        tx.save_routine(routine).await
    }

    pub(super) async fn adoption_preview(&self, request: &Action) -> Result<String> {
        let routine = self.store.begin("routine.preview").await?.routine_requested_by(request.id).await?;
        Ok(words::request(&routine.context("the request names no routine")?))
    }

    pub(super) async fn adopt_routine(&self, tx: &mut Tx, request: &Action) -> Result<Done> {
        let Some(routine) =
            tx.routine_requested_by(request.id).await?.filter(|it| it.state == State::Proposed)
        else {
            return Ok(Err("That routine was withdrawn in the meantime.".into()));
        };
        let text = format!("{} can now call {}.", request.call.actor, code(&routine.tool()));
        tx.save_routine(&Routine { state: State::Active, ..routine }).await.map(|()| Ok((text, Value::Null)))
    }

    /// A request that ended in any other way than with the routine's adoption is not made again.
    pub(super) async fn decline_routine(&self, tx: &mut Tx, request: &Action) -> Result<()> {
        match tx.routine_requested_by(request.id).await?.filter(|it| it.state == State::Proposed) {
            Some(it) => {
                tx.save_routine(&Routine { state: State::Declined, reason: request.note.clone(), ..it }).await
            }
            None => Ok(()),
        }
    }

    /// Those of these routines that have not lapsed. The others are withdrawn.
    pub async fn sweep(&self, tx: &mut Tx, routines: Vec<Routine>) -> Result<Vec<Routine>> {
        let mut kept = Vec::new();
        for routine in routines.into_iter().filter(Routine::is_live) {
            if let Some(why) = self.tools.lapse_of(&routine, tx.now) {
                self.withdraw_aloud(tx, routine.id, &why).await?;
                continue;
            }
            // A server's tools are not known until it has listed them.
            if self.tools.schemas_for(&routine).any(|(tool, _)| !routine.schemas.contains_key(&tool)) {
                let mut locked = tx.lock_routine(routine.id).await?;
                locked.schemas.extend(self.tools.schemas_for(&routine));
                tx.save_routine(&locked).await?;
            }
            kept.push(routine);
        }
        Ok(kept)
    }

    /// Gives the routine as it was, if it was live. Its runs that are under way go on.
    pub async fn withdraw(&self, tx: &mut Tx, id: i64, why: &str) -> Result<Option<Routine>> {
        // As when it is adopted, the request is locked first.
        let request = match tx.routine(id).await?.request {
            Some(request) => Some(tx.lock_action(request).await?),
            None => None,
        };
        let Some(was) = Some(tx.lock_routine(id).await?).filter(Routine::is_live) else { return Ok(None) };
        let (was, mark) = (Routine { reason: Some(why.into()), ..was }, tx.latest_action().await?);
        // A candidate's work is free to be found again at once, in a better form.
        let signature = was.signature.clone().filter(|_| was.state != State::Candidate);
        tx.save_routine(&Routine { state: State::Withdrawn, mark, signature, ..was.clone() }).await?;
        if let Some(mut request) = request.filter(|_| was.state == State::Proposed) {
            Box::pin(self.settle(tx, &mut request, ActionState::Cancelled, Some(why.into()))).await?;
        }
        Ok(Some(was))
    }

    async fn withdraw_aloud(&self, tx: &mut Tx, id: i64, why: &str) -> Result<()> {
        let Some(was) = self.withdraw(tx, id, why).await?.filter(|it| it.state == State::Active) else {
            return Ok(());
        };
        let team = tx.team.clone();
        let mut managers = Vec::from_iter(was.head.agents.iter().map(|agent| team.manager(agent)));
        managers.extend(managers.is_empty().then_some(ADMIN));
        let notice = Notice::new(words::withdrawn(&was)).titled("A routine is withdrawn");
        for manager in managers {
            self.tell(tx, manager, notice.clone().at_most(1, format!("withdrawn {id}"))).await?;
        }
        Ok(())
    }

    pub(super) async fn retire_routine(&self, tx: &mut Tx, by: &str, name: &str) -> Result<Done> {
        let Some(routine) = tx.routine_named(name).await? else {
            return Ok(Err(format!("There is no routine {}.", code(name))));
        };
        Ok(match self.withdraw(tx, routine.id, &format!("{by} retired it")).await? {
            Some(was) => Ok((words::withdrawn(&was), json!({ "routine": name }))),
            None => Err(format!("The routine {} is not in use.", code(name))),
        })
    }

    pub(super) async fn queue_mining(&self, tx: &mut Tx) -> Result<Done> {
        for agent in tx.team.clone().agents() {
            self.queue_study(tx, &agent.name, true).await?;
        }
        Ok(Ok(("Looking for routines now. `routines` will list what is found.".into(), Value::Null)))
    }

    /// The agent's routine of this name, or why it has none.
    pub async fn routine_for(&self, tx: &mut Tx, agent: &str, name: &str) -> Result<Result<Routine, String>> {
        let active = tx.active_routines(agent).await?;
        let mut active = self.sweep(tx, active).await?;
        if let Some(at) = active.iter().position(|routine| routine.name == name) {
            return Ok(Ok(active.remove(at)));
        }
        Ok(Err(
            match tx.routine_named(name).await?.filter(|it| it.is_for(agent) && it.state == State::Withdrawn)
            {
                Some(old) => format!(
                    "the routine `{name}` is withdrawn: {}. Make its calls yourself",
                    old.reason.unwrap_or_default()
                ),
                None => unknown("routine", name, active.iter().map(|routine| routine.name.as_str())),
            },
        ))
    }

    /// The call is pending until its task, which takes the script from call to call, ends it.
    pub(super) async fn start_run(&self, tx: &mut Tx, action: &mut Action, name: &str) -> Result<()> {
        let task = action.origin.task.context("an agent's action has no task")?;
        // An approval may have taken long enough for the routine to change.
        let routine = self.routine_for(tx, &action.call.actor, name).await?;
        let fits =
            |it: Routine| tools::routines::propose(&action.call.actor, &it, &action.call.args).map(|_| it);
        match routine.and_then(fits) {
            Ok(routine) => {
                tx.insert_run(action.id, routine.id).await?;
                self.mark(tx, action, ActionState::Pending, Some(format!("version {}", routine.version)))
                    .await?;
                tx.nudge(task, tx.now, Priority::Low).await
            }
            Err(why) => self.settle(tx, action, ActionState::Failed, Some(why)).await,
        }
    }

    /// Gives a run's locked action its outcome, and withdraws a routine that has come to fail too often.
    pub async fn end_run(
        &self,
        tx: &mut Tx,
        action: &mut Action,
        state: ActionState,
        note: String,
        run: &Run,
        routine: &Routine,
    ) -> Result<()> {
        tx.save_run(run).await?;
        self.settle(tx, action, state, Some(note)).await?;
        // The more seldom the work went all the way by hand, the more runs it takes to tell a fall from chance.
        let rate = routine.evidence.success_rate();
        let window = (f64::from(self.routines.window.get()) / rate).round() as usize;
        let latest = tx.latest_runs(routine.id, window).await?;
        let (runs, successes) = (latest.len(), latest.iter().filter(|went_well| **went_well).count());
        let floor = self.routines.success * rate;
        if run.went_well == Some(false) && 2 * runs >= window && (successes as f64) < floor * runs as f64 {
            self.withdraw_aloud(tx, routine.id, &format!("{successes} of its last {runs} runs went well"))
                .await?;
        }
        Ok(())
    }
}
