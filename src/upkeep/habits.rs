//! Looks for habits, with no model: a person's after they have asked for something, and those of an agent's
//! approvers after they have approved something.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use chrono::TimeDelta;
use serde_json::json;
use steward_api::{Audience, Risk};

use super::Upkeep;
use crate::domain::approval::like_of;
use crate::domain::event::TERMINAL;
use crate::domain::gate;
use crate::domain::reading;
use crate::domain::schedule::ScheduleOrigin;
use crate::domain::shortcut::habits::{self, Asked, CallForm};
use crate::domain::shortcut::template::{Template, words};
use crate::domain::shortcut::{Form, Shortcut, Standing, State};
use crate::memory::heard_in;
use crate::store::{Job, Tx};

const REQUESTS_KEEP: TimeDelta = TimeDelta::days(35);
const MOST_REQUESTS: i64 = 500;
/// A habit that is new has one of a person's latest requests in it.
const LATEST: usize = 20;

/// Requests that one template fits.
struct Repeated {
    template: Template,
    asked: Vec<Asked>,
}

impl Upkeep {
    pub(super) async fn find_habits(&self, job: &Job, actor: &str) -> Result<()> {
        let mut tx = self.ledger.store.begin_for(job, "habit.look").await?;
        if !tx.team.is_person(actor) {
            for shortcut in self.standing_approvals(&mut tx, actor).await? {
                self.ledger.propose(&mut tx, shortcut).await?;
            }
            return tx.commit().await;
        }
        let (mut asked, known) =
            (tx.habits(actor, tx.now - REQUESTS_KEEP, MOST_REQUESTS).await?, tx.shortcuts().await?);
        asked.iter_mut().for_each(|it| it.audience = heard_in(&it.place, &it.audience));
        for shortcut in self.digests(&mut tx, actor, &asked).await? {
            self.ledger.propose(&mut tx, shortcut).await?;
        }
        let zone = tx.team.zone(actor);
        tx.commit().await?;

        let person = actor.to_owned();
        let found = tokio::task::spawn_blocking(move || repeated(&person, zone, asked, &known)).await?;
        for habit in found {
            let mut tx = self.ledger.store.begin_for(job, "habit.propose").await?;
            let shortcut = self.command(&mut tx, actor, habit).await?;
            self.ledger.propose(&mut tx, shortcut).await?;
            tx.commit().await?;
        }
        Ok(())
    }

    async fn command(
        &self,
        tx: &mut Tx,
        person: &str,
        Repeated { template, asked }: Repeated,
    ) -> Result<Shortcut> {
        let mut audience = asked.iter().fold(Audience::Public, |all, it| all.narrowed(&it.audience));
        let (agent, tool) = (asked[0].agent.clone(), asked[0].tool.clone());
        let call = self.sole_call(tx, person, &template, &asked).await?.map(|(call, heard)| {
            audience = audience.narrowed(&heard);
            call
        });
        let whose = if audience.includes(&Audience::Team) { "" } else { person };
        let key = format!("command {whose} {} {}", agent.as_deref().unwrap_or_default(), template.key());
        let (name, form) = (template.name(), Form::Command { template, agent, tool, call });
        Ok(Shortcut {
            name: Some(name),
            ..Shortcut::proposal(key, form, audience, asked.len(), vec![person.into()])
        })
    }

    /// The one write that the agent made of each request, if it added nothing and the person may make it too.
    /// With it, who may see what the agent had read.
    async fn sole_call(
        &self,
        tx: &mut Tx,
        person: &str,
        template: &Template,
        asked: &[Asked],
    ) -> Result<Option<(CallForm, Audience)>> {
        let (grants, mut samples, mut heard) = (tx.grants(person).await?, Vec::new(), Audience::Public);
        for request in asked {
            let Ok([action]) = <[_; 1]>::try_from(tx.deeds_for(request.event).await?) else {
                return Ok(None);
            };
            let call = &action.call;
            let is_plain = action.went_well()
                && action.origin.tainted_by.is_none()
                && call.risk > Risk::Read
                && !self.ledger.tools.is_built_in(call)
                && !self.ledger.workspaces.serves(call)
                // Said in another place, the same words would mean that place.
                && !call.resources.iter().any(|it| request.place.rest().starts_with(it.as_str()))
                && gate::could_allow(&tx.team, &grants, person, &call.tool, call.risk);
            let Some(values) = template.values(&words(&request.words)).filter(|_| is_plain) else {
                return Ok(None);
            };
            heard = heard.narrowed(&action.origin.heard);
            samples.push((values, action.call));
        }
        let form =
            CallForm::behind(&Vec::from_iter(samples.iter().map(|(values, call)| (values.clone(), call))));
        Ok(form.filter(|_| heard.includes(&Audience::Only([person.into()].into()))).map(|form| (form, heard)))
    }

