use serde::Serialize;
use sha2::{Digest, Sha256};

/// The SHA-256 of a value's JSON form, in hex. The value must use ordered maps with string keys.
pub fn digest(value: &impl Serialize) -> String {
    let json = serde_json::to_vec(value).expect("hashed values are plain data with string keys");
    hex::encode(Sha256::digest(json))
}
