//! Every query parameter that the URL may have, with libpq's environment variable for it.

use AllowedValues::{Any, OneOf, Unsupported};

pub struct Key {
    pub name: &'static str,
    /// The environment variable, if this module reads or validates it. sqlx reads some others itself.
    pub variable: Option<&'static str>,
    pub allowed_values: AllowedValues,
}

pub enum AllowedValues {
    Any,
    /// Any other value is invalid, or requires something that sqlx does not support.
    OneOf(&'static [&'static str]),
    /// The key is listed so that its environment variable is rejected too.
    Unsupported,
}

const SSL_MODES: &[&str] = &["disable", "allow", "prefer", "require", "verify-ca", "verify-full"];
const BOOLEANS: &[&str] = &["true", "false", "1", "0"];

pub const KEYS: &[Key] = &[
    // These keys take effect.
    define_key("host", "PGHOST", Any),
    define_key("hostaddr", "PGHOSTADDR", Any),
    define_key("port", "PGPORT", Any),
    define_url_only_key("dbname"),
    define_url_only_key("user"),
    define_url_only_key("password"),
    define_url_only_key("application_name"),
    define_url_only_key("options"),
    define_url_only_key("statement-cache-capacity"),
    define_key("connect_timeout", "PGCONNECT_TIMEOUT", Any),
    define_key(
        "target_session_attrs",
        "PGTARGETSESSIONATTRS",
        OneOf(&["any", "primary", "read-write"]),
    ),
    define_key("sslmode", "PGSSLMODE", OneOf(SSL_MODES)),
    define_key("sslrootcert", "PGSSLROOTCERT", Any),
    define_url_only_key("sslcert"),
    define_url_only_key("sslkey"),
    define_key("requiressl", "PGREQUIRESSL", OneOf(BOOLEANS)),
    Key { name: "ssl", variable: None, allowed_values: OneOf(BOOLEANS) },
    // These keys are accepted only with values that sqlx's behaviour already satisfies.
    define_key("channel_binding", "PGCHANNELBINDING", OneOf(&["disable", "prefer"])),
    define_key("gssencmode", "PGGSSENCMODE", OneOf(&["disable", "prefer"])),
    define_key("sslcertmode", "PGSSLCERTMODE", OneOf(&["allow"])),
    define_key("sslnegotiation", "PGSSLNEGOTIATION", OneOf(&["postgres"])),
    define_key("sslsni", "PGSSLSNI", OneOf(&["1"])),
    define_key(
        "ssl_min_protocol_version",
        "PGSSLMINPROTOCOLVERSION",
        OneOf(&["TLSv1", "TLSv1.1", "TLSv1.2"]),
    ),
    define_key("ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION", OneOf(&["TLSv1.3"])),
    // These keys are ignored, which does not weaken security.
    define_url_only_key("client_encoding"),
    define_url_only_key("fallback_application_name"),
    define_url_only_key("gssdelegation"),
    define_url_only_key("gsslib"),
    define_url_only_key("keepalives"),
    define_url_only_key("keepalives_count"),
    define_url_only_key("keepalives_idle"),
    define_url_only_key("keepalives_interval"),
    define_url_only_key("krbsrvname"),
    define_url_only_key("load_balance_hosts"),
    define_url_only_key("max_protocol_version"),
    define_url_only_key("sslcompression"),
    define_url_only_key("tcp_user_timeout"),
    // These keys require checks that sqlx cannot make. A service file may contain any of them.
    define_key("require_auth", "PGREQUIREAUTH", Unsupported),
    define_key("requirepeer", "PGREQUIREPEER", Unsupported),
    define_key("service", "PGSERVICE", Unsupported),
    define_key("sslcrl", "PGSSLCRL", Unsupported),
    define_key("sslcrldir", "PGSSLCRLDIR", Unsupported),
];

const fn define_key(
    name: &'static str,
    variable: &'static str,
    allowed_values: AllowedValues,
) -> Key {
    Key { name, variable: Some(variable), allowed_values }
}

const fn define_url_only_key(name: &'static str) -> Key {
    Key { name, variable: None, allowed_values: Any }
}

/// Looks up a key by its libpq name or by one of sqlx's aliases.
pub fn find_key(name: &str) -> Option<&'static Key> {
    let name = match name {
        "ssl-mode" => "sslmode",
        "ssl-root-cert" | "ssl-ca" => "sslrootcert",
        "ssl-cert" => "sslcert",
        "ssl-key" => "sslkey",
        _ if name.starts_with("options[") && name.ends_with(']') => "options",
        _ => name,
    };
    KEYS.iter().find(|key| key.name == name)
}
