//! Cross-signing and the key backup, and the recovery key that opens both for a new device.

use std::path::Path;

use matrix_sdk::encryption::recovery::{RecoveryError, RecoveryState};
use matrix_sdk::encryption::secret_storage::SecretStorageError;
use steward_api::{Credential, Fault};

use crate::fault;
use crate::login::{read_private, write_private};
use crate::session::Session;

pub const RECOVERY_FILE: &str = "recovery-key";

impl Session {
    /// Sets recovery up for an account that has none, and otherwise uses it. Nothing is ever reset.
    pub async fn secure(&self) -> Result<(), Fault> {
        let file = self.settings.folder.join(RECOVERY_FILE);
        let configured = self.settings.recovery_key.as_ref().map(Credential::reveal).transpose()?;
        let is_set_up =
            self.client.encryption().secret_storage().is_enabled().await.map_err(fault::of_read)?;
        let lacking = match (configured, read_private(&file)?) {
            (Some(key), _) if is_set_up => return self.recover(&key, "`matrix.recovery_key`").await,
            (Some(_), _) => {
                return Err(Fault::Refused(format!(
                    "the account has no recovery for `matrix.recovery_key` to open: start once without that \
                     key, and a new one is written to {}",
                    file.display()
                )));
            }
            (None, Some(key)) if is_set_up && !key.is_empty() => {
                self.recover(key.trim(), &file.display().to_string()).await
            }
            (None, None) if is_set_up => match self.client.encryption().recovery().state() {
                RecoveryState::Enabled => Ok(()),
                _ => Err(Fault::refused("`matrix.recovery_key` is not set")),
            },
            (None, _) => self.bootstrap(&file).await,
        };
        match lacking {
            Err(Fault::Refused(why)) => {
                tracing::warn!("this Matrix device goes without cross-signing or key backup: {why}");
                Ok(())
            }
            other => other,
        }
    }

    async fn recover(&self, key: &str, source: &str) -> Result<(), Fault> {
        let encryption = self.client.encryption();
        let failed = |error| match error {
            SecretStorageError::Sdk(error) => fault::of_read(error),
            // Its own text may quote the key.
            SecretStorageError::SecretStorageKey(_) => {
                Fault::Refused(format!("{source} is not the recovery key of {}", self.settings.user))
            }
            other => Fault::Refused(format!("cannot recover with {source}: {other}")),
        };
        let secrets = encryption.secret_storage().open_secret_store(key).await.map_err(failed)?;
        let device = encryption.get_own_device().await.map_err(fault::of_read)?;
        let is_signed = device.is_some_and(|device| device.is_cross_signed_by_owner());
        if !is_signed || encryption.recovery().state() != RecoveryState::Enabled {
            secrets.import_secrets().await.map_err(failed)?;
        }
        Ok(())
    }

    /// The file stays empty until this is done, so that a start which is cut short is taken up again.
    async fn bootstrap(&self, file: &Path) -> Result<(), Fault> {
        let encryption = self.client.encryption();
        let identity = encryption.request_user_identity(&self.settings.user).await.map_err(fault::of_read)?;
        let holds_keys = encryption.cross_signing_status().await.is_some_and(|keys| keys.is_complete());
        if identity.is_some() && !holds_keys {
            return Err(Fault::refused("another client holds the account's keys; set up recovery there"));
        }
        write_private(file, "")?;
        encryption.bootstrap_cross_signing(None).await.map_err(|error| match error.as_uiaa_response() {
            Some(_) => Fault::refused("the homeserver wants cross-signing set up in an interactive client"),
            None => fault::of_read(error),
        })?;
        let key = encryption.recovery().enable().await.map_err(|error| match error {
            RecoveryError::Sdk(error) | RecoveryError::SecretStorage(SecretStorageError::Sdk(error)) => {
                fault::of_read(error)
            }
            other => Fault::refused(other),
        })?;
        write_private(file, &format!("{key}\n"))?;
        tracing::info!("the new Matrix recovery key is in {}: keep a copy elsewhere", file.display());
        Ok(())
    }
}
