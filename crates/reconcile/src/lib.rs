//! Observe, plan and apply for one lab.
