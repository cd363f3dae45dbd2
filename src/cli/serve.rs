//! The `serve` subcommand.

use std::time::Duration;

use anyhow::{anyhow, ensure};
use axum::http::HeaderValue;
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use reqwest::Url;

use super::{
    sign_on::SignOnArgs,
    storage::{StorageArgs, read_secret_variable},
};
use crate::{
    api::ApiSettings,
    auth::Secret,
    server::{self, ConnectionTimeouts, LogFormat, Settings},
};

#[derive(clap::Args)]
#[command(after_help = "Environment:\n  \
    DATABASE_URL          The PostgreSQL to use. Without it, holdfast runs its own.\n  \
    HOLDFAST_ADMIN_TOKEN  A token of 32 or more characters to accept as the admin `admin`.\n  \
    RUST_LOG              What to log; holdfast=debug logs every request.")]
pub struct Args {
    #[command(flatten)]
    listen: ListenArg,
    #[command(flatten)]
    storage: StorageArgs,
    /// For tests: use a free port and a temporary database, print the URL and an admin token as
    /// JSON, and exit when the parent process does
    #[arg(long, conflicts_with = "data_dir")]
    ephemeral: bool,
    /// An origin whose pages may call the API; repeat it, or separate with commas
    #[arg(long, env = "HOLDFAST_CORS_ORIGIN", value_name = "ORIGIN", value_delimiter = ',')]
    cors_origin: Vec<String>,
    /// How to write logs, which go to standard error
    #[arg(long, env = "HOLDFAST_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
    #[command(flatten)]
    sign_on: SignOnArgs,
    #[command(flatten)]
    intervals: IntervalArgs,
}

/// Hidden options, with which tests shorten intervals that they would otherwise sleep through.
#[derive(clap::Args)]
struct IntervalArgs {
    /// Maximum time for a request's headers to arrive
    #[arg(long, env = "HOLDFAST_HEADER_TIMEOUT", hide = true)]
    #[arg(default_value = "20s", value_parser = parse_interval)]
    header_timeout: Duration,
    /// Maximum time for a request's body to arrive
    #[arg(long, env = "HOLDFAST_BODY_TIMEOUT", hide = true)]
    #[arg(default_value = "10s", value_parser = parse_interval)]
    body_timeout: Duration,
    /// Maximum time for which a client may read nothing of a response
    #[arg(long, env = "HOLDFAST_WRITE_TIMEOUT", hide = true)]
    #[arg(default_value = "10s", value_parser = parse_interval)]
    write_timeout: Duration,
    /// Time between the keep-alive comments of a watch stream
    #[arg(long, env = "HOLDFAST_WATCH_KEEPALIVE_INTERVAL", hide = true)]
    #[arg(default_value = "15s", value_parser = parse_interval)]
    watch_keepalive_interval: Duration,
}

#[derive(clap::Args)]
pub struct ListenArg {
    /// The address that the service listens on
    #[arg(long, env = "HOLDFAST_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:8080")]
    pub listen: String,
}

/// Changes the definition of `serve` for `--ephemeral`, which ignores the environment variables
/// that configure a permanent service's address and data directory.
pub fn apply_ephemeral_defaults(serve: clap::Command) -> clap::Command {
    serve
        .mut_arg("listen", |listen| listen.env(None).default_value("127.0.0.1:0"))
        .mut_arg("data_dir", |data_dir| data_dir.env(None))
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    // An ephemeral service prints its token, so it must not use a permanent service's secret.
    let admin_token = match args.ephemeral {
        true => Some(generate_admin_token()?),
        false => read_secret_variable("HOLDFAST_ADMIN_TOKEN"),
    };
    let origins =
        args.cors_origin.iter().map(|origin| origin.trim()).filter(|origin| !origin.is_empty());
    server::serve(Settings {
        listen: args.listen.listen,
        storage: args.storage.into_settings(),
        is_ephemeral: args.ephemeral,
        api: ApiSettings {
            cors_origins: origins.map(parse_origin).collect::<anyhow::Result<_>>()?,
            body_timeout: args.intervals.body_timeout,
            watch_keepalive_interval: args.intervals.watch_keepalive_interval,
        },
        connection_timeouts: ConnectionTimeouts {
            header: args.intervals.header_timeout,
            write: args.intervals.write_timeout,
        },
        admin_token: admin_token
            .map(|text| Secret::from_configured(&text))
            .transpose()
            .map_err(|reason| anyhow!("HOLDFAST_ADMIN_TOKEN {reason}"))?,
        oidc: args.sign_on.into_settings()?,
        log_format: args.log_format,
    })
    .await
}

fn generate_admin_token() -> anyhow::Result<String> {
    let mut random_bytes = [0; 24];
    getrandom::fill(&mut random_bytes)?;
    Ok(format!("ephemeral_{}", BASE64_URL_SAFE_NO_PAD.encode(random_bytes)))
}

fn parse_interval(text: &str) -> anyhow::Result<Duration> {
    let interval = humantime::parse_duration(text)?;
    let allowed = Duration::from_millis(1)..=Duration::from_hours(1);
    ensure!(allowed.contains(&interval), "expected a duration from 1ms to 1h");
    Ok(interval)
}

/// Normalizes an origin as browsers do, so that one with a trailing slash or uppercase letters
/// matches.
fn parse_origin(text: &str) -> anyhow::Result<HeaderValue> {
    let invalid_origin =
        || anyhow!("--cors-origin {text:?} is not an origin such as https://ui.example.org");
    let url = Url::parse(text).map_err(|_| invalid_origin())?;
    ensure!(url.origin().is_tuple() && url.path() == "/" && !text.contains('*'), invalid_origin());
    Ok(url.origin().ascii_serialization().try_into()?)
}
