//! Tests that run `fedra` as its users do: real processes, talking gRPC on loopback.

mod conformance;
mod planner;
mod support;
