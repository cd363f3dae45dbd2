//! Creates the first admin token of a local database.

use crate::{auth::ApiTokens, domain::Role, embedded::DataDir};

/// Creates an admin token and saves it in `data_dir` if the database has none. Returns whether
/// `data_dir` then contains a valid token.
pub async fn ensure_admin_token(data_dir: &DataDir, tokens: &ApiTokens) -> anyhow::Result<bool> {
    if !tokens.has_admin().await? {
        let (_, secret) = tokens
            .create_token(ApiTokens::get_admin_name(), Role::Admin, Default::default())
            .await?;
        data_dir.save_admin_token(secret.expose_secret())?;
    }
    let Ok(saved_token) = data_dir.read_admin_token() else { return Ok(false) };
    Ok(matches!(tokens.authenticate(&saved_token).await, Ok(Some(_))))
}
