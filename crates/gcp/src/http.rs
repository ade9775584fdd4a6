//! One HTTP exchange with Google: bounded in time and size, observed, and never repeated or redirected.

use std::error::Error;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use reqwest::header::{DATE, RETRY_AFTER};
use reqwest::{Method, RequestBuilder, Response, StatusCode, Url};
use serde::de::DeserializeOwned;
use slicekeeper_wire::ApiError;
use tokio::time::Instant;

use crate::clock::Clock;
use crate::{Config, ConfigError, Observation, Observer};

const MAX_REPLY_MIB: usize = 32;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const IDLE_CONNECTIONS: usize = 32;
const IDLE_LIST_CONNECTIONS: usize = 2;

/// The code of the error for a reply past the size limit.
pub(crate) const TOO_LARGE: &str = "replyTooLarge";

pub(crate) struct Http {
    client: reqwest::Client,
    /// A connection keeps the buffer that its largest reply needed, so only a few ever carry a list.
    for_lists: reqwest::Client,
    endpoint: Option<Url>,
    observer: Option<Arc<dyn Observer>>,
    pub(crate) timeout: Duration,
    pub(crate) clock: Clock,
}

pub(crate) struct Reply {
    pub(crate) status: StatusCode,
    pub(crate) retry_after: Option<Duration>,
    body: Vec<u8>,
}

/// Why a call failed, told apart by the one thing that matters after a write.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum WriteError {
    /// This attempt changed nothing: Google turned it down, or it never left.
    #[error(transparent)]
    Refused(ApiError),
    /// Google may have carried it out, or may yet.
    #[error(transparent)]
    Unknown(ApiError),
}

impl From<WriteError> for ApiError {
    fn from(failure: WriteError) -> Self {
        let (WriteError::Refused(error) | WriteError::Unknown(error)) = failure;
        error
    }
}

