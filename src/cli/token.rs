//! `holdfast token`: manages API tokens directly in the database, so it needs no token itself.

use std::time::Duration;

use anyhow::{Context, ensure};

use super::{
    output::{
        OutputFormat, escape_control_characters, format_cell, print_diagnostic, render_table,
    },
    storage::StorageArgs,
    time::parse_duration,
};
use crate::{
    auth::ApiTokens,
    db::{Database, Priority, schema::Upgrade},
    domain::{FeaturePrefix, Name, Role, TokenId, TokenRestrictions},
    server::Storage,
    wire::{NewToken, TokenList},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    storage: StorageArgs,
    #[command(flatten)]
    format: OutputFormat,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Create a token and print its secret, which cannot be retrieved later
    Create {
        name: Name,
        /// viewer, curator, agent, application or admin
        role: Role,
        /// The token's lifetime, such as 12h or 90d [default: until it is revoked]
        #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
        expires_in: Option<Duration>,
        /// Restrict an application token to the features whose ids start with this prefix
        #[arg(long, value_name = "PREFIX")]
        feature_prefix: Option<FeaturePrefix>,
    },
    /// List the tokens, without their secrets
    List,
    /// Revoke a token; every instance rejects it within 5 s
    Revoke { id: TokenId },
}

pub async fn run_command(args: Args) -> anyhow::Result<()> {
    let storage = Storage::open(&args.storage.into_settings(), Upgrade::Refused).await?;
    let result = run_on_database(args.command, &storage.database, args.format).await;
    storage.close().await;
    result
}

async fn run_on_database(
    command: Command,
    database: &Database,
    format: OutputFormat,
) -> anyhow::Result<()> {
    let tokens = ApiTokens::start(database, None);
    match command {
        Command::Create { name, role, expires_in, feature_prefix } => {
            let feature_prefix =
                role.validate_feature_prefix(feature_prefix).context("--feature-prefix")?;
            let expires_at = match expires_in {
                Some(lifetime) => {
                    let now = database.read_clock(Priority::Low).await?;
                    Some(
                        now.saturating_add(lifetime)
                            .validate_expiry(now)
                            .context("--expires-in")?,
                    )
                }
                None => None,
            };
            let (token, secret) = tokens
                .create_token(name, role, TokenRestrictions { expires_at, feature_prefix })
                .await?;
            let (id, name) = (token.id, escape_control_characters(&token.name));
            let expiry = expires_at.map(|time| format!(", valid until {time}")).unwrap_or_default();
            print_diagnostic(format!(
                "created token {id} for {name} with role {role}{expiry}; its secret is shown only once"
            ));
            let new_token = NewToken { details: token, token: secret.expose_secret().into() };
            format.print_reply(&new_token, |new_token| new_token.token.clone())
        }
        Command::List => {
            format.print_reply(&TokenList { data: tokens.list_tokens().await? }, render_token_table)
        }
        Command::Revoke { id } => {
            ensure!(
                tokens.revoke_token(id).await?,
                "there is no token {id}; see `holdfast token list`"
            );
            Ok(())
        }
    }
}

fn render_token_table(tokens: &TokenList) -> String {
    let rows = tokens.data.iter().map(|token| {
        [
            token.id.to_string(),
            token.name.to_string(),
            token.role.to_string(),
            token.created_at.to_string(),
            token.expires_at.map_or("never".into(), |time| time.to_string()),
            format_cell(token.feature_prefix.as_ref()),
        ]
    });
    render_table(["ID", "NAME", "ROLE", "CREATED", "EXPIRES", "FEATURE PREFIX"], rows)
}
