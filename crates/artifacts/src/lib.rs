//! Verified downloads and OCI pulls into one content-addressed cache.
