//! Help for a fuzzer with protobuf, in which a larger number changes every length around it.

use prost::encoding::{self, DecodeContext, WireType};

const MAX_DEPTH: u32 = 8;

/// Turns the numbers 126 and 127 into the largest that there are, at any depth. Bytes that are not
/// a message stay as they are.
pub fn widened(bytes: &[u8]) -> Vec<u8> {
    widen(bytes, 0).unwrap_or_else(|| bytes.into())
}

fn widen(mut rest: &[u8], depth: u32) -> Option<Vec<u8>> {
    let mut wide = Vec::new();
    while !rest.is_empty() {
        let (number, wire_type) = encoding::decode_key(&mut rest).ok()?;
        encoding::encode_key(number, wire_type, &mut wide);
        match wire_type {
            WireType::Varint => {
                let value = match encoding::decode_varint(&mut rest).ok()? {
                    126 => u64::MAX - 1,
                    127 => u64::MAX,
                    value => value,
                };
                encoding::encode_varint(value, &mut wide);
            }
            WireType::LengthDelimited if depth < MAX_DEPTH => {
                let length = prost::decode_length_delimiter(&mut rest).ok()?;
                let inner = rest.split_off(..length)?;
                let inner = widen(inner, depth + 1).unwrap_or_else(|| inner.into());
                encoding::encode_varint(inner.len() as u64, &mut wide);
                wide.extend(inner);
            }
            _ => {
                let field = rest;
                encoding::skip_field(wire_type, number, &mut rest, DecodeContext::default())
                    .ok()?;
                wide.extend(&field[..field.len() - rest.len()]);
            }
        }
    }
    Some(wide)
}
