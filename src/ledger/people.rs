//! People's commands about themselves: their accounts, and their absence.

use anyhow::Result;
use chrono::TimeDelta;
use serde_json::json;

use super::{Ledger, Notice};
use crate::domain::action::{Action, Done, random_word};
use crate::domain::definition::Kind;
use crate::domain::mistake::unknown;
use crate::domain::team::{Absence, OPERATOR};
use crate::domain::text::code;
use crate::domain::{when, wording};
use crate::store::{Job, JobKind, Tx};

const CODE_LASTS: TimeDelta = TimeDelta::minutes(10);

impl Ledger {
    /// Gives an account a code, which links it once a person says it from an account of theirs.
    pub(super) async fn offer_link(&self, tx: &mut Tx, command: &Action) -> Result<Done> {
        let actor = &command.call.actor;
        let author = match command.origin.cause {
            Some(cause) if tx.team.kind(actor).is_none() => tx.event(cause).await?.author,
            _ => None,
        };
        let Some(author) = author else {
            return Ok(Err(format!(
                "This account is {actor}'s already. To link another, say `link` from that one."
            )));
        };
        let word = format!("{}-{}", random_word(4), random_word(4));
        tx.insert_link_code(&word, &author.account, tx.now + CODE_LASTS).await?;
        let text = format!(
            "To make {} yours, say `link {word}` within {} minutes from an account that is yours already.",
            code(actor),
            CODE_LASTS.num_minutes()
        );
        Ok(Ok((text, json!({ "code": word }))))
    }

    pub(super) async fn confirm_link(&self, tx: &mut Tx, person: &str, word: &str) -> Result<Done> {
        if person == OPERATOR || !tx.team.is_person(person) {
            return Ok(Err("Say this from an account that is linked to you already.".into()));
        }
        let Some(account) = tx.take_link_code(word).await? else {
            return Ok(Err(
                "That code is wrong, used or expired. Say `link` from the new account for another.".into(),
            ));
        };
        if tx.team.owner(&account.channel, &account.name).is_some() || tx.person_of(&account).await?.is_some()
        {
            return Ok(Err("That account is linked already.".into()));
        }
        // Said before it is linked, so that it goes to the accounts that were theirs before.
        let text = format!(
            "{} now acts as {person}. If it is not yours, say `unlink {account}`.",
            code(&account.to_string())
        );
        self.reach_directly(tx, person, &Notice::new(&text).titled("An account was linked to you")).await?;
        tx.link(&account, person).await?;
        Ok(Ok((
            format!("The {} account is linked to {person}.", account.channel),
            json!({ "account": account, "person": person }),
        )))
    }

    pub(super) async fn unlink(&self, tx: &mut Tx, person: &str, account: &str) -> Result<Done> {
        Ok(match tx.unlink(person, Some(account)).await? {
            true => {
                Ok((format!("{} is no longer {person}'s.", code(account)), json!({ "account": account })))
            }
            false => Err(format!(
                "{person} has not linked {}. One that {person}.md lists is removed there.",
                code(account)
            )),
        })
    }

    pub(super) async fn go_away(&self, tx: &mut Tx, person: &str, until: &str, cover: &str) -> Result<Done> {
        let (before, zone) = (tx.team.clone(), tx.team.zone(person));
        if !before.is_person(cover) || cover == person {
            let others =
                before.all(Kind::Person).map(|other| other.name.as_str()).filter(|other| *other != person);
            return Ok(Err(if cover == person {
                "Your cover must be someone else.".into()
            } else {
                unknown("person", cover, others)
            }));
        }
        if self.reach(&before, cover).is_empty() && !self.reach(&before, person).is_empty() {
            return Ok(Err(format!(
                "{cover} has no account that can be written to in private, so nothing would reach them."
            )));
        }
        let until = match when::once(until, tx.now, zone) {
            Ok(until) => until,
            Err(why) => return Ok(Err(why)),
        };
        tx.set_absence(&Absence { person: person.into(), until, cover: cover.into() }).await?;

        let text = format!("{person} is away until {}, and {cover} covers.", wording::time(until, zone));
        self.reach_directly(tx, cover, &Notice::new(&text).titled(format!("You cover for {person}"))).await?;
        self.ask_newcomers(tx, &before).await?;
        self.pass_questions_on(tx, person).await?;
        Ok(Ok((text, json!({ "until": until, "cover": cover }))))
    }

    pub(super) async fn come_back(&self, tx: &mut Tx, person: &str) -> Result<Done> {
        let before = tx.team.clone();
        if before.roster.absences.iter().all(|absence| absence.person != person) {
            return Ok(Err(format!("{person} is not away.")));
        }
        tx.end_absence(person).await?;
        self.ask_newcomers(tx, &before).await?;
        Ok(Ok((format!("Welcome back, {person}."), json!({}))))
    }

    pub async fn end_absence(&self, job: &Job) -> Result<()> {
        let mut tx = self.store.begin_for(job, "absence.end").await?;
        match tx
            .team
            .roster
            .absences
            .iter()
            .find(|absence| absence.person == job.key)
            .map(|absence| absence.until)
        {
            Some(until) if until > tx.now => tx.enqueue(JobKind::Return, &job.key, until).await?,
            _ => drop(self.come_back(&mut tx, &job.key).await?),
        }
        tx.commit().await
    }
}
