# What slicekeeper builds for a hundred four-host Spot slices.

terraform {
  required_providers {
    google = { source = "registry.terraform.io/hashicorp/google" }
  }
}

variable "endpoint" { type = string }
variable "token" { type = string }
variable "prefix" { type = string }

provider "google" {
  project                 = "demo-project"
  access_token            = var.token
  compute_custom_endpoint = "${var.endpoint}/compute/v1/"
}

resource "google_compute_instance_template" "slice" {
  count        = 100
  name         = "${var.prefix}-${count.index}"
  machine_type = "ct6e-standard-4t"
  disk {
    source_image = "projects/ubuntu-os-accelerator-images/global/images/family/ubuntu-accel-2204-amd64-tpu-v5e-v5p-v6e"
    disk_type    = "hyperdisk-balanced"
  }
  network_interface {
    network = "default"
    access_config {}
  }
  scheduling {
    provisioning_model          = "SPOT"
    preemptible                 = true
    automatic_restart           = false
    on_host_maintenance         = "TERMINATE"
    instance_termination_action = "STOP"
  }
}

resource "google_compute_resource_policy" "slice" {
  count  = 100
  name   = "${var.prefix}-${count.index}"
  region = "us-east5"
  workload_policy {
    type                 = "HIGH_THROUGHPUT"
    accelerator_topology = "4x4"
  }
}

resource "google_compute_instance_group_manager" "slice" {
  count              = 100
  name               = "${var.prefix}-${count.index}"
  base_instance_name = "${var.prefix}-${count.index}"
  zone               = "us-east5-b"
  target_size        = 4
  version {
    instance_template = google_compute_instance_template.slice[count.index].self_link
  }
  target_size_policy {
    mode = "BULK"
  }
  instance_lifecycle_policy {
    default_action_on_failure = "DO_NOTHING"
  }
  resource_policies {
    workload_policy = google_compute_resource_policy.slice[count.index].self_link
  }
}
