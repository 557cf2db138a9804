//! A team, its servers, and nodes that reach each server only through the wires.
//!
//! `helper` answers wherever it is spoken to, `release` merges and `sre` posts to a site. Dana asks, and approves by
//! mail. Erin manages the agents, and hears of trouble on Discord.

use std::ops::Deref;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use reqwest::Url;
use serde_json::json;

use super::fleet::Fleet;
use super::mind::Mind;
use super::people::Diary;
use super::wire::{Service, Wires};
use crate::support::discord::{Channel, Discord};
use crate::support::eventually;
use crate::support::github::GitHub;
use crate::support::mail::{Mail, setting};
use crate::support::matrix::{BOT, Matrix, Room};
use crate::support::world::{WEBHOOK_TOKEN, World};

/// The database's clock starts this far behind, so that waits can be skipped and yet no answer predates its request.
const LAG: chrono::TimeDelta = chrono::TimeDelta::minutes(15);
/// Who wrote each transition, and when it and each entry were really written.
const WITNESS: &str = "
    alter table transition add written_at timestamptz default clock_timestamp(),
        add node integer default coalesce(current_setting('faults.node', true)::integer, -1);
    alter table entry add written_at timestamptz default clock_timestamp()";
const LISTENERS: i64 = 4;

pub struct Rig {
    pub fleet: Arc<Fleet>,
    pub wires: Arc<Wires>,
    pub mind: Mind,
    pub github: GitHub,
    pub mail: Mail,
    pub matrix: Matrix,
    pub discord: Discord,
    pub rooms: Vec<Room>,
    pub channels: Vec<Channel>,
    pub diary: Mutex<Diary>,
    pub site: String,
    world: World,
}

impl Deref for Rig {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

fn origin(url: &str) -> String {
    Url::parse(url).unwrap().origin().ascii_serialization()
}

impl Rig {
    /// With this many rooms in each chat, and a model that thinks for so long. No node runs yet.
    pub async fn new(world: World, rooms: usize, thinking: Duration) -> Self {
        let (github, mail, matrix, discord) =
            tokio::join!(GitHub::start(), Mail::start(), Matrix::start(), Discord::start());
        let fleet = Arc::<Fleet>::default();
        let wires = Wires::new(fleet.clone());
        let site = wires.http(None, Service::Site, &world.web.url("")).await;
        let mut rig = Self {
            mind: Mind::start(site.clone(), thinking).await,
            channels: (0..rooms).map(|_| discord.channel()).collect(),
            rooms: Vec::new(),
            diary: Mutex::default(),
            fleet,
            wires,
            github,
            mail,
            matrix,
            discord,
            site,
            world,
        };
        for _ in 0..rooms {
            let room = rig.matrix.room(&["dana"]).await;
            rig.matrix.join(BOT, &room).await;
            rig.rooms.push(room);
        }
        rig.define_team();
        rig.migrate().await;
        rig.execute(WITNESS).await;
        rig.travel_to(&(chrono::Utc::now() - LAG).to_rfc3339()).await;
        rig
    }

    fn define_team(&self) {
        let accounts = json!({
            "github": "dana-w", "email": self.mail.address("dana"),
            "matrix": self.matrix.user_id("dana"), "discord": self.discord.user_id("dana"),
        });
        self.define("dana", &format!("kind: person\naccounts: {accounts}\nreach: email\ngather: 50ms"));
        let accounts = json!({ "discord": self.discord.user_id("erin") });
        self.define("erin", &format!("kind: person\naccounts: {accounts}\nreach: discord\ngather: 50ms"));
        self.define("helper", "manager: erin\non: mention");
        self.define(
            "release",
            "manager: erin\non: mention\ngrants: [allow: github.read_pull, { ask: github.merge, of: dana }]",
        );
        let site = &self.site;
        self.define(
            "sre",
            &format!(
                "manager: erin\non: webhook.alerts\ngrants:\n  - {{ allow: http.post, scope: '{site}/open' }}\n  \
                 - {{ ask: http.post, scope: '{site}/guarded', of: dana }}"
            ),
        );
    }

