//! An HTTP client for the API, and assertions on the status of its responses.

use reqwest::{Method, RequestBuilder, header::HeaderMap};
use serde_json::Value;

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    url: String,
    pub token: Option<String>,
}

#[derive(Debug)]
/// A response whose body has been read to the end.
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    /// `text` parsed as JSON, or `Null` if it is not JSON.
    pub body: Value,
}

impl Client {
    pub fn new(url: &str, token: Option<&str>) -> Self {
        // This client never uses TLS, and loading the system's root certificates is slow.
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        Self { http, url: url.into(), token: token.map(Into::into) }
    }

    /// Builds a request with the client's token, for a test that adds headers or a raw body. Send
    /// it with [`Reply::receive`].
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.http.request(method, format!("{}{path}", self.url));
        self.token.iter().fold(request, RequestBuilder::bearer_auth)
    }

    pub async fn get(&self, path: &str) -> Reply {
        Reply::receive(self.request(Method::GET, path)).await
    }

    pub async fn post(&self, path: &str, body: Value) -> Reply {
        Reply::receive(self.request(Method::POST, path).json(&body)).await
    }

    pub async fn post_empty(&self, path: &str) -> Reply {
        Reply::receive(self.request(Method::POST, path)).await
    }

    pub async fn delete(&self, path: &str) -> Reply {
        Reply::receive(self.request(Method::DELETE, path)).await
    }
}

impl Reply {
    pub async fn receive(request: RequestBuilder) -> Self {
        Self::try_receive(request).await.unwrap()
    }

    pub async fn try_receive(request: RequestBuilder) -> reqwest::Result<Self> {
        let response = request.send().await?;
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let text = response.text().await?;
        Ok(Self { status, headers, body: serde_json::from_str(&text).unwrap_or_default(), text })
    }

    #[track_caller]
    pub fn expect_status(self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text);
        self.body
    }

    #[track_caller]
    pub fn expect_ok(self) -> Value {
        self.expect_status(200)
    }

    /// Asserts the status, the error's `reason` and the shape of the error body, and returns the
    /// body.
    #[track_caller]
    pub fn expect_error(self, status: u16, reason: &str) -> Value {
        let body = self.expect_status(status);
        let error = &body["error"];
        assert_eq!(error["code"], status, "{body}");
        assert_eq!(error["errors"][0]["reason"], reason, "{body}");
        assert!(error["message"].as_str().is_some_and(|message| !message.is_empty()), "{body}");
        assert!(body.get("detail").is_none(), "{body}");
        body
    }
}
