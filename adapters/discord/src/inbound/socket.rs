//! One session on the gateway. serenity heartbeats and resumes it, but may never start another, since
//! each new session spends from a daily allowance and leaves a gap to fill.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use serenity::all::{
    CollectorCallback, ConnectionStage, Event, GatewayError, GatewayIntents, Http, Shard, ShardId,
    ShardManager, ShardManagerOptions, ShardMessenger, ShardRunner, ShardRunnerInfo, ShardRunnerOptions,
};
use steward_api::Fault;
use tokio::runtime::Handle;
use tokio::sync::{Mutex, oneshot};

const CONNECT_LIMIT: Duration = Duration::from_secs(20);
const SHARD: ShardId = ShardId(0);

/// Dropping it hangs up.
pub struct Socket {
    ended: oneshot::Receiver<serenity::Result<()>>,
    manager: Arc<ShardManager>,
}

impl Socket {
    /// Identifies once, and hands each event to `deliver` in the order that it came. When `deliver`
    /// says no, or the session ends, `deliver` is dropped.
    pub async fn open(
        url: String,
        token: &str,
        intents: GatewayIntents,
        deliver: impl Fn(&Event) -> bool + Send + Sync + 'static,
    ) -> Result<Self, Fault> {
        let url = Arc::new(Mutex::new(url));
        let only_shard = serde_json::from_value(json!([0, 1])).expect("it is a shard");
        let shard =
            tokio::time::timeout(CONNECT_LIMIT, Shard::new(url.clone(), token, only_shard, intents, None));
        let shard = (shard.await.map_err(|_| Fault::retry("Discord's gateway did not answer"))?)
            .map_err(|error| Fault::retry(format!("cannot reach Discord's gateway: {error}")))?;

        // The runner wants an `Http` only to pass on to handlers, and it has none.
        let http = Arc::new(Http::new(""));
        let manager = idle_manager(&http, intents)?;
        let mut runner = ShardRunner::new(ShardRunnerOptions {
            data: Arc::default(),
            event_handlers: Vec::new(),
            raw_event_handlers: Vec::new(),
            manager: manager.clone(),
            shard,
            http,
        });
        // Handlers run as tasks, in any order. A collector is called in line.
        let messenger = ShardMessenger::new(&runner);
        messenger.add_collector(CollectorCallback(Box::new(move |event| {
            if let (Event::Ready(event), Ok(mut url)) = (event, url.try_lock()) {
                url.clone_from(&event.ready.resume_gateway_url);
            }
            deliver(event)
        })));
        let info = ShardRunnerInfo { latency: None, runner_tx: messenger, stage: ConnectionStage::Handshake };
        manager.runners.lock().await.insert(SHARD, info);

        // After some kinds of close the runner spins until its next heartbeat, so it gets a thread of its own.
        let (mut end, ended) = oneshot::channel();
        let (runtime, runners) = (Handle::current(), manager.runners.clone());
        let run = async move {
            let outcome = tokio::select! {
                biased;
                () = end.closed() => return,
                outcome = runner.run() => outcome,
            };
            runners.lock().await.clear();
            end.send(outcome).ok();
        };
        let thread = std::thread::Builder::new().name("discord-gateway".into());
        thread.spawn(move || runtime.block_on(run)).map_err(Fault::retry)?;
        Ok(Self { ended, manager })
    }

    /// Whether Discord has answered a heartbeat since this was last asked.
    pub async fn has_pulse(&self) -> bool {
        self.manager.runners.lock().await.get_mut(&SHARD).and_then(|info| info.latency.take()).is_some()
    }

    /// Ends the session, and says why it had stopped delivering.
    pub async fn close(self) -> Fault {
        let Ok(ended) = tokio::time::timeout(Duration::from_secs(1), self.ended).await else {
            return Fault::retry("Discord's events came faster than they could be stored");
        };
        match ended.ok().and_then(Result::err) {
            Some(serenity::Error::Gateway(GatewayError::InvalidAuthentication)) => {
                Fault::refused("Discord's gateway refused `discord.token`")
            }
            Some(serenity::Error::Gateway(GatewayError::DisallowedGatewayIntents)) => Fault::refused(
                "`discord.message_content` is on, but the application's Message Content Intent is not: \
                 enable it in the Developer Portal, under Bot",
            ),
            Some(error) => Fault::retry(format!("Discord's gateway failed: {error}")),
            None => Fault::retry("the session with Discord's gateway ended"),
        }
    }
}

/// A runner needs a manager, and a manager spawns a task that starts new sessions every five seconds, and
/// never ends. So this one is made in a runtime that never runs.
fn idle_manager(http: &Arc<Http>, intents: GatewayIntents) -> Result<Arc<ShardManager>, Fault> {
    let nowhere = tokio::runtime::Builder::new_current_thread().build().map_err(Fault::retry)?;
    let (manager, _) = {
        let _inside = nowhere.enter();
        ShardManager::new(ShardManagerOptions {
            data: Arc::default(),
            event_handlers: Vec::new(),
            raw_event_handlers: Vec::new(),
            shard_index: 0,
            shard_init: 0,
            shard_total: 1,
            ws_url: Arc::default(),
            http: http.clone(),
            intents,
            presence: None,
        })
    };
    nowhere.shutdown_background();
    // Or the runner, on its way out, would wait for that task to say so.
    manager.shutdown_finished(SHARD);
    Ok(manager)
}
