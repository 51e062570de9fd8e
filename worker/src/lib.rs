//! The daemon beside a site's data. It owns the files of one folder, runs UDFs on them for many jobs at once, and
//! decides what leaves. It never sees script text, and trusts nothing that a coordinator says about a value.

mod catalog;
mod guard;
mod held;
mod leases;
mod secret;
mod server;
mod session;
mod stream;
mod texts;

pub use server::Worker;
