//! The job service: the `daemon` that runs the jobs that analysts submit.

pub mod daemon;
