//! The requests and resources of the Google Cloud APIs that slicekeeper uses, as plain data.
