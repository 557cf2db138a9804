//! The checker can fail: with safeguards taken out of the database, the wire and the definitions, it says what broke.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use regex::bytes::Regex;

use super::checker::{self, Breach};
use super::people::Errand;
use super::rig;
use super::wire::{Call, Fate, Service, Weather};
use crate::support::world::Moment;

/// Comments lose their markers, and the answer to the first is lost. So is every answer of the site's.
#[derive(Default)]
struct Unmarked(AtomicUsize);

#[async_trait::async_trait]
impl Weather for Unmarked {
    async fn fate(&self, call: &mut Call) -> Fate {
        let is_comment = call.service == Service::GitHub && call.is_effect();
        if is_comment {
            call.body = Regex::new("<!--.*?-->").unwrap().replace(&call.body, b"").to_vec().into();
        }
        let is_lost = is_comment && self.0.fetch_add(1, Ordering::Relaxed) == 0 || call.path == "/open";
        if is_lost { Fate::Fail(Moment::After) } else { Fate::Pass }
    }
}

const SABOTAGE: &str = "
    create function unkeyed() returns trigger language plpgsql as $$ begin new.key = null; return new; end $$;
    create trigger unkeyed before insert on event for each row when (new.kind = 'webhook.alerts')
        execute function unkeyed();
    create function unread() returns trigger language plpgsql as $$ begin
        if exists (select from event where id = new.event and kind like 'matrix.%') then new.fate = 'joined'; end if;
        return new;
    end $$;
    create trigger unread before insert on delivery for each row execute function unread();
    create function hushed() returns trigger language plpgsql as $$ begin
        new.args = replace(new.args::text, 'resolve X-', ''); return new;
    end $$;
    create trigger hushed before insert on action for each row execute function hushed()";

#[tokio::test]
async fn the_checker_notices_each_safeguard_that_is_removed() {
    let rig = rig::shared(Duration::from_millis(1500)).await;
    rig.define("sre", "manager: erin\non: webhook.alerts\nconcurrency: 4\ngrants: { allow: http.post }");
    rig.execute(SABOTAGE).await;
    rig.launch(1).await;
    rig.wires.set_weather(Some(Arc::<Unmarked>::default()));
    for errand in [Errand::Alert, Errand::Guarded, Errand::Forbidden, Errand::GitHub, Errand::Matrix] {
        rig.ask(errand, errand == Errand::Guarded).await;
    }
    rig.work_off().await;
    rig.fleet.disband();
    rig.execute("insert into job (kind, key, priority, due_at) values ('step', 'sre', 0, clock())").await;

    let verdict = checker::check(&rig).await;
    let noticed = BTreeSet::from_iter(verdict.breaches.iter().map(|(breach, _)| *breach));
    let expected = [
        Breach::Lost,
        Breach::HandledTwice,
        Breach::SentTwice,
        Breach::UnreportedDoubt,
        Breach::Misrecorded,
        Breach::Unruled,
        Breach::TwoMinds,
        Breach::Undrained,
    ];
    assert_eq!(noticed, expected.into(), "{verdict:#?}");
}
