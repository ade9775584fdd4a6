//! An emulator of the Compute Engine, GKE and Cloud TPU REST APIs: a model of Google, not of the operator.
//!
//! All state is one [`World`] behind one lock. A call is a plain function of the world and a request, and whatever
//! takes time is a task on the world's clock, so moving the clock plays out months in order and at once.

mod api;
pub mod compute;
pub mod control;
mod credentials;
mod error;
mod fields;
pub mod gke;
pub mod hardware;
mod json;
mod names;
mod operation;
pub mod projects;
mod reply;
mod request;
mod server;
mod settings;
mod store;
pub mod tpu;
mod world;

use std::net::Ipv4Addr;

use tokio::net::TcpListener;
use tokio_util::sync::{CancellationToken, DropGuard};

pub use api::{Api, Service};
pub use control::Controls;
pub use error::{Error, Result, Rpc};
pub use json::{Json, merge};
pub use operation::Ending;
pub use reply::{Page, Reply};
pub use request::Request;
pub use settings::Settings;
pub use store::{Render, Store};
pub use world::{Shared, World};

/// The APIs that are served.
const APIS: &[&dyn Api] = &[&compute::Compute, &tpu::Tpu, &gke::Gke];

/// A running emulator. Dropping it stops the server.
pub struct Emulator {
    endpoint: String,
    world: Shared,
    controls: Controls,
    _stop: DropGuard,
}

impl Emulator {
    /// Serves a new world on a free loopback port.
    pub async fn start(settings: Settings) -> std::io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let endpoint = format!("http://{}", listener.local_addr()?);
        let world = Shared::new(World::new(settings));
        for api in APIS {
            api.seed(&mut world.lock());
        }
        let stop = CancellationToken::new();
        tokio::spawn(server::serve(listener, world.clone(), stop.clone()));
        let controls = Controls::new(&endpoint).map_err(std::io::Error::other)?;
        Ok(Self { endpoint, world, controls, _stop: stop.drop_guard() })
    }

    /// The origin of every API and of the controls, such as `http://127.0.0.1:41234`.
    pub fn endpoint(&self) -> &str {
        &self.endpoint
    }

    /// A client of the controls under `/_sandbox/`.
    pub fn controls(&self) -> &Controls {
        &self.controls
    }

    /// The world itself, for code in this process.
    pub fn world(&self) -> Shared {
        self.world.clone()
    }
}
