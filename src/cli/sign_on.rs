//! The flags of `serve` that configure single sign-on.

use anyhow::Context;

use crate::auth::{ClaimRules, ConsoleClient, IssuerAddress, OidcSettings, RoleMapping};

#[derive(clap::Args)]
#[command(next_help_heading = "Single sign-on")]
pub struct SignOnArgs {
    /// Also accept JWTs from this OpenID Connect issuer
    #[arg(long, env = "HOLDFAST_OIDC_ISSUER", value_name = "URL")]
    #[arg(requires = "oidc_audience", requires = "oidc_role")]
    oidc_issuer: Option<String>,
    /// The audience that a JWT's `aud` claim must contain
    #[arg(long, env = "HOLDFAST_OIDC_AUDIENCE", value_name = "NAME", requires = "oidc_issuer")]
    oidc_audience: Option<String>,
    /// The claim with the caller's name, which must be unique and stable; required with an issuer
    #[arg(long, env = "HOLDFAST_OIDC_NAME_CLAIM", value_name = "CLAIM")]
    oidc_name_claim: Option<String>,
    /// The claim with the caller's roles or groups; use dots for a nested claim
    #[arg(long, env = "HOLDFAST_OIDC_ROLE_CLAIM", value_name = "CLAIM", default_value = "roles")]
    oidc_role_claim: String,
    /// A value of that claim and the role it grants; repeat it, or separate with semicolons
    #[arg(long, env = "HOLDFAST_OIDC_ROLE", value_name = "VALUE=ROLE", value_delimiter = ';')]
    #[arg(requires = "oidc_issuer")]
    oidc_role: Vec<RoleMapping>,
    /// The issuer's internal URL, if this service cannot reach its public one
    #[arg(long, env = "HOLDFAST_OIDC_DISCOVERY_URL", value_name = "URL", requires = "oidc_issuer")]
    oidc_discovery_url: Option<String>,
    /// Allow plain http for --oidc-discovery-url; anyone who can alter that traffic can sign in as
    /// any user
    #[arg(long, env = "HOLDFAST_OIDC_DISCOVERY_ALLOW_HTTP")]
    oidc_discovery_allow_http: bool,
    /// The id of the public OAuth client that the console uses for sign-in
    #[arg(long, env = "HOLDFAST_OIDC_CLIENT_ID", value_name = "ID", requires = "oidc_issuer")]
    oidc_client_id: Option<String>,
    /// The scopes that the console requests
    #[arg(long, env = "HOLDFAST_OIDC_SCOPE", value_name = "SCOPES")]
    #[arg(default_value = "openid profile email")]
    oidc_scope: String,
    /// More parameters for the console's sign-in request, such as audience=holdfast
    #[arg(long, env = "HOLDFAST_OIDC_LOGIN_QUERY", value_name = "QUERY")]
    oidc_login_query: Option<String>,
}

impl SignOnArgs {
    pub fn into_settings(self) -> anyhow::Result<Option<OidcSettings>> {
        let Some((url, audience)) = self.oidc_issuer.zip(self.oidc_audience) else {
            return Ok(None);
        };
        // Deployment templates set unused variables to the empty string, which means unset here.
        let non_empty = |value: Option<String>| value.filter(|text| !text.is_empty());
        let name_claim = non_empty(self.oidc_name_claim).context(
            "--oidc-issuer needs --oidc-name-claim. Locks and rights belong to the name, so choose \
             a claim that is unique and that users cannot change: `sub` always is. docs/sso.md has \
             advice for each provider",
        )?;
        Ok(Some(OidcSettings {
            console: non_empty(self.oidc_client_id).map(|client_id| ConsoleClient {
                issuer: url.clone(),
                client_id,
                scope: self.oidc_scope,
                login_query: self.oidc_login_query.unwrap_or_default(),
            }),
            issuer: IssuerAddress {
                url,
                discovery_url: non_empty(self.oidc_discovery_url),
                allow_http: self.oidc_discovery_allow_http,
            },
            audience,
            claims: ClaimRules {
                name_claim,
                role_claim: self.oidc_role_claim,
                roles: self.oidc_role,
            },
        }))
    }
}
