//! The soak's weather: what becomes of calls, drawn from a seed.

use std::collections::BTreeMap;
use std::sync::Mutex;

use axum::http::Method;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use super::wire::{Call, Fate, Service, Weather};
use crate::support::world::Moment::{self, After, Before};

pub const TROUBLES: [Fate; 5] =
    [Fate::Limit, Fate::Fail(Before), Fate::Fail(After), Fate::Cut(Before), Fate::Cut(After)];

/// Deals its cards in a random order, and all of them before any again, so that a short run meets each.
pub struct Deck<T> {
    cards: Vec<T>,
    left: Vec<T>,
    pub random: StdRng,
}

impl<T: Copy> Deck<T> {
    pub fn new(seed: u64, cards: &[(usize, T)]) -> Self {
        let cards = cards.iter().flat_map(|&(count, card)| vec![card; count]).collect();
        Self { cards, left: Vec::new(), random: StdRng::seed_from_u64(seed) }
    }

    pub fn deal(&mut self) -> T {
        if self.left.is_empty() {
            self.left = self.cards.clone();
            self.left.shuffle(&mut self.random);
        }
        self.left.pop().unwrap()
    }

    pub fn is_between_rounds(&self) -> bool {
        self.left.is_empty()
    }
}

pub struct Storm(Mutex<State>);

struct State {
    effects: Deck<Fate>,
    /// Cards that did not suit the effect that they were dealt to.
    put_off: Vec<Fate>,
    /// Other calls draw from here, so that their number does not change the order of the deck.
    others: StdRng,
    /// Whoever sends the next effect is killed then.
    ambush: Option<Moment>,
    /// What befell effects.
    tally: BTreeMap<String, usize>,
    other_troubles: usize,
}

impl Storm {
    /// Trouble meets one effect in four, one read in a hundred, and one in twenty-five of the other calls.
    pub fn new(seed: u64) -> Self {
        let cards = Vec::from_iter(TROUBLES.map(|fate| (1, fate)).into_iter().chain([(15, Fate::Pass)]));
        Self(Mutex::new(State {
            effects: Deck::new(seed, &cards),
            put_off: Vec::new(),
            others: StdRng::seed_from_u64(seed),
            ambush: None,
            tally: BTreeMap::new(),
            other_troubles: 0,
        }))
    }

    pub fn lie_in_wait(&self, moment: Moment) {
        self.0.lock().unwrap().ambush = Some(moment);
    }

    /// How many effects have been sent so far.
    pub fn effects(&self) -> usize {
        self.0.lock().unwrap().tally.values().sum()
    }

    pub fn has_dealt(&self, fate: Fate) -> bool {
        self.0.lock().unwrap().tally.contains_key(&format!("{fate:?}"))
    }

    pub fn tally(&self) -> String {
        let state = self.0.lock().unwrap();
        format!("{:?}, and trouble for {} other calls", state.tally, state.other_troubles)
    }
}

#[async_trait::async_trait]
impl Weather for Storm {
    async fn fate(&self, call: &mut Call) -> Fate {
        let state = &mut *self.0.lock().unwrap();
        if !call.is_effect() {
            let odds = if call.method == Method::GET { 100 } else { 25 };
            let trouble = TROUBLES.get(state.others.random_range(0..odds * TROUBLES.len()));
            state.other_troubles += usize::from(trouble.is_some());
            return trouble.copied().unwrap_or(Fate::Pass);
        }
        // A site's 429 is a plain refusal, and SMTP has no statuses that could be forged through TLS.
        let suits = |fate: &Fate| {
            !matches!(
                (fate, call.service),
                (Fate::Limit, Service::Site | Service::Email) | (Fate::Fail(_), Service::Email)
            )
        };
        let mut fate = match (state.ambush.take(), state.put_off.iter().position(suits)) {
            (Some(moment), _) => Fate::Kill(moment),
            (None, Some(at)) => state.put_off.remove(at),
            (None, None) => state.effects.deal(),
        };
        if !suits(&fate) {
            state.put_off.push(std::mem::replace(&mut fate, Fate::Pass));
        }
        *state.tally.entry(format!("{fate:?}")).or_default() += 1;
        fate
    }
}
