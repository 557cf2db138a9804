//! Three nodes on a Postgres of their own, through a storm and then a calm.
//!
//! `SOAK_SEED` and `SOAK_KILLS` choose the run, and `SOAK_MINUTES` ends the storm early on a slow machine.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rand::RngExt;
use rand::seq::IndexedRandom;
use tempfile::TempDir;
use tokio::time::sleep;

use super::people::Errand;
use super::rig::Rig;
use super::storm::{Deck, Storm, TROUBLES};
use super::wire::Fate;
use super::{checker, takeover};
use crate::support::eventually;
use crate::support::world::{Moment, World};

const NODES: usize = 3;
/// The average times between two blows and between two errands.
const BLOW_MS: u64 = 800;
const ERRAND_MS: u64 = 600;
/// A blow waits this long at most for an effect to follow the one before.
const LONGEST_LULL: Duration = Duration::from_secs(5);
/// People hold back while this many errands have yet to reach the model, so that a slow machine builds no backlog.
const MOST_WAITING: usize = 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Blow {
    KillOne,
    KillAll,
    /// Whoever sends the next effect is killed just before it arrives, or just after it has taken effect.
    AmbushBefore,
    AmbushAfter,
    Freeze,
    RestartPostgres,
    /// Every connection to Postgres, IMAP and Discord's gateway.
    CutConnections,
}

const BLOWS: [(usize, Blow); 7] = [
    (8, Blow::KillOne),
    (2, Blow::KillAll),
    (1, Blow::AmbushBefore),
    (2, Blow::AmbushAfter),
    (1, Blow::Freeze),
    (1, Blow::RestartPostgres),
    (1, Blow::CutConnections),
];

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |it| it.parse().unwrap_or_else(|_| panic!("{name} is not a number")))
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn nothing_is_lost_or_doubled_in_a_storm() {
    let (seed, kills) = (setting("SOAK_SEED", 1), setting("SOAK_KILLS", 10) as usize);
    let postgres = Postgres::start();
    let rig = Rig::new(World::on(&postgres.url).await, 2 + kills / 100, Duration::from_millis(40)).await;
    takeover::start_logging(&rig).await;
    rig.launch(NODES).await;
    let _courier = rig.muddle_webhooks(seed).await;

    let (storm, started) = (Arc::new(Storm::new(seed)), Instant::now());
    let run = async {
        rig.wires.set_weather(Some(storm.clone()));
        let is_over = std::cell::Cell::new(false);
        let blows = async {
            let blows = rage(&rig, &postgres, &storm, seed, kills).await;
            is_over.set(true);
            blows
        };
        let (blows, ()) = tokio::join!(blows, keep_asking(&rig, seed, || is_over.get()));
        let stormed = started.elapsed();

        rig.wires.set_weather(None);
        while rig.fleet.is_any_frozen() {
            sleep(Duration::from_millis(100)).await;
        }
        rig.work_off().await;
        println!("Seed {seed}: a storm of {stormed:.0?}, and a calm of {:.0?}", started.elapsed() - stormed);
        println!("Blows: {blows:?}\nEffects: {}", storm.tally());
        drain(&rig).await
    };
    let unclean =
        tokio::select! { unclean = run => unclean, never = rig.approve_by_mail() => match never {} };

    let (verdict, history) = (checker::check(&rig).await, rig.fleet.history());
    let (after_kills, after_freezes) =
        (takeover::after(&rig, &history.kills).await, takeover::after(&rig, &history.freezes).await);
    println!("Taken over after {} kills: {after_kills}", history.kills.len());
    println!("Taken over after {} freezes: {after_freezes}", history.freezes.len());
    let (repeated, retried) = rig.diary.lock().map(|diary| (diary.repeated, diary.retried)).unwrap();
    println!("{repeated} errands were delivered twice, and {retried} tasks set aside\n{verdict:#?}");
    if !verdict.breaches.is_empty() || !unclean.is_empty() {
        println!("The ledger of what went wrong:\n{}", rig.lives(&format!("{:?}", verdict.breaches)).await);
    }
    verdict.assert_clean();
    assert_eq!(unclean, Vec::<String>::new());
}

