//! Clusters: distributions, PKI and membership.