impl Http {
    pub(crate) fn new(config: &Config) -> Result<Self, ConfigError> {
        // An error says only that some other part of the program has installed it already.
        #[expect(deprecated, reason = "ring has no post-quantum algorithms, but it is the provider that kube uses")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        if config.endpoint.as_ref().is_some_and(|endpoint| !is_origin(endpoint)) {
            return Err(ConfigError::Endpoint);
        }
        Ok(Self {
            client: client(config, IDLE_CONNECTIONS)?,
            for_lists: client(config, IDLE_LIST_CONNECTIONS)?,
            endpoint: config.endpoint.clone(),
            observer: config.observer.clone(),
            timeout: config.timeout,
            clock: Clock::default(),
        })
    }

    /// The URL of a path on one of Google's hosts, or on the endpoint that stands in for them all.
    pub(crate) fn url(&self, host: &str, path: &str) -> String {
        match &self.endpoint {
            Some(endpoint) => format!("{}{path}", endpoint.as_str().trim_end_matches('/')),
            None => format!("https://{host}{path}"),
        }
    }

    pub(crate) fn request(&self, method: Method, url: &str) -> RequestBuilder {
        self.client.request(method, url)
    }

    pub(crate) fn request_list(&self, method: Method, url: &str) -> RequestBuilder {
        self.for_lists.request(method, url)
    }

    /// A GET from a metadata server, which speaks plain HTTP: its token must never pass through a proxy.
    pub(crate) fn request_metadata(&self, host: &str, path: &str) -> reqwest::Result<RequestBuilder> {
        let builder = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(self.timeout);
        let client = builder.redirect(reqwest::redirect::Policy::none()).build()?;
        Ok(client.get(format!("http://{host}/computeMetadata/v1/{path}")).header("Metadata-Flavor", "Google"))
    }

    /// Sends a request for the API method with the id `method`, which was held back for `throttled`.
    pub(crate) async fn exchange(
        &self,
        method: &'static str,
        throttled: Duration,
        request: RequestBuilder,
    ) -> Result<Reply, WriteError> {
        let started = Instant::now();
        let reply = self.receive(request).await;
        let status = reply.as_ref().ok().map(|reply| reply.status.as_u16());
        let observation = Observation { method, status, throttled, elapsed: started.elapsed() };
        tracing::debug!(method, status, elapsed = ?observation.elapsed, "called Google");
        if let Some(observer) = &self.observer {
            observer.observe(&observation);
        }
        reply
    }

    async fn receive(&self, request: RequestBuilder) -> Result<Reply, WriteError> {
        let sent = Timestamp::now();
        let mut response = request.send().await.map_err(lost)?;
        let (status, now) = (response.status(), Timestamp::now());
        let date = header(&response, DATE.as_str()).and_then(http_date);
        // A proxy's error page has a date too, but not Google's.
        if let Some(date) = date.filter(|_| status.is_success()) {
            self.clock.observe(date, sent, now);
        }
        let retry_after = header(&response, RETRY_AFTER.as_str()).and_then(|text| match text.parse() {
            Ok(seconds) => Some(Duration::from_secs(seconds)),
            Err(_) => http_date(text)?.duration_since(date.unwrap_or(now)).try_into().ok(),
        });
        let mut body =
            Vec::with_capacity(response.content_length().map_or(0, |it| it as usize).min(MAX_REPLY_MIB << 20));
        while let Some(chunk) = response.chunk().await.map_err(lost)? {
            if body.len() + chunk.len() > MAX_REPLY_MIB << 20 {
                let message = format!("Google's reply is larger than {MAX_REPLY_MIB} MiB");
                return Err(WriteError::Unknown(ApiError::with_code(TOO_LARGE, message)));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(Reply { status, retry_after, body })
    }
}

impl Reply {
    /// The body of a success.
    pub(crate) fn into_body(self) -> Result<Vec<u8>, WriteError> {
        let error = || ApiError::from_http(self.status.as_u16(), &self.body);
        match self.status.as_u16() {
            200..300 => Ok(self.body),
            // A timeout or a cancellation on the way says nothing of how far the call got.
            408 | 499 | 500.. => Err(WriteError::Unknown(error())),
            _ => Err(WriteError::Refused(error())),
        }
    }

    pub(crate) fn body(&self) -> &[u8] {
        &self.body
    }
}

fn client(config: &Config, idle_connections: usize) -> Result<reqwest::Client, ConfigError> {
    let mut builder = reqwest::Client::builder()
        .user_agent(concat!("slicekeeper/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never())
        .pool_max_idle_per_host(idle_connections)
        .connect_timeout(CONNECT_TIMEOUT.min(config.timeout))
        .timeout(config.timeout);
    if config.endpoint.as_ref().is_some_and(is_loopback) {
        builder = builder.no_proxy();
    }
    if config.endpoint.as_ref().is_some_and(|endpoint| endpoint.scheme() == "http") {
        builder = builder.tls_certs_only([]);
    }
    builder.build().map_err(ConfigError::Tls)
}

pub(crate) fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, ApiError> {
    serde_json::from_slice(body).map_err(garbled)
}

/// The parser's message is left out, because it quotes values and those may be secrets.
pub(crate) fn garbled(error: serde_json::Error) -> ApiError {
    let fault = if error.is_data() { "is not in the expected form" } else { "is cut off or is not JSON" };
    ApiError::transport(format!("Google's reply {fault}"))
}

/// The innermost cause, which is the one that says what happened.
pub(crate) fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}

fn lost(error: reqwest::Error) -> WriteError {
    let host = error.url().and_then(Url::host_str).unwrap_or("Google").to_owned();
    // Without its URL, the message stays the same from one call to the next.
    let error = error.without_url();
    if error.is_connect() || error.is_builder() {
        WriteError::Refused(ApiError::transport(format!("cannot connect to {host}: {}", root_cause(&error))))
    } else if error.is_timeout() {
        WriteError::Unknown(ApiError::transport(format!("the call to {host} timed out")))
    } else {
        WriteError::Unknown(ApiError::transport(format!("the connection to {host} was lost: {}", root_cause(&error))))
    }
}

fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

fn http_date(text: &str) -> Option<Timestamp> {
    DateTimeParser::new().parse_timestamp(text).ok()
}

fn is_origin(url: &Url) -> bool {
    let extras = [url.query(), url.fragment(), url.password()];
    matches!(url.scheme(), "http" | "https") && url.username().is_empty() && extras.iter().all(Option::is_none)
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}
