//! Parses the fields of responses, and makes assertions on them.

use chrono::{DateTime, Utc};
use serde_json::Value;

use super::{Client, Reply};

/// One minute, in milliseconds.
pub const MINUTE_MS: i64 = 60_000;

/// Returns the local time, which is also the database's time because it runs on the same host.
pub fn get_current_time() -> DateTime<Utc> {
    std::time::SystemTime::now().into()
}

/// Parses a timestamp, and asserts that it has the API's format: milliseconds and `+00:00`.
#[track_caller]
pub fn parse_time(time: &Value) -> DateTime<Utc> {
    let text = time.as_str().unwrap_or_else(|| panic!("{time} is not a timestamp string"));
    let parsed = DateTime::parse_from_rfc3339(text).unwrap().to_utc();
    assert_eq!(text, parsed.to_rfc3339_opts(chrono::SecondsFormat::Millis, false));
    parsed
}

#[track_caller]
pub fn parse_unix_millis(time: &Value) -> i64 {
    parse_time(time).timestamp_millis()
}

#[track_caller]
pub fn as_array(list: &Value) -> &[Value] {
    list.as_array().unwrap_or_else(|| panic!("{list} is not an array"))
}

/// Returns an array of the `field` of each item in `list`.
#[track_caller]
pub fn collect_field(list: &Value, field: &str) -> Value {
    as_array(list).iter().map(|item| item[field].clone()).collect()
}

/// Asserts that the message of an error body contains all of `words`.
#[track_caller]
pub fn assert_mentions(error: &Value, words: &[&str]) {
    let message = error["error"]["message"].as_str().unwrap();
    assert!(words.iter().all(|word| message.contains(word)), "{message:?} lacks one of {words:?}");
}

pub trait Expectations {
    /// Asserts a 200 whose body has only the key `data`, and returns that value.
    fn expect_data(self) -> Value;
    /// Asserts a 400 `INVALID_ARGUMENT` for the parameter at `location`, and returns the body.
    fn expect_invalid(self, location: &str) -> Value;
}

impl Expectations for Reply {
    #[track_caller]
    fn expect_data(self) -> Value {
        let mut body = self.expect_ok();
        assert_eq!(Vec::from_iter(body.as_object().unwrap().keys()), ["data"]);
        body["data"].take()
    }

    #[track_caller]
    fn expect_invalid(self, location: &str) -> Value {
        let body = self.expect_error(400, "INVALID_ARGUMENT");
        assert_eq!(body["error"]["errors"][0]["location"], location, "{body}");
        body
    }
}

/// Follows the `Link` headers from `first_path`, and returns the `data` of each page.
pub async fn fetch_all_pages(client: &Client, first_path: &str) -> Vec<Value> {
    let (mut pages, mut next_path) = (Vec::new(), Some(first_path.to_owned()));
    while let Some(path) = next_path {
        let reply = client.get(&path).await;
        next_path = reply.headers.get("link").map(|link| {
            let target = link.to_str().unwrap().strip_suffix(r#">; rel="next""#).unwrap();
            let target = target.strip_prefix('<').unwrap();
            // The link is resolved as if a reverse proxy added a path prefix, which it must
            // preserve.
            let request_url = reqwest::Url::parse(&format!("http://proxy/prefix{path}")).unwrap();
            request_url
                .join(target)
                .unwrap()
                .as_str()
                .strip_prefix("http://proxy/prefix")
                .unwrap()
                .to_owned()
        });
        pages.push(reply.expect_data());
    }
    pages
}
