//! Converts a URL that lists several hosts into one URL per host, which is the form that sqlx parses.

use std::net::IpAddr;

use anyhow::ensure;
use percent_encoding::percent_decode_str;
use url::Url;

use super::settings::{Setting, Settings};

/// The keys that are passed to sqlx unchanged.
const FORWARDED_KEYS: [&str; 8] = [
    "dbname",
    "user",
    "password",
    "application_name",
    "options",
    "statement-cache-capacity",
    "sslcert",
    "sslkey",
];
/// The keys whose value is a comma-separated list, with one entry for each host.
const LIST_KEYS: [&str; 3] = ["host", "hostaddr", "port"];

/// Splits a URL without a query: `postgres://user@a:1,b:2/db` gives
/// `postgres://user@a:1/db` and `postgres://user@b:2/db`.
pub fn split_hosts(base_url: &str) -> Result<Vec<Url>, url::ParseError> {
    let authority_start = base_url.find("//").map_or(0, |index| index + 2);
    let hosts_end = base_url[authority_start..]
        .find('/')
        .map_or(base_url.len(), |index| authority_start + index);
    let hosts_start = base_url[..hosts_end].rfind('@').map_or(authority_start, |index| index + 1);
    if hosts_start == hosts_end && hosts_start > authority_start {
        let login = &base_url[authority_start..hosts_start - 1];
        return Ok(vec![append_login(
            [&base_url[..authority_start], &base_url[hosts_end..]].concat().parse()?,
            login,
        )]);
    }
    let hosts = base_url[hosts_start..hosts_end].split(',');
    hosts
        .map(|host| [&base_url[..hosts_start], host, &base_url[hosts_end..]].concat().parse())
        .collect()
}

/// Adds `login` as query parameters. libpq accepts `postgres://user:password@/db`, but a URL with a
/// login and no host is invalid.
fn append_login(mut url: Url, login: &str) -> Url {
    let parts = ["user", "password"].into_iter().zip(login.splitn(2, ':'));
    for (key, value) in parts.filter(|(_, value)| !value.is_empty()) {
        url.query_pairs_mut().append_pair(key, &percent_decode_str(value).decode_utf8_lossy());
    }
    url
}

/// Returns one URL per host, with `settings` as its query. The hosts and ports may be listed in
/// `base_urls` or in `settings`.
pub fn build_host_urls(base_urls: &[Url], settings: &Settings) -> anyhow::Result<Vec<Url>> {
    let lists: Vec<_> = LIST_KEYS
        .iter()
        .filter_map(|key| settings.get(key))
        .filter(|setting| setting.is_in_url || !is_overridden(setting, base_urls))
        .map(|setting| (setting, setting.value.split(',').collect::<Vec<_>>()))
        .collect();
    let host_count =
        lists.iter().map(|(_, entries)| entries.len()).fold(base_urls.len(), usize::max);
    for (setting, entries) in &lists {
        let is_common_port = setting.key.name == "port" && entries.len() == 1;
        let is_complete =
            entries.len() == host_count && (host_count == 1 || !entries.contains(&""));
        let matches_base_urls = base_urls.len() == 1 || base_urls.len() == host_count;
        ensure!(
            is_common_port || (is_complete && matches_base_urls),
            "{setting} must have one entry for each host"
        );
        ensure!(
            entries.iter().all(|entry| is_valid_entry(setting, entry)),
            "{setting} is malformed"
        );
    }

    let build_url = |index: usize| {
        let mut url = base_urls[index % base_urls.len()].clone();
        let has_host =
            url.has_host() || lists.iter().any(|(setting, _)| setting.key.name == "host");
        let mut query = url.query_pairs_mut();
        for setting in settings.iter().filter(|setting| FORWARDED_KEYS.contains(&setting.key.name))
        {
            query.append_pair(&setting.name, &setting.value);
        }
        for (setting, entries) in &lists {
            let entry = entries[index % entries.len()];
            query.append_pair(setting.key.name, entry);
            // Without a `host`, sqlx would prefer any local socket that it finds.
            if setting.key.name == "hostaddr" && !has_host {
                query.append_pair("host", entry);
            }
        }
        drop(query);
        url
    };
    Ok((0..host_count).map(build_url).collect())
}

/// sqlx validates these entries too, but its error does not name the key.
fn is_valid_entry(list: &Setting, entry: &str) -> bool {
    match list.key.name {
        "hostaddr" => entry.parse::<IpAddr>().is_ok(),
        "port" => entry.parse::<u16>().is_ok(),
        _ => true,
    }
}

/// Whether the URL's authority has a host or port that overrides this environment variable.
fn is_overridden(variable: &Setting, base_urls: &[Url]) -> bool {
    match variable.key.name {
        "host" => base_urls.iter().any(Url::has_host),
        "port" => base_urls.iter().any(|base_url| base_url.port().is_some()),
        _ => false,
    }
}
