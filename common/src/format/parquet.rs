//! Parquet files.

use std::fs::File;

use super::Contents;
use super::output::Output;
use super::settings::Settings;
use crate::frame::Frame;
use crate::{Result, bail};

pub fn read(_: File, _: &Settings, _: Option<&[String]>) -> Result<Contents> {
    bail!("Parquet cannot be read yet")
}

pub fn write(_: &mut Output, _: &Frame) -> Result<()> {
    bail!("Parquet cannot be written yet")
}
