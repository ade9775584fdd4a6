//! A loopback proxy in front of both Google and the API server. It names each call of the operator, strikes the one
//! that a case has chosen, and holds each Ready against the emulator's truth as it goes by.

use std::collections::BTreeMap;
use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::Query;
use axum::http::{HeaderMap, Method, Request, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use futures::StreamExt;
use parking_lot::Mutex;
use slicekeeper_e2e::{Call, Effect, Fault, Rejection, Value, World, json};
use slicekeeper_sandbox::emulator::Controls;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep, sleep_until};

use super::case::{CallName, Case, Mishap};
use super::cloud::{Act, Cloud, hardware_of, intention};

/// The operator's `--gcp-timeout-seconds`.
pub(super) const TIMEOUT: Duration = Duration::from_secs(3);
const HANG: Duration = Duration::from_millis(3200);
const LAG: Duration = Duration::from_millis(1500);
/// The token under which the emulator knows the one call that it is to strike.
const STRUCK: &str = "struck";

const IDLE_ENUMS: [&str; 6] =
    ["operationType", "apiVersion", "listManagedInstancesResults", "stackType", "replacementMethod", "strategy"];
const STATES: [&str; 5] = ["status", "state", "procurementStatus", "health", "currentAction"];

/// A call that waits while the test does something to the operator or the object. Dropping the sender lets it go on.
pub(super) type Interruption = (Mishap, oneshot::Sender<()>);

/// What has gone by during one step.
#[derive(Default)]
pub(super) struct Seen {
    pub(super) armed: Option<Case>,
    pub(super) struck: bool,
    /// The call that was struck has yet to be answered.
    pub(super) striking: bool,
    pub(super) calls: BTreeMap<CallName, usize>,
    /// The most hardware of each collection that existed together with one more that was asked for.
    pub(super) crowds: BTreeMap<&'static str, usize>,
    pub(super) false_readies: Vec<String>,
    lag_until: Option<Instant>,
}

pub(super) struct Tap {
    pub(super) endpoint: String,
    pub(super) seen: Mutex<Seen>,
    google: Controls,
    given: Cloud,
    administrator: kube::Client,
    http: reqwest::Client,
    upstreams: [String; 2],
    kube_token: String,
    interrupt: mpsc::UnboundedSender<Interruption>,
}

#[derive(Clone)]
struct Asked {
    name: CallName,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
}

impl Tap {
    /// Serves until the runtime ends, and writes a `kubeconfig` that leads here into the world's directory.
    pub(super) async fn start(world: &World, given: Cloud) -> (Arc<Self>, mpsc::UnboundedReceiver<Interruption>) {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        let read = |path: &str| std::fs::read(path).unwrap();
        let mut config: Value =
            serde_json::from_slice(&read(world.operator_access().kubeconfig.to_str().unwrap())).unwrap();
        let cluster = std::mem::replace(&mut config["clusters"][0]["cluster"], json!({"server": endpoint}));
        let user = std::mem::replace(&mut config["users"][0]["user"], json!({}));
        std::fs::write(world.dir().join("kubeconfig"), config.to_string()).unwrap();

        let authority = reqwest::Certificate::from_pem(&read(cluster["certificate-authority"].as_str().unwrap()));
        let (interrupt, interruptions) = mpsc::unbounded_channel();
        let tap = Arc::new(Self {
            endpoint,
            seen: Mutex::default(),
            google: world.google.emulator().controls().clone(),
            given,
            administrator: world.client.clone(),
            http: reqwest::Client::builder().no_proxy().tls_certs_only([authority.unwrap()]).build().unwrap(),
            upstreams: [cluster["server"].as_str().unwrap(), world.google.endpoint()].map(Into::into),
            kube_token: user["token"].as_str().unwrap().to_owned(),
            interrupt,
        });
        let shared = tap.clone();
        let answer = move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| {
            let side = if uri.path().starts_with("/api") { "kube" } else { "google" };
            let name = CallName::of(side, method.as_str(), uri.path(), uri.query().unwrap_or_default());
            // In a task of its own, so that a call goes on when its caller has hung up.
            let task = tokio::spawn(shared.clone().answer(Asked { name, method, uri, headers, body }));
            async move { task.await.unwrap_or_else(|_| lost()) }
        };
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
        (tap, interruptions)
    }

    /// What exists, apart from what the scenario began with.
    pub(super) async fn cloud(&self) -> Cloud {
        Cloud::read(&self.google, &self.given).await
    }

    async fn answer(self: Arc<Self>, asked: Asked) -> Response {
        let Some(mishap) = self.count(&asked.name) else { return self.forward(&asked, None).await };
        let response = self.strike(mishap, &asked).await;
        self.seen.lock().striking = false;
        if mishap == Mishap::Silence {
            return std::future::pending().await;
        }
        response
    }

    fn count(&self, name: &CallName) -> Option<Mishap> {
        let seen = &mut *self.seen.lock();
        let occurrence = seen.calls.entry(name.clone()).or_default();
        *occurrence += 1;
        let is_chosen = |case: &mut Case| {
            (case.call == *name && case.occurrence == *occurrence)
                || (case.call == CallName::any_to_google() && name.is_to_google())
        };
        let case = seen.armed.take_if(is_chosen)?;
        (seen.struck, seen.striking) = (true, true);
        Some(case.mishap)
    }

