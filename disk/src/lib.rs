//! Files on the local disk: bounded reads, writes that outlast a power cut, and noticing that a file has changed. It
//! knows no format. Errors name a cause and no path, since the caller knows who may see the path.

pub mod durable;
mod read;
mod stamp;

pub use read::{decoded, decoded_from, open, read_small, read_text, rewound, unreadable, utf8};
pub use stamp::FileStamp;
