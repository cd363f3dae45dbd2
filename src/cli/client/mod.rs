//! The HTTP client through which the client subcommands call the service's public API.

mod datasets;
mod features;
mod target;
mod watch;

use std::time::Duration;

use anyhow::anyhow;
use reqwest::{
    Method, RequestBuilder, Response, StatusCode, Url,
    header::{AUTHORIZATION, HeaderMap, HeaderValue},
    redirect,
};
use serde::de::DeserializeOwned;

pub use self::{features::FeatureLockKeys, target::TargetArgs, watch::WatchEvent};
use super::{failure::FailureKind, output::escape_control_characters};
use crate::{
    domain::Timestamp,
    wire::{Clock, Data, ErrorReply, Reason},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REQUEST_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    base_url: Url,
    request_timeout: Duration,
}

impl Client {
    fn new(base_url: Url, token: &str, bypass_proxy: bool) -> anyhow::Result<Self> {
        let mut authorization = HeaderValue::try_from(format!("Bearer {token}")).map_err(|_| {
            FailureKind::Denied.with_message(
                "HOLDFAST_TOKEN contains a line break or control character; set it to only the token",
            )
        })?;
        authorization.set_sensitive(true);
        let mut builder = reqwest::Client::builder()
            .default_headers(HeaderMap::from_iter([(AUTHORIZATION, authorization)]))
            .user_agent(crate::url::USER_AGENT)
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT);
        if bypass_proxy {
            builder = builder.no_proxy();
        }
        if base_url.scheme() == "http" {
            // Loading the system's CA certificates is slow, and a minimal image has none.
            builder = builder.tls_certs_only([]);
        }
        Ok(Self { http: builder.build()?, base_url, request_timeout: MAX_REQUEST_TIMEOUT })
    }

    /// Returns a copy whose request timeout is at most `timeout`.
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { request_timeout: timeout.min(self.request_timeout), ..self.clone() }
    }

    /// Leases expire by the database's clock, which can differ from this machine's.
    pub async fn get_database_time(&self) -> anyhow::Result<Timestamp> {
        Ok(self.send_request::<Clock>(self.build_request(Method::GET, &["time"])).await?.now)
    }

    /// Appends `/v1` and the percent-encoded `path` segments to the base URL.
    fn build_url(&self, path: &[&str]) -> Url {
        let mut url = self.base_url.clone();
        url.path_segments_mut()
            .expect("an HTTP URL has a path")
            .pop_if_empty()
            .push("v1")
            .extend(path);
        url
    }

    fn build_request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        self.http.request(method, self.build_url(path)).timeout(self.request_timeout)
    }

    /// Sends `request` and parses the JSON reply.
    async fn send_request<T: DeserializeOwned>(
        &self,
        request: RequestBuilder,
    ) -> anyhow::Result<T> {
        self.parse_response(request.send().await).await
    }

    /// Sends one request per chunk, sequentially, and merges the replies.
    async fn send_in_chunks<Chunk, T>(
        &self,
        chunks: impl Iterator<Item = Chunk>,
        build_request: impl Fn(Chunk) -> anyhow::Result<RequestBuilder>,
    ) -> anyhow::Result<Data<T>>
    where
        T: DeserializeOwned + Default + IntoIterator + Extend<T::Item>,
    {
        let mut merged = Data::<T>::default();
        for chunk in chunks {
            merged.data.extend(self.send_request::<Data<T>>(build_request(chunk)?).await?.data);
        }
        Ok(merged)
    }

    async fn parse_response<T: DeserializeOwned>(
        &self,
        send_result: reqwest::Result<Response>,
    ) -> anyhow::Result<T> {
        let response = self.require_success(send_result).await?;
        response.json().await.map_err(|error| self.build_outage_error(error))
    }

    /// Converts a transport error or a status other than 2xx to an error with a `FailureKind`.
    async fn require_success(
        &self,
        send_result: reqwest::Result<Response>,
    ) -> anyhow::Result<Response> {
        let response = send_result.map_err(|error| self.build_outage_error(error))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let Ok(ErrorReply { error }) = response.json().await else {
            let cause = anyhow!("status {status}, with a body that is not a holdfast error");
            return Err(self.build_outage_error(cause));
        };
        let kind = match (status, error.errors.first().map(|detail| detail.reason)) {
            (_, Some(Reason::HeldByAnother | Reason::FeatureLocked)) => FailureKind::HeldByAnother,
            (StatusCode::CONFLICT, _) => FailureKind::NotHeld,
            (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, _) => FailureKind::Denied,
            (StatusCode::BAD_REQUEST | StatusCode::PAYLOAD_TOO_LARGE, _) => FailureKind::BadInput,
            _ => return Err(self.build_outage_error(anyhow!(error.message))),
        };
        let message = replace_parameters_with_flags(error.message);
        Err(kind.with_message(escape_control_characters(message)))
    }

    fn build_outage_error(&self, cause: impl Into<anyhow::Error>) -> anyhow::Error {
        let cause = escape_control_characters(cause.into().root_cause());
        FailureKind::ServiceUnavailable
            .with_message(format!("request to {} failed: {cause}", self.base_url))
    }
}

/// Replaces the API parameter names in a message from the service with the equivalent flags.
fn replace_parameters_with_flags(message: String) -> String {
    let flags = [("onBehalfOf", "--for"), ("runId", "--run"), ("waitSeconds", "--wait")];
    flags.iter().fold(message, |message, (parameter, flag)| message.replace(parameter, flag))
}
