//! Files that hold credentials. No error quotes what is in them.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::Deserialize;
use serde_json::Value;
use slicekeeper_wire::ApiError;

/// Far above any token or key.
const MAX_KIB: u64 = 64;

pub(super) enum CredentialsFile {
    /// A service account's key, as JSON.
    Key(String),
    User(UserCredentials),
}

#[derive(Deserialize)]
pub(super) struct UserCredentials {
    pub(super) client_id: String,
    pub(super) client_secret: String,
    pub(super) refresh_token: String,
    pub(super) token_uri: Option<String>,
    pub(super) quota_project_id: Option<String>,
}

impl CredentialsFile {
    pub(super) fn read(path: &Path) -> Result<Self, ApiError> {
        let text = read(path)?;
        let json: Value = serde_json::from_str(&text).map_err(|_| ApiError::new("the file is not JSON"))?;
        match json["type"].as_str() {
            Some("service_account") => Ok(Self::Key(text)),
            Some("authorized_user") => serde_json::from_value(json)
                .map(Self::User)
                .map_err(|_| ApiError::new("the file needs client_id, client_secret and refresh_token")),
            _ => Err(ApiError::new(
                "the file's type must be service_account or authorized_user; for any other, keep a token file fresh",
            )),
        }
    }
}

/// Reads a small file. It blocks, for less time than handing the work to another thread would take.
pub(super) fn read(path: &Path) -> Result<String, ApiError> {
    let (limit, mut text) = (MAX_KIB << 10, String::new());
    match File::open(path).and_then(|file| file.take(limit + 1).read_to_string(&mut text)) {
        Ok(size) if size as u64 > limit => Err(ApiError::new(format!("the file is larger than {MAX_KIB} KiB"))),
        Ok(_) => Ok(text.trim_start_matches('\u{feff}').to_owned()),
        Err(error) => Err(ApiError::new(error.to_string())),
    }
}
