//! Finds the device that this node's folder is, or makes one.
//!
//! Invariant: a device id is only ever used with the keys that it first published. Other clients stop
//! encrypting for a device whose keys change.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use matrix_sdk::ruma::OwnedDeviceId;
use reqwest::{RequestBuilder, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use steward_api::{Credential, Cursor, Fault, Inbox, parse_args};

use crate::config::{Login, Settings};

/// The cursor that lists the devices which Steward has logged in, the last one used first.
const DEVICES: &str = "devices";
const MAX_DEVICES: usize = 5;
pub const LOGIN_FILE: &str = "login.json";
/// What the folder of a device's stores starts with.
pub const DEVICE_PREFIX: &str = "device-";

#[derive(Serialize, Deserialize)]
pub struct Device {
    pub device_id: OwnedDeviceId,
    pub access_token: String,
}

/// The part of the client API that is needed before there is a device to make an SDK client for.
pub struct Door<'a> {
    pub settings: &'a Settings,
    pub http: &'a reqwest::Client,
}

impl Door<'_> {
    pub async fn enter(&self, inbox: &dyn Inbox) -> Result<Device, Fault> {
        match &self.settings.login {
            Login::Token(token) => self.with_token(token.reveal()?).await,
            Login::Password(password) => {
                let device = self.with_password(password).await?;
                self.retire_others(&device, password, inbox).await?;
                Ok(device)
            }
        }
    }

    /// A token with which to look at the account, and whether it is of a device that is to be logged out again.
    /// No file changes.
    pub async fn look_in(&self) -> Result<(String, bool), Fault> {
        match &self.settings.login {
            Login::Token(token) => Ok((self.with_token(token.reveal()?).await?.access_token, false)),
            Login::Password(password) => Ok((self.log_in(self.proof(password)?).await?.access_token, true)),
        }
    }

    /// Where the SDK keeps that device's keys and state.
    pub fn stores(&self, device: &Device) -> PathBuf {
        let id: String = url::form_urlencoded::byte_serialize(device.device_id.as_bytes()).collect();
        self.settings.folder.join(format!("{DEVICE_PREFIX}{id}"))
    }

    async fn with_token(&self, access_token: String) -> Result<Device, Fault> {
        let Settings { user, folder, .. } = self.settings;
        let me = accepted("`matrix.token`", self.whoami(&access_token).await?)?;
        if me["user_id"] != user.as_str() {
            return Err(Fault::Refused(format!(
                "`matrix.token` belongs to {}, not to {user}",
                me["user_id"]
            )));
        }
        let id = me["device_id"].as_str().ok_or_else(|| Fault::refused("`matrix.token` has no device"))?;
        let device = Device { device_id: id.into(), access_token };
        if !self.stores(&device).exists() {
            let query = self.post("v3/keys/query", json!({ "device_keys": { user.as_str(): [id] } }));
            let keys = accepted("a look-up of keys", ask(query.bearer_auth(&device.access_token)).await?)?;
            if keys["device_keys"][user.as_str()][id]["keys"].is_object() {
                return Err(Fault::Refused(format!(
                    "the encryption keys of `matrix.token`'s device {id} are not in {}: bring that folder \
                     along, or use `password`, or a token that no client has used",
                    folder.display()
                )));
            }
        }
        Ok(device)
    }

    async fn with_password(&self, password: &Credential) -> Result<Device, Fault> {
        let file = self.settings.folder.join(LOGIN_FILE);
        let saved = read_private(&file)?.and_then(|saved| serde_json::from_str::<Device>(&saved).ok());
        let mut request = self.proof(password)?;
        request["initial_device_display_name"] = self.settings.name.as_str().into();
        let mut logged_out = None;
        if let Some(saved) = saved.filter(|saved| self.stores(saved).exists()) {
            match self.whoami(&saved.access_token).await? {
                (StatusCode::OK, me) if me["user_id"] == self.settings.user.as_str() => return Ok(saved),
                (_, why) if why["soft_logout"] == true => request["device_id"] = json!(saved.device_id),
                (StatusCode::UNAUTHORIZED, why) if why["errcode"] == "M_UNKNOWN_TOKEN" => {
                    tracing::warn!(device = %saved.device_id, "the Matrix device is gone; making a new one");
                    logged_out = Some(self.stores(&saved));
                }
                // It is another account's, or else this is a proxy's refusal, which says nothing of the device.
                answer => drop(accepted("the saved login", answer)?),
            }
        }
        let device = self.log_in(request).await?;
        write_private(&file, &json!(device).to_string())?;
        // Its keys must not outlast it. Only a login shows that it was the right homeserver that disowned it.
        if let Some(stores) = logged_out {
            fs::remove_dir_all(&stores).map_err(unusable(&stores))?;
        }
        Ok(device)
    }

    async fn log_in(&self, request: Value) -> Result<Device, Fault> {
        let answer = ask(self.post("v3/login", request)).await?;
        parse_args(&accepted("`matrix.user` and `matrix.password`", answer)?)
    }

    /// Nodes that lose their folders would otherwise leave ever more devices for people to encrypt for.
    async fn retire_others(
        &self,
        device: &Device,
        password: &Credential,
        inbox: &dyn Inbox,
    ) -> Result<(), Fault> {
        let mut devices: Vec<OwnedDeviceId> = parse_args(&inbox.cursor(DEVICES).await?.unwrap_or(json!([])))?;
        devices.retain(|other| *other != device.device_id);
        devices.insert(0, device.device_id.clone());
        if devices.len() > MAX_DEVICES {
            let body = json!({ "devices": devices.split_off(MAX_DEVICES), "auth": self.proof(password)? });
            let answer = ask(self.post("v3/delete_devices", body).bearer_auth(&device.access_token)).await;
            if let Err(fault) = answer.and_then(|answer| accepted("the removal of old devices", answer)) {
                tracing::warn!("{fault}");
            }
        }
        inbox.advance(Cursor { name: DEVICES.into(), position: json!(devices) }).await
    }

    fn proof(&self, password: &Credential) -> Result<Value, Fault> {
        let identifier = json!({ "type": "m.id.user", "user": self.settings.user });
        Ok(json!({ "type": "m.login.password", "identifier": identifier, "password": password.reveal()? }))
    }

    async fn whoami(&self, token: &str) -> Result<(StatusCode, Value), Fault> {
        ask(self.http.get(self.settings.url("v3/account/whoami")).bearer_auth(token)).await
    }

    fn post(&self, path: &str, body: Value) -> RequestBuilder {
        self.http.post(self.settings.url(path)).json(&body)
    }
}

