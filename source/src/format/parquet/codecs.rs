//! Unpacks a page into memory that is charged to the budget as it is taken.

use std::io::Read;

use fedra_common::Result;
use fedra_common::memory::Buffer;
use lz4_flex::block::DecompressError;
use parquet::basic::Compression;

use super::damaged;

const LZ4_FRAME_MAGIC: &[u8] = &[0x04, 0x22, 0x4d, 0x18];

/// The bytes of `plain`, and then those that `packed` holds.
pub fn unpack(compression: Compression, plain: &[u8], packed: &[u8]) -> Result<Buffer<u8>> {
    let guess = 4 * packed.len();
    match compression {
        Compression::SNAPPY => {
            let mut page = with_room(plain, snap::raw::decompress_len(packed).map_err(damaged)?)?;
            snap::raw::Decoder::new().decompress(packed, &mut page[plain.len()..]).map_err(damaged)?;
            Ok(page)
        }
        Compression::ZSTD(_) => {
            let size = zstd::zstd_safe::get_frame_content_size(packed).ok().flatten().map_or(guess, |it| it as usize);
            read_all(plain, zstd::Decoder::with_buffer(packed).map_err(damaged)?, size)
        }
        Compression::GZIP(_) => read_all(plain, flate2::bufread::MultiGzDecoder::new(packed), guess),
        Compression::BROTLI(_) => read_all(plain, brotli::Decompressor::new(packed, 1 << 15), guess),
        Compression::LZ4_RAW => lz4_blocks(plain, &[packed], guess),
        // Writers have meant three layouts by this name.
        Compression::LZ4 => match hadoop_blocks(packed) {
            Some(blocks) => lz4_blocks(plain, &blocks, guess),
            None if packed.starts_with(LZ4_FRAME_MAGIC) => {
                read_all(plain, lz4_flex::frame::FrameDecoder::new(packed), guess)
            }
            None => lz4_blocks(plain, &[packed], guess),
        },
        other => Err(damaged(format!("it is compressed with {other}"))),
    }
}

/// A copy of `start` with `room` more bytes.
fn with_room(start: &[u8], room: usize) -> Result<Buffer<u8>> {
    let mut page = Buffer::filled(start.len().saturating_add(room), 0)?;
    page[..start.len()].copy_from_slice(start);
    Ok(page)
}

fn read_all(plain: &[u8], mut stream: impl Read, expected: usize) -> Result<Buffer<u8>> {
    // One more byte lets the stream show its end.
    let (mut page, mut len) = (with_room(plain, expected.saturating_add(1))?, plain.len());
    loop {
        match stream.read(&mut page[len..]).map_err(damaged)? {
            0 => break,
            count => len += count,
        }
        if len == page.len() {
            page = with_room(&page, len)?;
        }
    }
    page.truncate(len);
    Ok(page)
}

/// An LZ4 block does not state its size, so it is unpacked again with more room until it fits.
fn lz4_blocks(plain: &[u8], blocks: &[&[u8]], expected: usize) -> Result<Buffer<u8>> {
    let (mut page, mut len) = (with_room(plain, expected)?, plain.len());
    for block in blocks {
        len += loop {
            match lz4_flex::block::decompress_into(block, &mut page[len..]) {
                Err(DecompressError::OutputTooSmall { .. }) => page = with_room(&page[..len], 2 * page.len())?,
                unpacked => break unpacked.map_err(damaged)?,
            }
        };
    }
    page.truncate(len);
    Ok(page)
}

/// The blocks in Hadoop's layout, where each comes after its two sizes. `None` if the bytes do not have that layout.
fn hadoop_blocks(mut packed: &[u8]) -> Option<Vec<&[u8]>> {
    let mut blocks = Vec::new();
    while !packed.is_empty() {
        let size = u32::from_be_bytes(*packed.split_off(..8)?.last_chunk()?);
        blocks.push(packed.split_off(..size as usize).filter(|block| !block.is_empty())?);
    }
    Some(blocks)
}

/// Reads an integer that is stored seven bits to a byte, lowest first.
pub fn varint(bytes: &mut &[u8]) -> Option<usize> {
    let digits = bytes.split_off(..=bytes.iter().take(10).position(|&byte| byte < 0x80)?)?;
    Some(digits.iter().rev().fold(0, |high, &byte| high << 7 | usize::from(byte & 0x7f)))
}
