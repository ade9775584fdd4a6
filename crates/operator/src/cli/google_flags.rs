//! The flags of the commands that call Google.

use std::num::NonZeroU16;
use std::path::PathBuf;
use std::time::Duration;

use slicekeeper_gcp::{Config, Credentials, Url};

#[derive(clap::Args)]
pub(super) struct GoogleFlags {
    /// Send all Google APIs to this origin, such as an emulator's; needs a token file or a credentials file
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
    pub(super) fn config(self) -> Config {
        let credentials =
            self.gcp_token_file.map(Credentials::TokenFile).or(self.gcp_credentials_file.map(Credentials::File));
        Config {
            endpoint: self.gcp_endpoint,
            credentials: credentials.unwrap_or(Credentials::Default),
            timeout: Duration::from_secs(self.gcp_timeout_seconds.get().into()),
            ..Config::default()
        }
    }
}