/// Deals whole rounds of blows, until there have been enough kills and every kind of trouble.
async fn rage(
    rig: &Rig,
    postgres: &Postgres,
    storm: &Storm,
    seed: u64,
    kills: usize,
) -> BTreeMap<Blow, usize> {
    let (mut deck, mut tally) = (Deck::new(seed, &BLOWS), BTreeMap::new());
    let left = || kills.saturating_sub(rig.fleet.history().kills.len());
    let (mut last, end) =
        (Instant::now(), Instant::now() + Duration::from_secs(60 * setting("SOAK_MINUTES", 60)));
    let mut effects = 0;
    while left() > 0 && last < end || !deck.is_between_rounds() {
        let gap = Duration::from_millis(deck.random.random_range(0..2 * BLOW_MS));
        sleep(gap.saturating_sub(last.elapsed())).await;
        // Blows that outran the work would fall only on nodes that are starting.
        while storm.effects() == effects && last.elapsed() < LONGEST_LULL {
            sleep(Duration::from_millis(20)).await;
        }
        sleep(Duration::from_millis(deck.random.random_range(0..100))).await;
        (last, effects) = (Instant::now(), storm.effects());
        let (blow, choice) = (deck.deal(), deck.random.random_range(0..6));
        // Past the lease; past the time in which an action may leave; past the time at which it is repeated.
        let frozen_for = *[8, 8, 8, 8, 8, 8, 25, 95].choose(&mut deck.random).unwrap();
        let victim = eventually("a node", async || rig.fleet.working().into_iter().cycle().nth(choice));
        let (victim, _) = victim.await;
        match blow {
            Blow::KillOne => rig.fleet.kill(victim),
            Blow::KillAll => rig.fleet.kill_all(),
            Blow::AmbushBefore => storm.lie_in_wait(Moment::Before),
            Blow::AmbushAfter => storm.lie_in_wait(Moment::After),
            Blow::Freeze if rig.fleet.is_any_frozen() => continue,
            Blow::Freeze => {
                let span = Duration::from_secs(if left() > 100 { frozen_for } else { 8 });
                tokio::spawn(rig.fleet.freeze(victim, span));
            }
            Blow::RestartPostgres => {
                tokio::task::block_in_place(|| drop(script("restart", &postgres.folder)))
            }
            Blow::CutConnections => {
                rig.wires.shears.notify_waiters();
                if choice % 2 == 0 { rig.discord.cut_connections() } else { rig.discord.end_sessions() }
            }
        }
        *tally.entry(blow).or_default() += 1;
        rig.renew_discord_sessions().await;
        if deck.is_between_rounds() {
            rig.step_in().await;
        }
    }
    let fates = TROUBLES.into_iter().chain([Moment::Before, Moment::After].map(Fate::Kill));
    for fate in fates {
        let deal = async || {
            if let (Fate::Kill(moment), false) = (fate, storm.has_dealt(fate)) {
                storm.lie_in_wait(moment);
            }
            storm.has_dealt(fate).then_some(())
        };
        eventually(&format!("an effect to meet {fate:?}"), deal).await;
    }
    tally
}

async fn keep_asking(rig: &Rig, seed: u64, is_over: impl Fn() -> bool) {
    let chats = [Errand::GitHub, Errand::Matrix, Errand::Discord];
    let mut deck =
        Deck::new(seed, &Errand::ALL.map(|errand| (if chats.contains(&errand) { 2 } else { 1 }, errand)));
    while !is_over() {
        if rig.diary.lock().unwrap().errands.len() >= rig.mind.errands() + MOST_WAITING {
            sleep(Duration::from_millis(100)).await;
            continue;
        }
        rig.ask(deck.deal(), deck.random.random_ratio(1, 4)).await;
        sleep(Duration::from_millis(deck.random.random_range(0..2 * ERRAND_MS))).await;
    }
}

/// Stops each node in turn with SIGTERM while there is work, and then all. Gives what was not clean about that.
async fn drain(rig: &Rig) -> Vec<String> {
    let doubts =
        "transition where state in ('found', 'no answer', 'unknown') or note like 'no outcome was recorded%'";
    let (before, mut unclean, mut longest) = (rig.count(doubts).await, Vec::new(), Duration::ZERO);
    let mut stop = async |node| {
        let started = Instant::now();
        if !rig.fleet.terminate(node).await {
            unclean.push(format!("node {node} exited with an error"));
        }
        longest = longest.max(started.elapsed());
    };
    for (node, errands) in Errand::ALL.chunks(NODES).enumerate() {
        rig.fleet.all_ready().await;
        for &errand in errands {
            rig.ask(errand, false).await;
        }
        stop(node).await;
        rig.fleet.revive(node);
    }
    rig.fleet.all_ready().await;
    rig.work_off().await;
    for node in 0..NODES {
        stop(node).await;
    }
    println!("The slowest of {} stops by SIGTERM took {longest:.1?}", 2 * NODES);
    let remains = [
        ("actions were left in doubt", rig.count(doubts).await - before),
        ("nodes did not sign off", rig.count("node").await),
        ("jobs were not handed back", rig.count("job where node is not null").await),
    ];
    unclean.extend(
        remains.iter().filter(|(_, count)| *count > 0).map(|(what, count)| format!("{count} {what}")),
    );
    unclean
}

/// A server that no other test uses, since it is crashed.
struct Postgres {
    url: String,
    folder: TempDir,
}

impl Postgres {
    fn start() -> Self {
        // It may run as another user, who need not be able to enter $TMPDIR.
        let folder = tempfile::Builder::new().prefix("steward-soak.").tempdir_in("/tmp").unwrap();
        std::fs::set_permissions(&folder, std::fs::Permissions::from_mode(0o755)).unwrap();
        let url = script("start", &folder).trim().strip_prefix("TEST_DATABASE_URL=").unwrap().into();
        Self { url, folder }
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        script("stop", &self.folder);
    }
}

fn script(verb: &str, folder: &TempDir) -> String {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/servers/postgres");
    let output = std::process::Command::new(script).arg(verb).arg(folder.path()).output().unwrap();
    assert!(output.status.success(), "postgres {verb}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
