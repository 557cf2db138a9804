//! One device's connection to the homeserver.

use std::any::Any;
use std::collections::{BTreeSet, VecDeque};
use std::fs::File;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::time::Duration;

use chrono::{DateTime, Utc};
use matrix_sdk::authentication::matrix::MatrixSession;
use matrix_sdk::config::{RequestConfig, SyncSettings};
use matrix_sdk::cross_process_lock::CrossProcessLockConfig;
use matrix_sdk::ruma::OwnedRoomId;
use matrix_sdk::ruma::api::client::filter::{Filter, FilterDefinition, RoomEventFilter};
use matrix_sdk::sync::SyncResponse;
use matrix_sdk::{Client, SessionMeta, SessionTokens};
use steward_api::{Fault, Inbox};
use tokio::sync::Mutex;

use crate::config::Settings;
use crate::fault;
use crate::login::{self, Device, Door};

const REQUEST_TIME: Duration = Duration::from_secs(30);

/// What the seam's methods delegate to, so that no type of the SDK appears in them. Under the lifetime bounds
/// that `async_trait` adds, each proof that such a type is `Send` takes the compiler seconds.
pub type Work<'a, T> = Pin<Box<dyn Future<Output = Result<T, Fault>> + Send + 'a>>;

/// How the voice and the tools reach the listener's [`Session`], which ends with the listener. Its type is
/// hidden for the same reason as that of [`Work`].
#[derive(Clone, Default)]
pub struct Connection(Arc<std::sync::Mutex<Option<Offered>>>);

type Offered = Weak<dyn Any + Send + Sync>;

impl Connection {
    pub fn offer(&self, session: &Arc<Session>) {
        *self.0.lock().expect("no holder panics") = Some(Arc::<Session>::downgrade(session));
    }

    pub fn session(&self) -> Result<Arc<Session>, Fault> {
        let offered = self.0.lock().expect("no holder panics").as_ref().and_then(Weak::upgrade);
        offered.and_then(|it| it.downcast().ok()).ok_or_else(|| Fault::retry("Matrix is not connected yet"))
    }
}

pub struct Session {
    pub client: Client,
    pub settings: Arc<Settings>,
    pub opened: DateTime<Utc>,
    /// Held while a DM is looked for and made, so that two posts make one.
    pub making_dm: Mutex<()>,
    /// The rooms that were told that Steward is typing.
    pub typing: Mutex<BTreeSet<OwnedRoomId>>,
    /// Where the latest files were put, the newest first.
    pub uploads: Mutex<VecDeque<(String, serde_json::Value)>>,
    /// Last, so that it is let go after the stores.
    _lock: File,
}

impl Session {
    pub async fn open(settings: Arc<Settings>, inbox: &dyn Inbox) -> Result<Self, Fault> {
        let lock = login::lock(&settings.folder)?;
        let http = reqwest::Client::builder().user_agent("steward").timeout(REQUEST_TIME);
        let http = http.build().map_err(Fault::refused)?;
        let door = Door { settings: &settings, http: &http };
        let device = door.enter(inbox).await?;
        let client = Client::builder()
            .homeserver_url(&settings.homeserver)
            .sqlite_store(door.stores(&device), None)
            .cross_process_store_config(CrossProcessLockConfig::SingleProcess)
            .request_config(RequestConfig::new().disable_retry().timeout(REQUEST_TIME))
            .http_client(http)
            .build();
        let client = client.await.map_err(|error| Fault::Refused(format!("Matrix: {error}")))?;

        let Device { device_id, access_token } = device;
        let meta = SessionMeta { user_id: settings.user.clone(), device_id };
        let tokens = SessionTokens { access_token, refresh_token: None };
        client.restore_session(MatrixSession { meta, tokens }).await.map_err(fault::of_read)?;
        client.encryption().wait_for_e2ee_initialization_tasks().await;
        let (making_dm, typing, uploads) = Default::default();
        Ok(Self { client, settings, opened: Utc::now(), making_dm, typing, uploads, _lock: lock })
    }

    /// Goes on from the SDK's own token, never from a cursor: a token acknowledges the keys that were sent
    /// to a device, and a cursor may be another device's.
    pub async fn sync(&self, wait: Duration) -> Result<SyncResponse, Fault> {
        let mut filter = FilterDefinition::with_lazy_loading();
        filter.presence = Filter::ignore_all();
        filter.room.ephemeral = RoomEventFilter::ignore_all();
        let settings = SyncSettings::new().filter(filter.into()).timeout(wait);
        self.client.sync_once(settings).await.map_err(fault::of_read)
    }
}
