//! Real gcloud, talking to a test's emulator and to nothing else.

use serde_json::Value;
use slicekeeper_sandbox::programs::Program;

use crate::World;

/// Nothing listens here, so a call to any host but the emulator's fails before it leaves the machine.
const REFUSING_PROXY: &str = "http://127.0.0.1:1";

impl World {
    /// Runs a command, given as words without `gcloud`, in `demo-project` and with no credentials. It must succeed.
    /// Returns what it prints as JSON, or null. Each call costs a second or two.
    pub async fn gcloud(&self, command: &str) -> Value {
        let origin = self.google.endpoint();
        let properties = [
            ("API_ENDPOINT_OVERRIDES_COMPUTE", format!("{origin}/compute/v1/")),
            ("API_ENDPOINT_OVERRIDES_CONTAINER", format!("{origin}/")),
            ("API_ENDPOINT_OVERRIDES_TPU", format!("{origin}/")),
            ("API_ENDPOINT_OVERRIDES_CLOUDRESOURCEMANAGER", format!("{origin}/")),
            ("AUTH_DISABLE_CREDENTIALS", "true".into()),
            ("COMPONENT_MANAGER_DISABLE_UPDATE_CHECK", "true".into()),
            ("COMPUTE_DISABLE_BATCH_REQUEST", "true".into()),
            ("CONFIG", self.dir().join("gcloud").display().to_string()),
            ("CORE_CHECK_GCE_METADATA", "false".into()),
            ("CORE_DISABLE_PROMPTS", "true".into()),
            ("CORE_DISABLE_USAGE_REPORTING", "true".into()),
            ("CORE_PROJECT", "demo-project".into()),
        ];
        let mut run = self.tool(Program::Gcloud).await.env("https_proxy", REFUSING_PROXY);
        for (name, value) in properties {
            run = run.env(&format!("CLOUDSDK_{name}"), value);
        }
        let printed = run.args(&command.split_whitespace().chain(["--format=json"]).collect::<Vec<_>>()).await;
        if printed.trim().is_empty() {
            return Value::Null;
        }
        serde_json::from_str(&printed).unwrap_or_else(|_| panic!("gcloud {command} prints no JSON:\n{printed}"))
    }
}