    async fn strike(self: &Arc<Self>, mishap: Mishap, asked: &Asked) -> Response {
        let google = asked.name.is_to_google();
        let salt = |enums: &[&str]| Fault::always(Effect::Salt { enums: enums.iter().map(|&it| it.into()).collect() });
        let by_emulator = |effect| self.have_emulator_strike(effect, asked);
        match mishap {
            Mishap::TooManyRequests if google => return by_emulator(Effect::reject(Rejection::TooManyRequests)).await,
            Mishap::TooManyRequests => return refusal(StatusCode::TOO_MANY_REQUESTS),
            Mishap::Unavailable if google => return by_emulator(Effect::reject(Rejection::Unavailable)).await,
            Mishap::Unavailable => return refusal(StatusCode::SERVICE_UNAVAILABLE),
            Mishap::RateLimit => return by_emulator(Effect::reject(Rejection::RateLimited)).await,
            Mishap::FailOperation => return by_emulator(Effect::fail_operation()).await,
            Mishap::ForgetOperation => return by_emulator(Effect::ForgetOperation).await,
            Mishap::StaleList => return by_emulator(Effect::StaleList).await,
            Mishap::PartialList => return by_emulator(Effect::PartialList).await,
            Mishap::Silence => return lost(),
            Mishap::DieBefore => {
                self.interrupt(mishap).await;
                return lost();
            }
            Mishap::UnknownFields => drop(self.google.inject(salt(&IDLE_ENUMS)).await.unwrap()),
            Mishap::UnknownStates => drop(self.google.inject(salt(&STATES).times(8)).await.unwrap()),
            Mishap::Hang => sleep(HANG).await,
            Mishap::StaleView => self.seen.lock().lag_until = Some(Instant::now() + LAG),
            Mishap::Delete | Mishap::Recreate | Mishap::Waver => self.interrupt(mishap).await,
            _ => {}
        }
        let response = self.forward(asked, None).await;
        match mishap {
            Mishap::LoseReply => lost(),
            Mishap::UnavailableAfter => refusal(StatusCode::SERVICE_UNAVAILABLE),
            Mishap::Garble => Response::new(r#"{"kind": "Sta"#.into()),
            Mishap::DieAfter | Mishap::Restore | Mishap::Outage | Mishap::ApiServerRestart => {
                self.interrupt(mishap).await;
                lost()
            }
            _ => response,
        }
    }

    async fn interrupt(&self, mishap: Mishap) {
        let (resume, resumed) = oneshot::channel();
        _ = self.interrupt.send((mishap, resume));
        _ = resumed.await;
    }

    async fn have_emulator_strike(self: &Arc<Self>, effect: Effect, asked: &Asked) -> Response {
        let id = self.google.inject(Fault::once(effect).token(STRUCK)).await.unwrap();
        let response = self.forward(asked, Some(STRUCK)).await;
        let faults = self.google.faults().await.unwrap();
        self.seen.lock().struck = faults.iter().any(|fault| fault.id == id && fault.struck > 0);
        response
    }

    async fn forward(self: &Arc<Self>, asked: &Asked, token: Option<&str>) -> Response {
        let Asked { name, method, uri, mut headers, body } = asked.clone();
        let lie = if name.is_write() { self.inspect(asked).await } else { None };
        let token = token.or((!name.is_to_google()).then_some(self.kube_token.as_str()));
        if let Some(token) = token {
            headers.insert(header::AUTHORIZATION, format!("Bearer {token}").parse().unwrap());
        }
        headers.remove(header::HOST);
        let url = format!("{}{uri}", self.upstreams[usize::from(name.is_to_google())]);
        let Ok(reply) = self.http.request(method, url).headers(headers).body(body).send().await else { return lost() };
        if reply.status().is_success() {
            self.seen.lock().false_readies.extend(lie);
        }
        let response = Response::<reqwest::Body>::from(reply).map(Body::new);
        if name.verb != "WATCH" {
            return response;
        }
        let tap = self.clone();
        let lag = move |chunk| {
            let until = tap.seen.lock().lag_until;
            async move {
                if let Some(until) = until {
                    sleep_until(until).await;
                }
                chunk
            }
        };
        response.map(|body| Body::from_stream(body.into_data_stream().then(lag)))
    }

    /// Looks at the cloud just before a write. Returns what would be untrue, were the write to succeed.
    async fn inspect(&self, Asked { name, method, uri, body, .. }: &Asked) -> Option<String> {
        let body: Value = serde_json::from_slice(body).unwrap_or_default();
        if name.is_to_google() {
            let query = Query::<Vec<(String, String)>>::try_from_uri(uri).unwrap().0;
            let call = Call { method: method.to_string(), path: uri.path().to_owned(), query, body, ..Call::default() };
            let (act, target) = intention(&call);
            let collection = hardware_of(&target).filter(|_| act == Act::Make)?;
            let crowd = 1 + self.cloud().await.paths(collection).filter(|path| **path != target).count();
            let crowds = &mut self.seen.lock().crowds;
            crowds.insert(collection, crowd.max(crowds.get(collection).copied().unwrap_or_default()));
            return None;
        }
        let path = uri.path().strip_suffix("/status").filter(|path| path.ends_with("/work"))?;
        let status = &body.as_array()?.iter().find(|operation| operation["path"] == "/status")?["value"];
        status["conditions"].as_array()?.iter().find(|it| it["type"] == "Ready" && it["status"] == "True")?;
        let cloud = self.cloud().await;
        let object: Value = self.administrator.request(Request::get(path).body(Vec::new()).unwrap()).await.ok()?;
        (!cloud.bears_out(&object, status)).then(|| format!("{status} while Google has {:#?}", cloud.picture()))
    }
}

/// A reply that never arrives: the connection breaks instead.
fn lost() -> Response {
    let broken = futures::stream::iter([Err::<Bytes, _>(io::Error::from(io::ErrorKind::ConnectionReset))]);
    Body::from_stream(broken).into_response()
}

fn refusal(code: StatusCode) -> Response {
    let status = json!({"kind": "Status", "status": "Failure", "message": "try again later", "code": code.as_u16()});
    (code, axum::Json(status)).into_response()
}
