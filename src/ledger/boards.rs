//! Reports that come unasked: a status message that is kept up to date, and digests.

use anyhow::Result;
use chrono::TimeDelta;
use serde_json::json;
use steward_api::{Place, Sign};

use super::{Ledger, Notice};
use crate::domain::action::{Action, ActionState, Done, Proposal};
use crate::domain::event::{API, TERMINAL};
use crate::domain::reading;
use crate::domain::schedule::{Schedule, ScheduleOrigin};
use crate::domain::when::When;
use crate::report;
use crate::store::{Board, Job, JobKind, Tx};
use crate::tools::reminders;

/// How the key of a board's job starts.
pub const BOARD: &str = "board ";
const EVERY: TimeDelta = TimeDelta::seconds(30);
const ENDED: &str = "This status is no longer kept up to date.";

impl Ledger {
    pub(super) async fn pin_status(&self, tx: &mut Tx, action: &Action, agent: Option<&str>) -> Result<Done> {
        let place = action.origin.place.clone();
        if !self.can(place.channel(), |it| it.edits) {
            return Ok(Err(
                "A message cannot be edited here. Try `digest`, or `steward status --watch`.".into()
            ));
        }
        let agent = match agent.map(|name| tx.team.agent_named(name)).transpose() {
            Ok(agent) => agent.map(|agent| agent.name.clone()),
            Err(why) => return Ok(Err(why)),
        };
        self.unpin_status(tx, &place).await?.ok();
        tx.enqueue(JobKind::Upkeep, format!("{BOARD}{place}"), tx.now).await?;
        let (owner, data) = (action.call.actor.clone(), json!({ "place": place }));
        tx.save_board(&Board { place, action: action.id, owner, agent, shown: String::new() }).await?;
        Ok(Ok(("The next message is kept up to date, until `status unpin`.".into(), data)))
    }

    pub(super) async fn unpin_status(&self, tx: &mut Tx, place: &Place) -> Result<Done> {
        let Some(board) = tx.lock_board(place).await? else {
            return Ok(Err("No status is pinned here.".into()));
        };
        if let Some((post, _)) = tx.ends_of(&format!("{} {place}", topic(&board))).await? {
            self.say(tx, place, Notice::new(ENDED).replacing(post.id)).await?;
            if let Some(receipt) = post.result {
                self.sign(tx, place, Sign::Unpin(receipt)).await?;
            }
        }
        tx.delete_board(place).await?;
        Ok(Ok(("The status is no longer kept up to date here.".into(), json!({ "place": place }))))
    }

    /// Edits the message if what it would say has changed, with one edit under way at a time.
    pub async fn refresh_board(&self, job: &Job, place: &Place) -> Result<()> {
        let mut tx = self.store.begin_for(job, "board.refresh").await?;
        let Some(mut board) = tx.lock_board(place).await? else { return Ok(()) };
        let ends = tx.ends_of(&format!("{} {place}", topic(&board))).await?;
        let viewer = self.viewer(&mut tx, &board.owner, place).await?;
        let status = report::status(&mut tx, &viewer, board.agent.as_deref(), None).await?;
        let is_lost = ends.as_ref().is_some_and(|(_, latest)| latest.state == ActionState::Failed);
        let Some((text, _)) = status.ok().filter(|_| !is_lost && tx.team.is_person(&board.owner)) else {
            match is_lost {
                true => tx.delete_board(place).await?,
                false => drop(self.unpin_status(&mut tx, place).await?),
            }
            return tx.commit().await;
        };
        let notice = Notice::new(&text).at_most(i64::MAX, topic(&board));
        let mut next = tx.now + EVERY;
        match ends {
            None => {
                self.say(&mut tx, place, notice).await?;
                next = tx.now + TimeDelta::seconds(2);
            }
            Some((_, latest)) if latest.state.is_queued() => {}
            Some((post, _)) => {
                let is_first_look = board.shown.is_empty();
                let shown = if is_first_look {
                    post.call.args["text"].as_str().unwrap_or_default()
                } else {
                    &board.shown
                };
                if shown != text {
                    self.say(&mut tx, place, notice.replacing(post.id)).await?;
                }
                if let Some(receipt) = post.result.filter(|_| is_first_look) {
                    self.sign(&mut tx, place, Sign::Pin(receipt)).await?;
                }
                board.shown = text;
                tx.save_board(&board).await?;
            }
        }
        tx.enqueue(JobKind::Upkeep, &job.key, next).await?;
        tx.commit().await
    }

    /// Each time, the report is asked for in its owner's name, where they set it.
    pub(super) async fn set_digest(
        &self,
        tx: &mut Tx,
        action: &Action,
        report: &str,
        when: &str,
    ) -> Result<Done> {
        let (owner, zone) = (&action.call.actor, tx.team.zone(&action.call.actor));
        let is_report = |it: Proposal| it.tool.starts_with("report.");
        let timing = match reading::command(report).map(|it| is_report(it.proposal(owner, Vec::new()))) {
            Ok(true) => when.parse().and_then(|when: When| when.resolve(tx.now, zone)),
            Ok(false) => Err("A digest is a report, such as `scorecards` or `status`.".into()),
            Err(why) => Err(why),
        };
        let here =
            Some(action.origin.place.clone()).filter(|place| ![TERMINAL, API].contains(&place.channel()));
        let Some(place) = here.or_else(|| self.reach(&tx.team, owner).into_iter().next()) else {
            return Ok(Err(format!("{owner} has no account at which a digest could arrive.")));
        };
        match timing {
            Ok(timing) => {
                let audience = self.audience(tx, &place).await?;
                let schedule = Schedule::new(ScheduleOrigin::Digest, owner, place, timing, zone, tx.now);
                reminders::add(tx, Schedule { audience, note: Some(report.into()), ..schedule }).await
            }
            Err(why) => Ok(Err(why)),
        }
    }
}

fn topic(board: &Board) -> String {
    format!("board {}", board.action)
}
