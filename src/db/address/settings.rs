//! Merges the URL's parameters with libpq's environment variables, and rejects unsupported ones.

use std::fmt;

use anyhow::{anyhow, bail, ensure};
use url::form_urlencoded;

use super::keys::{self, AllowedValues, KEYS, Key};

/// The settings, in ascending order of precedence.
pub struct Settings(Vec<Setting>);

pub struct Setting {
    pub key: &'static Key,
    /// The environment variable's name, or the key as it is spelled in the URL.
    pub name: String,
    pub value: String,
    pub is_in_url: bool,
}

impl Settings {
    pub fn parse(query: &str) -> anyhow::Result<Self> {
        let mut url_settings = Vec::new();
        // Generated passwords often contain a `+`, which libpq does not decode as a space.
        let escape_plus = |pair: &str| match pair.starts_with("password=") {
            true => pair.replace('+', "%2B"),
            false => pair.to_owned(),
        };
        let query = Vec::from_iter(query.split('&').map(escape_plus)).join("&");
        let pairs: Vec<_> = form_urlencoded::parse(query.as_bytes()).into_owned().collect();
        for (index, (name, value)) in pairs.iter().cloned().enumerate() {
            let key =
                keys::find_key(&name).ok_or_else(|| build_unknown_key_error(&pairs, index))?;
            url_settings.push(Setting { key, name, value, is_in_url: true });
        }
        let omitted_keys = KEYS
            .iter()
            .filter(|key| url_settings.iter().all(|setting| setting.key.name != key.name));
        let mut settings: Vec<_> = omitted_keys.filter_map(Setting::from_environment).collect();
        settings.extend(url_settings);
        settings.iter().try_for_each(Setting::validate_value)?;
        Ok(Self(settings))
    }

    pub fn get(&self, key: &str) -> Option<&Setting> {
        self.iter().rfind(|setting| setting.key.name == key)
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Setting> {
        self.0.iter()
    }
}

impl Setting {
    fn from_environment(key: &'static Key) -> Option<Self> {
        let name = key.variable?;
        let value = std::env::var_os(name).filter(|value| !value.is_empty())?;
        Some(Self {
            key,
            name: name.into(),
            value: value.to_string_lossy().into(),
            is_in_url: false,
        })
    }

    pub fn is_one_of(&self, values: &[&str]) -> bool {
        values.iter().any(|value| value.eq_ignore_ascii_case(&self.value))
    }

    fn validate_value(&self) -> anyhow::Result<()> {
        match self.key.allowed_values {
            AllowedValues::OneOf(values) if !self.is_one_of(values) => {
                bail!("{self} has a value that is not supported; use one of: {}", values.join(", "))
            }
            AllowedValues::Unsupported => {
                ensure!(self.value.is_empty(), "{self} is not supported; remove it")
            }
            _ => {}
        }
        Ok(())
    }
}

/// Prints the setting's name and source, and never its value.
impl fmt::Display for Setting {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}{}", self.name, if self.is_in_url { " in DATABASE_URL" } else { "" })
    }
}

/// An unescaped `?` or `&` in a password turns the rest of it into a key, which must not be printed.
fn build_unknown_key_error(pairs: &[(String, String)], index: usize) -> anyhow::Error {
    let (earlier_pairs, remaining_pairs) = pairs.split_at(index);
    let name = &remaining_pairs[0].0;
    let may_be_secret = earlier_pairs.last().is_some_and(|(name, _)| name == "password")
        || remaining_pairs.iter().any(|(name, value)| name.contains('@') || value.contains('@'))
        || !name
            .chars()
            .all(|character| character.is_ascii_alphanumeric() || "_-.".contains(character));
    if may_be_secret {
        anyhow!(
            "parameter {} in DATABASE_URL is not supported; remove it, or if it is part of a \
             password, write ? as %3F and & as %26",
            index + 1
        )
    } else {
        anyhow!("{name} in DATABASE_URL is not supported; correct it or remove it")
    }
}
