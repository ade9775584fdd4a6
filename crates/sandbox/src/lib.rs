//! A real Kubernetes control plane and a Google Cloud emulator on loopback, for trying and testing slicekeeper.
