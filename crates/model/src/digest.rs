//! Digests: 128 bits of BLAKE3, in hexadecimal.

use serde::Serialize;

pub fn of_bytes(bytes: impl AsRef<[u8]>) -> String {
    of_hash(blake3::hash(bytes.as_ref()))
}

pub fn of_value(value: &impl Serialize) -> String {
    // Only a map with keys that are not text fails to serialize, and no model type has one.
    of_bytes(serde_json::to_vec(value).unwrap_or_default())
}

pub fn of_hash(hash: blake3::Hash) -> String {
    hash.to_hex()[..32].to_owned()
}
