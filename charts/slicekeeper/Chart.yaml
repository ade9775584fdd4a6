apiVersion: v2
name: slicekeeper
description: A Kubernetes operator for scarce Google Cloud TPUs and GPUs.
type: application
version: 0.1.0
appVersion: 0.1.0
# For ValidatingAdmissionPolicy. The -0 admits GKE's versions, which read as pre-releases.
kubeVersion: ">=1.30.0-0"
keywords: [tpu, gpu, gke, reservations]
