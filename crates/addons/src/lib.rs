//! What runs on a cluster: charts, operators and typed objects.