    async fn digests(&self, tx: &mut Tx, person: &str, asked: &[Asked]) -> Result<Vec<Shortcut>> {
        let report = |words: &str| {
            let call = reading::command(words).ok()?.proposal("", Vec::new());
            let is_news = call.tool.starts_with("report.") && call.tool != "report.why";
            is_news.then(|| format!("{} {}", call.tool, call.args))
        };
        let mut set = tx.schedules(Some(person)).await?;
        set.retain(|it| it.origin == ScheduleOrigin::Digest);
        let set: Vec<_> = set.iter().filter_map(|it| report(it.note.as_deref()?)).collect();

        let mut alike = BTreeMap::<_, Vec<_>>::new();
        for request in asked.iter().filter(|it| it.person == person && it.tool.is_some()) {
            // Each mail is a place of its own.
            let is_private =
                !request.audience.includes(&Audience::Team) || request.place.channel() == TERMINAL;
            let place = if is_private { request.place.channel() } else { request.place.as_str() };
            if let Some(report) = report(&request.words).filter(|it| !set.contains(it)) {
                alike.entry(format!("digest {person} {place} {report}")).or_default().push(request);
            }
        }
        let digest = |(key, requests): (String, Vec<&Asked>)| {
            let when =
                habits::rhythm(&Vec::from_iter(requests.iter().map(|it| it.at)), tx.team.zone(person))?;
            let Asked { words: typed, place, audience, .. } = requests[0].clone();
            let report = words(&typed).join(" ").trim_end_matches(['.', ',', '?', '!']).to_lowercase();
            let form = Form::Digest { report, when, place, schedule: None };
            Some(Shortcut::proposal(key, form, audience, requests.len(), vec![person.into()]))
        };
        Ok(alike.into_iter().filter_map(digest).collect())
    }

    async fn standing_approvals(&self, tx: &mut Tx, agent: &str) -> Result<Vec<Shortcut>> {
        let (decided, held) =
            (tx.decided_for(agent, tx.now - habits::APPROVALS_KEEP).await?, tx.grants(agent).await?);
        let held = Vec::from_iter(
            held.iter().filter(|it| !it.revoked && it.ends_at().is_none_or(|end| end > tx.now)),
        );
        let known = tx.shortcuts().await?;
        let standing = |(kind, mut alike): (String, Vec<&habits::Decided>)| {
            let (latest, team) = (*alike.last()?, &tx.team);
            let (terms, rule) = (&latest.approval.terms, like_of(&latest.action.call)?);
            // One that has run out, or whose grant has changed, can be earned again. One that was refused cannot.
            let mut since = None;
            for earlier in &known {
                if let Form::Approval(it) = &earlier.form
                    && (it.agent.as_str(), &it.rule.tools, &it.rule.scope)
                        == (agent, &rule.tools, &rule.scope)
                {
                    matches!(earlier.state, State::Proposed | State::Accepted).then_some(())?;
                    since = since.max(it.until);
                }
            }
            alike.retain(|it| Some(it.action.created_at) > since);
            (alike.len() >= habits::APPROVALS).then_some(())?;
            let key = format!("{kind} {}", json!([terms.grants, since]));
            let voters: BTreeSet<_> = alike.iter().flat_map(|it| it.approval.approvers()).collect();
            let people = Vec::from_iter(
                voters.into_iter().filter(|it| team.is_person(it) && latest.approval.admits(team, it)),
            );
            let stands = held
                .iter()
                .any(|it| it.is_standing() && (&it.rule.tools, &it.rule.scope) == (&rule.tools, &rule.scope));
            if stands || !terms.needs.iter().all(|need| need.is_met(team, &people)) {
                return None;
            }
            let (agent, asking, needs) = (agent.into(), terms.grants.clone(), terms.needs.clone());
            let form = Form::Approval(Box::new(Standing {
                agent,
                rule,
                asking,
                needs,
                lasts: None,
                grants: Vec::new(),
                until: None,
            }));
            let audience = Audience::Only(people.iter().cloned().collect());
            Some(Shortcut::proposal(key, form, audience, alike.len(), people))
        };
        Ok(habits::approved(&decided).into_iter().filter_map(standing).collect())
    }
}

/// What this person, more than anyone, keeps asking for, and no shortcut was ever proposed for.
fn repeated(person: &str, zone: chrono_tz::Tz, asked: Vec<Asked>, known: &[Shortcut]) -> Vec<Repeated> {
    let is_known = |request: &Asked| {
        known.iter().any(|it| match &it.form {
            Form::Command { template, agent, .. } => {
                let is_theirs = it.audience.includes(&Audience::Team) || it.people.contains(&request.person);
                is_theirs && *agent == request.agent && template.values(&words(&request.words)).is_some()
            }
            _ => false,
        })
    };
    let mut targets = BTreeMap::<_, Vec<_>>::new();
    for request in asked.into_iter().filter(|it| !is_known(it)) {
        targets.entry((request.agent.clone(), request.tool.clone())).or_default().push(request);
    }
    let mut found = Vec::new();
    for mut asked in targets.into_values() {
        while let Some((template, fitting)) = most_repeated(person, zone, &asked) {
            let taken = fitting.iter().map(|at| asked[*at].clone()).collect();
            asked.retain(|it| template.values(&words(&it.words)).is_none());
            found.push(Repeated { template, asked: taken });
        }
    }
    found
}

fn most_repeated(person: &str, zone: chrono_tz::Tz, asked: &[Asked]) -> Option<(Template, Vec<usize>)> {
    let requests: Vec<_> = asked.iter().map(|it| words(&it.words)).collect();
    let seeds = (0..asked.len()).filter(|at| asked[*at].person == person).take(LATEST);
    let is_habit = |fitting: &[usize]| {
        let fitting = || fitting.iter().map(|at| &asked[*at]);
        let days: BTreeSet<_> = fitting().map(|it| it.at.with_timezone(&zone).date_naive()).collect();
        let times = |name: &str| fitting().filter(|it| it.person == name).count();
        let senders = || BTreeSet::from_iter(fitting().map(|it| it.person.as_str()));
        fitting().count() >= habits::REQUESTS
            && days.len() >= habits::DAYS
            && senders().iter().all(|it| times(it) <= times(person))
    };
    Template::find(&requests, seeds, is_habit)
}