/// The homeserver's considered answer, be it yes or no.
pub async fn ask(request: RequestBuilder) -> Result<(StatusCode, Value), Fault> {
    let unanswered = |error| Fault::retry(format!("no homeserver answers at `matrix.homeserver`: {error}"));
    let response = request.send().await.map_err(unanswered)?;
    let told = response.headers().get("retry-after").and_then(|wait| wait.to_str().ok()?.parse().ok());
    let (status, body) = (response.status(), response.json::<Value>().await.map_err(unanswered)?);
    if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS {
        let after =
            told.map(Duration::from_secs).or(body["retry_after_ms"].as_u64().map(Duration::from_millis));
        return Err(Fault::Retry { after, why: format!("the homeserver answered {status}") });
    }
    Ok((status, body))
}

pub fn accepted(what: &str, (status, body): (StatusCode, Value)) -> Result<Value, Fault> {
    if status.is_success() {
        return Ok(body);
    }
    let why = body["error"].as_str().unwrap_or(status.as_str());
    Err(Fault::Refused(format!("the homeserver refused {what}: {why}")))
}

/// Takes the folder for as long as the returned file is open.
pub fn lock(folder: &Path) -> Result<File, Fault> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(unusable(folder))?;
    let file = File::create(folder.join("lock")).map_err(unusable(folder))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(Fault::retry(format!("{} is still in use", folder.display()))),
        Err(TryLockError::Error(error)) => Err(unusable(folder)(error)),
    }
}

pub fn read_private(path: &Path) -> Result<Option<String>, Fault> {
    match fs::read_to_string(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some).map_err(unusable(path)),
    }
}

/// Replaces the file as a whole, with one that only its owner can read.
pub fn write_private(path: &Path, text: &str) -> Result<(), Fault> {
    let part = path.with_extension("part");
    let write = || {
        let mut file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&part)?;
        file.write_all(text.as_bytes())?;
        file.sync_all()?;
        fs::rename(&part, path)
    };
    write().map_err(unusable(path))
}

fn unusable(path: &Path) -> impl Fn(io::Error) -> Fault {
    move |error| Fault::Refused(format!("cannot use {}: {error}", path.display()))
}
