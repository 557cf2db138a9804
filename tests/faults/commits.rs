//! A crash at each commit of the main stories, in turn. As with calls, they are not listed: a commit kills the node
//! the first time, and goes through when the next process comes to it.

use std::convert::Infallible;
use std::time::Duration;

use super::checker;
use super::rig::{self, Rig};
use crate::support::assert_has;
use crate::support::world::Moment;

/// A commit is known by its transaction's name and the first row that it wrote. A new row is known by its place in
/// the table, since a crash uses up its id. Signs of typing are new at every try, so they do not count.
const HOLD: &str = "
    create table met (commit text primary key);
    create function hold() returns trigger language plpgsql as $$
    declare
        name text := substr(current_setting('application_name'), 9);
        it jsonb := to_jsonb(new);
        which text := concat_ws('/', it -> 'id', it -> 'wakeup', it -> 'steps');
    begin
        if current_setting('faults.node', true) is null or name like 'held %' or it ->> 'tool' = 'sign' then
            return null;
        elsif tg_op = 'INSERT' then
            execute format($q$ select count(*) from %I as r where to_jsonb(r) ->> 'tool' is distinct from 'sign' $q$,
                           tg_table_name) into which;
        end if;
        name := concat_ws(' ', name, left(tg_op, 1), tg_table_name, which);
        perform set_config('application_name', 'steward held ' || name, true);
        while not exists (select from met where commit = name) loop
            perform pg_sleep(0.02);
        end loop;
        return null;
    end $$;
    do $$ declare it text; begin
        foreach it in array array['event', 'task', 'action', 'approval', 'outbox'] loop
            execute format('create constraint trigger hold after insert or update on %I
                            deferrable initially deferred for each row execute function hold()', it);
        end loop;
    end $$";

const HELD: &str =
    "pg_stat_activity where datname = current_database() and application_name like 'steward held %'
                    and substr(application_name, 14) not in (select commit from met)";

async fn kill_at_each_commit(rig: &Rig, moment: Moment) -> Infallible {
    loop {
        for commit in rig.column(&format!("select substr(application_name, 14) from {HELD} limit 1")).await {
            rig.fleet.kill_all();
            if moment == Moment::Before {
                rig.execute(&format!("select pg_terminate_backend(pid, 5000) from {HELD}")).await;
            }
            sqlx::query("insert into met values ($1)").bind(commit).execute(&rig.db).await.unwrap();
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

async fn crash_at_each_commit(moment: Moment) {
    let rig = rig::shared(Duration::ZERO).await;
    rig.launch(1).await;
    rig.execute(HOLD).await;
    tokio::select! { () = rig.play_main_stories() => {}, never = kill_at_each_commit(&rig, moment) => match never {} }

    let (verdict, met) = (checker::check(&rig).await, rig.column("select commit from met").await);
    println!("{} commits: {met:?}\n{verdict:#?}", met.len());
    println!("{}", rig.lives(&format!("{:?}", verdict.breaches)).await);
    verdict.assert_clean();
    for name in [
        "event.accept",
        "step.perceive",
        "step.act",
        "approval.ask",
        "action.send",
        "action.record",
        "action.verify",
    ] {
        assert_has(&met.concat(), name);
    }
}

#[tokio::test]
#[ignore = "it starts a node a hundred times"]
async fn a_crash_before_each_commit_of_the_main_stories_loses_and_doubles_nothing() {
    crash_at_each_commit(Moment::Before).await;
}

#[tokio::test]
#[ignore = "it starts a node a hundred times"]
async fn a_crash_after_each_commit_of_the_main_stories_loses_and_doubles_nothing() {
    crash_at_each_commit(Moment::After).await;
}