    /// Starts nodes that share only the database, and waits until all channels are heard.
    pub async fn launch(&self, nodes: usize) {
        for node in 0..nodes {
            let folder = self.path(&format!("node{node}"));
            std::fs::create_dir(&folder).unwrap();
            std::fs::write(folder.join("steward.toml"), self.settings(node).await).unwrap();
            let mut database = Url::parse(&self.database_url).unwrap();
            database.set_port(Some(self.wires.tcp(database.port().unwrap()).await)).unwrap();
            database.query_pairs_mut().append_pair("options", &format!("-c faults.node={node}"));
            let mut command = self.command(&folder);
            command.arg("run").env("DATABASE_URL", database.as_str());
            self.fleet.add(command, folder);
        }
        let fleet = self.fleet.clone();
        tokio::spawn(async move {
            loop {
                fleet.tend();
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        });
        self.fleet.all_ready().await;
        self.caught_up().await;
    }

    async fn settings(&self, node: usize) -> String {
        let tapped = async |service, section: String| {
            let start = section.find("http://").unwrap();
            let origin = origin(section[start..].split('"').next().unwrap());
            section.replace(&origin, &self.wires.http(Some(node), service, &origin).await)
        };
        let imap = self.wires.tcp(setting("IMAPS").parse().unwrap()).await;
        let smtp = self.wires.smtp(node, setting("SMTP").parse().unwrap()).await;
        let model = format!(
            "[models.default]\nprovider = 'openai'\nmodel = 'scripted'\nurl = \"{}/v1\"",
            self.mind.origin()
        );
        [
            "agents = '../agents'\nlisten = '127.0.0.1:0'".into(),
            format!("[webhooks.alerts]\ntoken = '{WEBHOOK_TOKEN}'\ntrust = 'member'"),
            tapped(Service::Model, model).await,
            tapped(Service::GitHub, self.github.config().replace("200ms", "1s")).await,
            tapped(Service::Matrix, self.matrix.config()).await,
            tapped(Service::Discord, self.discord.config()).await,
            self.mail
                .config_with(&format!("imap = 'imaps://127.0.0.1:{imap}'\nsmtp = 'smtp://127.0.0.1:{smtp}'")),
        ]
        .join("\n")
    }

    async fn is_caught_up(&self) -> bool {
        self.count("job where kind = 'listen' and caught_up and node in (select id from node)").await
            == LISTENERS
    }

    pub async fn caught_up(&self) {
        eventually("the listeners to catch up", async || self.is_caught_up().await.then_some(())).await;
    }

    /// Steward rations sessions on Discord by the day, and a run holds the crashes of years.
    pub async fn renew_discord_sessions(&self) {
        self.discord.forget_identifies();
        self.execute("delete from cursor where name = 'discord:identify'").await;
    }

    /// Every transition of each action that the text names.
    pub async fn lives(&self, text: &str) -> String {
        let id = regex::Regex::new(r"X-(\d+)").unwrap();
        let ids: String = id.captures_iter(text).map(|found| format!(", {}", &found[1])).collect();
        let line = "concat_ws(' ', 'X-' || action, at, state, note)";
        let sql = format!("select {line} from transition where action in (0{ids}) order by action, id");
        self.column(&sql).await.join("\n")
    }

    /// Waits until every errand has come in and nothing is left to do, or until nothing has moved for a minute.
    /// While nothing runs, the clock skips ahead over back-offs and the wait before a repeat.
    pub async fn work_off(&self) {
        const WORK: &str = "job where kind not in ('listen', 'upkeep')";
        const HEARD: &str = r"(select distinct substring(concat(summary, text) from 'errand (\d+) is') as errand from event)
                              as heard where errand is not null";
        let (mut moved, mut transitions) = (Instant::now(), 0);
        while moved.elapsed() < Duration::from_secs(60) {
            self.renew_discord_sessions().await;
            self.step_in().await;
            let errands = self.diary.lock().unwrap().errands.len() as i64;
            if self.count(HEARD).await == errands
                && self.count(WORK).await + self.count("approval where state = 'open'").await == 0
            {
                return;
            }
            let waiting = "job where kind <> 'upkeep' and due_at between clock() + '1s' and clock() + '2min'";
            if self.count(&format!("{WORK} and node is not null")).await == 0 && self.count(waiting).await > 0
            {
                self.advance("10s").await;
            }
            let now = self.count("transition").await;
            if std::mem::replace(&mut transitions, now) != now {
                moved = Instant::now();
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        self.fleet.disband();
    }
}

/// A rig on the Postgres that all tests share, which is never restarted.
pub async fn shared(thinking: Duration) -> Rig {
    Rig::new(World::new().await, 1, thinking).await
}
