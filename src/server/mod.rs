//! Runs the service: opens the database, serves connections, and shuts down in order.

mod activity;
mod admin_token;
mod banner;
mod connections;
mod logging;
mod migration;
mod open_connections;
mod parent_process;
mod signals;
mod storage;

use std::net::SocketAddr;

use anyhow::{Context, ensure};

pub use self::{
    connections::ConnectionTimeouts,
    logging::LogFormat,
    migration::migrate_database,
    storage::{Storage, StorageSettings},
};
use crate::{
    api::{self, ApiSettings},
    auth::{ApiTokens, Authenticator, Oidc, OidcSettings, ScopedTokens, Secret},
    db::schema::Upgrade,
};

pub struct Settings {
    pub listen: String,
    pub storage: StorageSettings,
    /// Whether to use a temporary database, print `admin_token`, and exit with the parent process.
    pub is_ephemeral: bool,
    pub api: ApiSettings,
    pub connection_timeouts: ConnectionTimeouts,
    pub admin_token: Option<Secret>,
    pub oidc: Option<OidcSettings>,
    pub log_format: LogFormat,
}

pub async fn serve(settings: Settings) -> anyhow::Result<()> {
    let _log_flush_guard = logging::start_logging(settings.log_format)?;
    let shutdown = signals::listen_for_shutdown()?;
    if settings.is_ephemeral {
        parent_process::cancel_on_parent_exit(shutdown.clone());
    }
    let oidc = settings.oidc.map(Oidc::start).transpose()?;
    let listener = connections::bind_listener(&settings.listen).await.with_context(|| {
        format!("cannot listen on {}; pass --listen HOST:PORT", settings.listen)
    })?;
    let address = listener.local_addr()?;

    let open_storage = async {
        if settings.is_ephemeral {
            return Storage::open_ephemeral(&settings.storage).await;
        }
        require_explicit_storage(address, &settings.storage)?;
        Storage::open(&settings.storage, Upgrade::Allowed).await
    };
    let Some(opened) = shutdown.run_until_cancelled(open_storage).await else { return Ok(()) };
    let mut storage = opened?;
    let run_service = async {
        let api_tokens = ApiTokens::start(&storage.database, settings.admin_token.as_ref());
        match &settings.admin_token {
            Some(admin_token) if settings.is_ephemeral => {
                banner::announce_ephemeral_startup(address, &api_tokens, admin_token).await?;
            }
            admin_token => {
                let data_dir = storage.data_dir.as_ref();
                banner::announce_startup(address, data_dir, &api_tokens, admin_token.is_some())
                    .await?;
            }
        }
        let scoped_tokens = ScopedTokens::new(&storage.database);
        let auth = Authenticator { api_tokens, scoped_tokens, oidc };
        let routers = api::build_routers(&storage.database, auth, settings.api, shutdown.clone());
        tokio::select! {
            () = connections::serve_connections(listener, routers, settings.connection_timeouts, &shutdown) => Ok(()),
            error = storage.supervise_postgres() => Err(error),
        }
    };
    let result = run_service.await;
    storage.close().await;
    result
}

/// Fails if the service would accept remote clients on a local database that nobody configured.
/// Otherwise a replica with a missing `DATABASE_URL` would grant locks from its own database.
fn require_explicit_storage(address: SocketAddr, storage: &StorageSettings) -> anyhow::Result<()> {
    ensure!(
        storage.database_url.is_some() || storage.data_dir.is_some() || address.ip().is_loopback(),
        "{address} is not a loopback address, so set DATABASE_URL, or pass --data-dir to run a \
         local PostgreSQL explicitly"
    );
    Ok(())
}
