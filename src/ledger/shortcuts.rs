//! Proposing a shortcut, and what people make of it.

use anyhow::Result;
use chrono::TimeDelta;
use futures_util::future::BoxFuture;
use serde_json::json;
use steward_api::Audience;

use super::votes::stand;
use super::{Ledger, Notice};
use crate::domain::action::{Action, Done, Origin};
use crate::domain::approval::like_of;
use crate::domain::command::Command;
use crate::domain::id::ShortcutId;
use crate::domain::shortcut::habits::APPROVALS_KEEP;
use crate::domain::shortcut::{self, Form, Shortcut, State, USUAL_STANDING};
use crate::domain::text::{brief, code};
use crate::domain::units::Span;
use crate::domain::wording;
use crate::memory::heard_in;
use crate::store::{JobKind, Tx};
use crate::tools::reminders;

/// How the key of the pass over an actor's habits starts.
pub const HABITS: &str = "habits ";
/// How long what somebody does gathers before it is looked at.
const GATHERING: TimeDelta = TimeDelta::minutes(10);

pub async fn look_for_habits(tx: &mut Tx, actor: &str) -> Result<()> {
    tx.enqueue(JobKind::Upkeep, format!("{HABITS}{actor}"), tx.now + GATHERING).await
}

impl Ledger {
    /// It goes to its people themselves, and never to a cover, since it tells of what they said in private.
    pub async fn propose(&self, tx: &mut Tx, mut shortcut: Shortcut) -> Result<()> {
        if let Some(name) = shortcut.name.take() {
            let mut taken = tx.shortcuts().await?;
            taken.retain(|it| matches!(it.state, State::Proposed | State::Accepted));
            let mut names = std::iter::once(name.clone()).chain((2..).map(|count| format!("{name}-{count}")));
            shortcut.name = names.find(|name| taken.iter().all(|it| it.name.as_ref() != Some(name)));
        }
        if !tx.insert_shortcut(&mut shortcut).await? {
            return Ok(());
        }
        let notice = Notice::new(shortcut.offer()).titled("A shortcut for you").offering(shortcut.id);
        for person in &shortcut.people {
            tx.issue_token(&shortcut.id.to_string(), person, &[]).await?;
            self.reach_directly(tx, person, &notice).await?;
        }
        Ok(())
    }

    pub(super) async fn accept_shortcut(
        &self,
        tx: &mut Tx,
        command: &Action,
        id: ShortcutId,
        (name, lasts): (Option<String>, Option<Span>),
    ) -> Result<Done> {
        let by = &command.call.actor;
        let mut shortcut = match proposal(tx, id, by).await? {
            Ok(shortcut) => shortcut,
            Err(why) => return Ok(Err(why)),
        };
        if !shortcut.accepted_by.contains(by) {
            shortcut.accepted_by.push(by.clone());
        }
        let made = match (&mut shortcut.form, name, lasts) {
            (Form::Command { .. }, name, None) => {
                let name = name.map(|it| it.to_lowercase()).or(shortcut.name.take()).unwrap_or_default();
                let taken = tx
                    .shortcut_named(&name)
                    .await?
                    .map(|_| format!("`{name}` is taken; use `accept {id} as NAME`."));
                shortcut.name = Some(name.clone());
                shortcut::check_name(&name, &tx.team).and(taken.map_or(Ok(String::new()), Err))
            }
            (Form::Digest { report, when, place, schedule }, None, None) => {
                // It is the person's own `digest`, as if they had typed it there.
                let digest = Command::Digest { report: report.clone(), when: when.clone() };
                let origin = Origin { cause: command.origin.cause, ..Origin::at(place.clone()) };
                let set = self.command_boxed(tx, by, &digest, origin).await?;
                *schedule = set.result.as_ref().and_then(|it| it["id"].as_str()?.parse().ok());
                schedule.map(|it| format!(" It is {it}.")).ok_or_else(|| set.note.unwrap_or_default())
            }
            (Form::Approval(standing), None, lasts) => {
                let shortest = lasts.unwrap_or(Span(USUAL_STANDING));
                let lasts = standing.lasts.filter(|it| it.0 < shortest.0).unwrap_or(shortest);
                standing.lasts = Some(lasts);
                let (team, approvers) = (tx.team.clone(), &shortcut.accepted_by);
                let decided = tx.decided_for(&standing.agent, tx.now - APPROVALS_KEEP).await?;
                let is_alike = |call| {
                    like_of(call).is_some_and(|it| {
                        (&it.tools, &it.scope) == (&standing.rule.tools, &standing.rule.scope)
                    })
                };
                let held = tx.grants(&standing.agent).await?;
                if decided.iter().any(|it| it.is_against() && is_alike(&it.action.call)) {
                    Err(format!("{id} no longer holds: such a call has since been denied or undone."))
                } else if !standing.asking.iter().all(|id| held.iter().any(|it| it.id == *id && !it.revoked))
                {
                    Err(format!("{id} no longer holds: the grant that asked for approval has changed."))
                } else if !standing.needs.iter().all(|need| need.is_met(&team, approvers)) {
                    let text = format!(
                        "Your word on {id} is counted. It needs {}.",
                        wording::deciders(&team, &standing.needs)
                    );
                    tx.save_shortcut(&shortcut).await?;
                    return Ok(Ok((text, json!({ "id": id, "state": shortcut.state }))));
                } else {
                    let until = tx.now + lasts.0;
                    standing.until = Some(until);
                    standing.grants =
                        stand(tx, &standing.agent, &standing.rule, &standing.asking, approvers, until)
                            .await?;
                    Ok(format!(
                        " It stands as {} until {}.",
                        wording::ids(&standing.grants),
                        wording::time(until, team.zone(by))
                    ))
                }
            }
            _ => Err("Only a command takes `as NAME`, and only a standing approval takes `for`.".into()),
        };
        let made = match made {
            Ok(made) => made,
            Err(why) => return Ok(Err(why)),
        };
        let mut text = self.conclude_shortcut(tx, &mut shortcut, State::Accepted, by).await? + made.as_str();
        let readers = heard_in(&command.origin.place, &self.audience(tx, &command.origin.place).await?);
        if !shortcut.audience.includes(&readers) {
            return Ok(Ok((text, json!({ "id": id, "state": shortcut.state }))));
        }
        text.push_str(&format!("\n\n{}", shortcut.meaning()));
        Ok(Ok((text, shortcut.to_json())))
    }

