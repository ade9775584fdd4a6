//! The options of a slice's VMs.

use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};

use crate::schema::{cel, text};
use crate::{DataDisk, NetworkInterface, Sensitive, ShieldedVm, ValueSource};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rules)]
pub struct Vm {
    /// The family of the boot image. Default: Google's for the TPU generation.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = text::name)]
    pub image_family: Option<String>,
    /// The project that holds the image. Default: `ubuntu-os-accelerator-images`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = text::project)]
    pub image_project: Option<String>,
    /// One fixed boot image, as a name or a path, in place of `imageFamily`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = text::link)]
    pub image: Option<String>,
    /// The size of the boot disk.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 10, max = 65_536))]
    pub disk_size_gb: Option<u32>,
    /// The type of the boot disk. Default: one that the TPU generation can boot from.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = text::name)]
    pub disk_type: Option<String>,
    /// Further disks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub data_disks: Vec<DataDisk>,
    /// The VPC network, as a name, or as a path for a Shared VPC. Default: `default`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = text::link)]
    pub network: Option<String>,
    /// The subnetwork, as a name, or as a path for a Shared VPC.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = text::link)]
    pub subnetwork: Option<String>,
    /// Give each VM a public address. Default: true.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub external_ip: Option<bool>,
    /// Further network interfaces, which get no public address.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 15))]
    pub additional_networks: Vec<NetworkInterface>,
    /// The email address of the service account that the VMs run as. Default: the project's Compute Engine account.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = text::service_account)]
    pub service_account: Option<String>,
    /// The OAuth scopes of the service account, as URLs or gcloud's aliases. Default: gcloud's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), transform = text::link)]
    pub scopes: Vec<String>,
    /// Network tags, which firewall rules select on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), transform = text::name)]
    pub tags: Vec<String>,
    /// Google Cloud labels on the VMs.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 64), transform = text::cloud_labels)]
    pub labels: BTreeMap<String, String>,
    /// VM metadata.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 128), transform = text::metadata)]
    pub metadata: BTreeMap<String, Sensitive>,
    /// VM metadata whose values are read from ConfigMaps or Secrets, by metadata key.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 128), transform = text::metadata)]
    pub metadata_from: BTreeMap<String, ValueSource>,
    /// A script that each VM runs as root when it boots.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub startup_script: Option<Sensitive>,
    /// The startup script, read from a ConfigMap or a Secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub startup_script_from: Option<ValueSource>,
    /// Shielded VM options.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shielded_vm: Option<ShieldedVm>,
    /// 1 turns simultaneous multithreading off. Default: what the machine type needs.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 2))]
    pub threads_per_core: Option<u32>,
}

fn rules(vm: &mut Schema) {
    cel::not_both(vm, "imageFamily", "image");
    cel::not_both(vm, "startupScript", "startupScriptFrom");
}
