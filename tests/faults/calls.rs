//! A crash at each outside call of the main stories, in turn. The calls are not listed: whichever a node makes
//! kills it the first time, and goes through when the next process makes it again.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::http::Method;
use regex::Regex;
use sqlx::PgPool;

use super::wire::{Call, Fate, Service, Weather};
use super::{checker, rig};
use crate::support::assert_has;
use crate::support::world::Moment;

struct EachCall {
    moment: Moment,
    db: PgPool,
    /// Each with what it was made for.
    met: Mutex<BTreeSet<(String, String)>>,
}

/// The reads that tools, previews, look-ups and verification make, as against a listener's.
const FOR_AN_ACTION: &str = r"/(pulls|comments|messages)/\d+$|/event/|/messages$|/\d+/comments$";

/// What makes the same request another call: the step, the action or the check that it is made for.
const OCCASION: &str = "
    select case when $1 = 'model' then (select count(*)::text from entry where kind = 'step') else (
        select min(id || ' ' || state) from action
        where (state in ('proposed', 'sent') or verification = 'checking') and tool <> 'sign'
          and case when tool = 'http.post' then 'site' else split_part(place, ':', 1) end = $1) end";

#[async_trait::async_trait]
impl Weather for EachCall {
    async fn fate(&self, call: &mut Call) -> Fate {
        let service = format!("{:?}", call.service).to_lowercase();
        let is_read = call.method == Method::GET;
        let is_for_an_action = match is_read {
            true => Regex::new(FOR_AN_ACTION).unwrap().is_match(&call.path),
            false => {
                !["/access_tokens", "/commands", "/keys/", "/filter"].iter().any(|it| call.path.contains(it))
            }
        };
        // A read changes nothing, so a node cannot tell a crash before it from one after it.
        if !is_for_an_action || is_read && self.moment == Moment::Before {
            return Fate::Pass;
        }
        let occasion = if is_read || [Service::Model, Service::Email, Service::Site].contains(&call.service) {
            sqlx::query_scalar(OCCASION).bind(&service).fetch_one(&self.db).await.unwrap()
        } else {
            Some(String::from_utf8_lossy(&call.body).into_owned())
        };
        let Some(occasion) = occasion else { return Fate::Pass };
        let call = (format!("{service} {} {}", call.method, call.path), occasion);
        if self.met.lock().unwrap().insert(call) { Fate::Kill(self.moment) } else { Fate::Pass }
    }
}

async fn crash_at_each_call(moment: Moment) -> (checker::Verdict, String) {
    let rig = rig::shared(Duration::ZERO).await;
    rig.launch(1).await;
    let weather = Arc::new(EachCall { moment, db: rig.db.clone(), met: Mutex::default() });
    rig.wires.set_weather(Some(weather.clone()));
    rig.play_main_stories().await;

    let verdict = checker::check(&rig).await;
    let met: String = weather.met.lock().unwrap().iter().map(|(call, _)| format!("{call}\n")).collect();
    println!("{} kills, at:\n{met}{verdict:#?}", rig.fleet.history().kills.len());
    println!("{}", rig.lives(&format!("{:?}", verdict.breaches)).await);
    verdict.assert_clean();
    for call in
        ["model POST", "/merge", "/comments", "/reactions", "email", "m.room.message", "/messages", "site"]
    {
        assert_has(&met, call);
    }
    (verdict, met)
}

#[tokio::test]
async fn a_crash_before_any_outside_call_loses_and_doubles_nothing() {
    let (verdict, _) = crash_at_each_call(Moment::Before).await;
    assert_eq!(verdict.unknown[&Service::Site], (1, 0));
    assert!(verdict.unknown.contains_key(&Service::Email) && verdict.repeated > 0);
}

#[tokio::test]
async fn a_crash_after_any_outside_call_loses_and_doubles_nothing() {
    let (verdict, met) = crash_at_each_call(Moment::After).await;
    assert_has(&met, "github GET");
    assert_eq!(verdict.unknown[&Service::Site], (1, 1));
    assert!(verdict.unknown[&Service::Email].1 > 0 && verdict.found > 0);
}
