//! `steward token`. Only the command line has it, since a secret must not pass through a channel or the ledger.

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use chrono_tz::UTC;
use clap::Subcommand;
use serde_json::json;

use super::output::Output;
use super::session::Session;
use crate::domain::definition::Kind;
use crate::domain::id::TokenId;
use crate::domain::mistake::unknown;
use crate::domain::team::OPERATOR;
use crate::domain::text::brief;
use crate::domain::token::{self, Token};
use crate::domain::units::Span;
use crate::domain::wording::time;

#[derive(Subcommand)]
pub enum Verb {
    /// Make a token that acts as a person, and print it this once
    Create {
        /// Whose authority it has
        person: String,
        /// What it is for
        #[arg(long)]
        name: Option<String>,
        /// How long it works, such as 90d
        #[arg(long = "for", value_name = "TIME")]
        lasts: Option<Span>,
    },
    /// List the tokens that work
    List,
    /// End a token
    Revoke {
        /// Its id, such as K-2
        token: TokenId,
    },
}

pub async fn run(session: &Session, verb: Verb, output: Output) -> Result<ExitCode> {
    session.follow_files().await?;
    let mut tx = session.runtime.store().begin("token.manage").await?;
    let (text, data) = match verb {
        Verb::Create { person, name, lasts } => {
            let (team, person) = (tx.team.clone(), person.trim().to_lowercase());
            let people = team.all(Kind::Person).map(|it| it.name.as_str()).chain([OPERATOR]);
            ensure!(team.is_person(&person), unknown("person", &person, people));
            let (secret, name) = (token::new_secret(), name.map(|name| brief(&token::blotted(name))));
            let expires_at = lasts.map(|span| tx.now + span.0);
            let made = tx.insert_token(&person, name.as_deref(), &token::digest(&secret), expires_at).await?;
            eprintln!("{} acts as {person}. It is not stored, so it cannot be shown again.", made.id);
            let mut data = json!(made);
            data["token"] = json!(secret);
            (secret, data)
        }
        Verb::List => {
            let tokens = tx.tokens().await?;
            let lines: Vec<_> = tokens.iter().map(line).collect();
            (if lines.is_empty() { "There are no tokens.".into() } else { lines.join("\n") }, json!(tokens))
        }
        Verb::Revoke { token } => {
            let revoked = tx.revoke_tokens(Some(token), None).await?.pop();
            let revoked = revoked.with_context(|| format!("there is no token {token} to revoke"))?;
            (format!("{token} no longer acts as {}.", revoked.person), json!(revoked))
        }
    };
    tx.commit().await?;
    Ok(output.print(&text, &data))
}

fn line(token: &Token) -> String {
    let name = token.name.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
    let used = token.used_at.map_or("never used".into(), |at| format!("last used {}", time(at, UTC)));
    let until = token.expires_at.map(|at| format!(", until {}", time(at, UTC))).unwrap_or_default();
    format!("{} {}{name}: made {}, {used}{until}", token.id, token.person, time(token.created_at, UTC))
}