    /// Boxed, since it is a command within a command.
    fn command_boxed<'a>(
        &'a self,
        tx: &'a mut Tx,
        by: &'a str,
        command: &'a Command,
        origin: Origin,
    ) -> BoxFuture<'a, Result<Action>> {
        Box::pin(self.command(tx, by, command, origin))
    }

    pub(super) async fn decline_shortcut(&self, tx: &mut Tx, by: &str, id: ShortcutId) -> Result<Done> {
        Ok(match proposal(tx, id, by).await? {
            Ok(mut shortcut) => {
                let text = self.conclude_shortcut(tx, &mut shortcut, State::Declined, by).await?;
                Ok((text + " It will not be proposed again.", json!({ "id": id, "state": shortcut.state })))
            }
            Err(why) => Err(why),
        })
    }

    /// `which` is its id or its name.
    pub(super) async fn remove_shortcut(&self, tx: &mut Tx, by: &str, which: &str) -> Result<Done> {
        let own = Audience::Only([by.into()].into());
        let named = tx
            .shortcut_named(&which.to_lowercase())
            .await?
            .filter(|it| it.audience.includes(&own) || tx.team.is_admin(by));
        let found = match which.parse().ok().or(named.map(|it| it.id)) {
            Some(id) => tx.lock_shortcut(id).await?.filter(|it| it.state == State::Accepted),
            None => None,
        };
        let Some(mut shortcut) = found else {
            return Ok(Err(format!("There is no shortcut {}. `shortcuts` lists them.", code(&brief(which)))));
        };
        if !may_decide(tx, &shortcut, by) && !tx.team.is_admin(by) {
            return Ok(Err(format!(
                "{} is for {} or an admin to remove.",
                shortcut.id,
                shortcut.accepted_by.join(", ")
            )));
        }
        match &shortcut.form {
            Form::Digest { schedule: Some(schedule), .. } => drop(reminders::cancel(tx, *schedule).await?),
            Form::Approval(standing) => {
                for grant in &standing.grants {
                    tx.end_grants(Some(*grant), None).await?;
                }
            }
            _ => {}
        }
        let text = self.conclude_shortcut(tx, &mut shortcut, State::Removed, by).await?;
        Ok(Ok((text, json!({ "id": shortcut.id, "state": shortcut.state }))))
    }

    /// Gives the news, which also goes on top of each copy of the proposal.
    async fn conclude_shortcut(
        &self,
        tx: &mut Tx,
        shortcut: &mut Shortcut,
        state: State,
        by: &str,
    ) -> Result<String> {
        shortcut.state = state;
        tx.save_shortcut(shortcut).await?;
        let by = if state == State::Accepted { shortcut.accepted_by.join(" and ") } else { by.into() };
        let news = format!("{} was {state} by {by}.", shortcut.id);
        self.edit_copies(tx, &shortcut.id.to_string(), &Notice::new(&news)).await.map(|_| news)
    }
}

/// The proposal, locked, if it is open and this person's to decide.
async fn proposal(tx: &mut Tx, id: ShortcutId, by: &str) -> Result<Result<Shortcut, String>> {
    Ok(match tx.lock_shortcut(id).await? {
        None => Err(format!("There is no proposal {id}.")),
        Some(it) if !may_decide(tx, &it, by) => Err(format!("{id} is not yours to decide.")),
        Some(it) if it.state != State::Proposed => Err(format!("{id} was {} already.", it.state)),
        Some(it) => Ok(it),
    })
}

/// A standing approval is for whoever could approve each such action.
fn may_decide(tx: &Tx, shortcut: &Shortcut, person: &str) -> bool {
    match &shortcut.form {
        Form::Approval(it) => it.needs.iter().any(|need| need.admits(&tx.team, person)),
        _ => shortcut.people.iter().any(|it| it == person),
    }
}
