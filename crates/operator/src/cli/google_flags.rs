//! The flags of the commands that call Google.

use std::env;
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use slicekeeper_gcp::{Config, Credentials, Url};

const ENDPOINT_VARIABLE: &str = "SLICEKEEPER_GCP_ENDPOINT";
const TOKEN_FILE_VARIABLE: &str = "SLICEKEEPER_GCP_TOKEN_FILE";

#[derive(clap::Args)]
pub(super) struct GoogleFlags {
    /// Send all Google APIs to this origin, such as an emulator's; needs a token file or a credentials file
    /// [default: $SLICEKEEPER_GCP_ENDPOINT, with $SLICEKEEPER_GCP_TOKEN_FILE]
    #[arg(long, value_name = "URL")]
    gcp_endpoint: Option<Url>,
    /// A file that holds an access token; it is read again when it changes [default: Workload Identity or gcloud's]
    #[arg(long, value_name = "FILE", conflicts_with = "gcp_credentials_file")]
    gcp_token_file: Option<PathBuf>,
    /// A service account's key, or gcloud's application default credentials
    #[arg(long, value_name = "FILE")]
    gcp_credentials_file: Option<PathBuf>,
    /// How long one call to Google may take
    #[arg(long, value_name = "SECONDS", default_value = "30")]
    gcp_timeout_seconds: NonZeroU16,
}

impl GoogleFlags {
    /// A shell that is set up for the sandbox stays in it, and never falls back to real credentials.
    pub(super) fn config(mut self) -> anyhow::Result<Config> {
        if let Some(endpoint) =
            env::var(ENDPOINT_VARIABLE).ok().filter(|it| !it.is_empty() && self.gcp_endpoint.is_none())
        {
            self.gcp_endpoint = Some(endpoint.parse().with_context(|| format!("{ENDPOINT_VARIABLE} is not a URL"))?);
            if self.gcp_token_file.is_none() && self.gcp_credentials_file.is_none() {
                self.gcp_token_file = env::var_os(TOKEN_FILE_VARIABLE).map(PathBuf::from);
            }
        }
        let credentials =
            self.gcp_token_file.map(Credentials::TokenFile).or(self.gcp_credentials_file.map(Credentials::File));
        Ok(Config {
            endpoint: self.gcp_endpoint,
            credentials: credentials.unwrap_or(Credentials::Default),
            timeout: Duration::from_secs(self.gcp_timeout_seconds.get().into()),
            ..Config::default()
        })
    }
}
