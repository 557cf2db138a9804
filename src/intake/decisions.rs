//! Whether words that read as a decision may count as one. When in doubt, nothing is decided.

use anyhow::Result;
use steward_api::{Author, Message, Proof, Standing};

use super::messages::Taken;
use super::{Intake, skip};
use crate::domain::action::Origin;
use crate::domain::approval::{Approval, ApprovalState};
use crate::domain::command::Command;
use crate::domain::event::Event;
use crate::domain::id::ApprovalId;
use crate::domain::reading::Undecided;
use crate::domain::wording;
use crate::ledger::Notice;
use crate::store::Tx;

/// So that neither forged mail nor an automatic responder can keep Steward answering.
const MOST_EXPLANATIONS: i64 = 5;

/// Who a message about one approval is from.
struct Sender {
    /// The person that its account is linked to, proven or not.
    person: Option<String>,
    /// Why it cannot be taken as that person's answer.
    doubt: Option<String>,
    /// The person whose copy of the request it answers.
    token_of: Option<String>,
}

impl Intake {
    pub(super) async fn decide(
        &self,
        tx: &mut Tx,
        event: &Event,
        message: &Message,
        command: &Command,
    ) -> Result<Taken> {
        let Some(id) = command.decides() else { return Ok(Taken::Not) };
        let items = tx.approvals_under(id).await?;
        let approval = items.iter().find(|item| item.state == ApprovalState::Open).or(items.first()).cloned();
        let Sender { person, doubt, token_of } = sender(tx, event, message, approval.as_ref()).await?;
        if let Some(holder) = token_of.filter(|holder| Some(holder) != person.as_ref()) {
            let notice = Notice::new(wording::token_misused(id, event.source()))
                .titled(format!("Someone else answered {id}"));
            self.ledger
                .reach_out(tx, &holder, &notice.at_most(MOST_EXPLANATIONS, format!("misused {id}")))
                .await?;
        }
        if person.is_none() && !event.trusted {
            return skip(tx, event, &format!("{} may not decide {id}", event.source()))
                .await
                .map(|()| Taken::Wholly);
        }

        // Services keep whole seconds.
        let too_early =
            approval.as_ref().is_some_and(|it| event.time.timestamp() < it.created_at.timestamp());
        let refusal = match () {
            _ if message.edited => Some(wording::EDITED.to_owned()),
            _ if too_early => Some(wording::TOO_EARLY.to_owned()),
            _ => doubt,
        };
        match refusal {
            Some(why) => {
                tracing::info!(event = %event.id, approval = %id, "nothing was decided: {why}");
                let text = wording::nothing_decided(id, &why);
                self.explain(tx, event, message, approval.as_ref(), person.as_deref(), text).await?;
            }
            None => {
                self.ledger.acknowledge(tx, event).await?;
                self.ledger
                    .command(tx, person.as_deref().unwrap_or(event.source()), command, Origin::of(event))
                    .await?;
            }
        }
        Ok(Taken::Wholly)
    }

    /// Tells a person why their words about an open request decided nothing, and gives that request
    /// and the actor that made it. With no such request, the words are an ordinary message.
    pub(super) async fn explain_undecided(
        &self,
        tx: &mut Tx,
        event: &Event,
        message: &Message,
        undecided: Undecided,
    ) -> Result<Option<(ApprovalId, String)>> {
        let (mut open, is_private) = (Vec::new(), matches!(event.audience, steward_api::Audience::Only(_)));
        for approval in tx.open_approvals().await? {
            let Some(action) = tx.action(approval.action).await? else { continue };
            if undecided.approval.map_or(
                action.origin.place == event.place || is_private && approval.admits(&tx.team, event.source()),
                |named| named == approval.id || named == approval.card(),
            ) {
                open.push((approval, action.call.actor));
            }
        }
        let Some((first, asker)) = open.first() else { return Ok(None) };
        let sender = sender(tx, event, message, Some(first)).await?;
        let is_decider = sender.person.as_ref().is_some_and(|person| first.admits(&tx.team, person));
        if !is_decider || !(event.trusted || sender.doubt.is_none()) {
            return Ok(None);
        }
        let mut ids: Vec<_> = open.iter().map(|(approval, _)| approval.card()).collect();
        ids.dedup();
        let text = wording::undecided(&ids, &undecided.why.to_string());
        let only = Some(first).filter(|_| ids.len() == 1);
        self.explain(tx, event, message, only, sender.person.as_deref(), text).await?;
        Ok(Some((first.card(), asker.clone())))
    }

    /// Answers in the message's own place. Where a decision needs a token, that place reaches only the
    /// linked address, and the answer carries the token so that a reply to it can decide.
    async fn explain(
        &self,
        tx: &mut Tx,
        event: &Event,
        message: &Message,
        approval: Option<&Approval>,
        person: Option<&str>,
        text: String,
    ) -> Result<()> {
        let mut notice = Notice::new(text).titled("Nothing was decided");
        if let (Proof::Token { .. }, Some(person)) = (&message.proof, person) {
            let about = approval.map_or(ApprovalId(0), Approval::card);
            notice = notice
                .to(person)
                .at_most(MOST_EXPLANATIONS, format!("undecided {about} {}", tx.now.date_naive()));
            if approval.is_some_and(|it| it.state == ApprovalState::Open && it.admits(&tx.team, person)) {
                notice = notice.with_card(about);
            }
        }
        self.ledger.say(tx, &event.place, notice).await
    }
}

async fn sender(
    tx: &mut Tx,
    event: &Event,
    message: &Message,
    approval: Option<&Approval>,
) -> Result<Sender> {
    let (person, unproven) = match &event.author {
        Some(Author { account, standing: Standing::Unproven(why) }) => (
            tx.team.owner(&account.channel, &account.name).map(String::from),
            Some(wording::not_provably_yours(why)),
        ),
        _ => (event.actor.clone().filter(|actor| tx.team.is_person(actor)), None),
    };
    let (Proof::Token { found, suffices }, Some(approval)) = (&message.proof, approval) else {
        return Ok(Sender { person, doubt: unproven, token_of: None });
    };
    let holders = tx.token_holders(found, approval.id).await?.into_iter();
    let token_of = holders.max_by_key(|holder| Some(holder) == person.as_ref());
    let may_decide = person.as_ref().is_some_and(|person| approval.admits(&tx.team, person));
    let doubt = match unproven.filter(|_| !suffices) {
        Some(why) => Some(why),
        None if token_of.is_some() && token_of == person => None,
        None if may_decide && approval.state == ApprovalState::Open => Some(wording::NO_TOKEN.into()),
        None => Some(wording::NOT_YOUR_COPY.into()),
    };
    Ok(Sender { person, doubt, token_of })
}
