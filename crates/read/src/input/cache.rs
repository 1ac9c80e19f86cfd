//! What the kernel caches of CuPy and Triton add to their code.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use custack_model::names::FrontEnd;
use custack_model::{Launch, Provenance};
use serde::Deserialize;

use super::place::Place;
use super::{limits, text};

/// CuPy starts a file with the SHA-1 of the rest, in hexadecimal.
const CUPY_DIGEST_BYTES: usize = 40;
const CUPY_NAMES_SIGNATURE: &[u8] = b"\x93CUPYNE\0";
const MAX_METADATA_BYTES: u64 = 1 << 20;

/// What follows the digest and the table of names in a file of CuPy's, if `bytes` starts like one.
pub fn cupy_payload(bytes: &[u8]) -> Option<&[u8]> {
    let (digest, rest) = bytes.split_at_checked(CUPY_DIGEST_BYTES)?;
    if !digest.iter().all(u8::is_ascii_hexdigit) {
        return None;
    }
    let Some(table) = rest.strip_prefix(CUPY_NAMES_SIGNATURE) else { return Some(rest) };
    let (count, mut rest) = table.split_first_chunk()?;
    for _ in 0..u32::from_le_bytes(*count) {
        let (length, name) = rest.split_first_chunk()?;
        rest = name.get(u32::from_le_bytes(*length) as usize..)?;
    }
    Some(rest)
}

/// Whether a file is CuPy's, by its start. The table of names can be longer than that.
pub fn is_cupy(head: &[u8], is_code: impl Fn(&[u8]) -> bool) -> bool {
    let has_names = head.get(CUPY_DIGEST_BYTES..).is_some_and(|rest| rest.starts_with(CUPY_NAMES_SIGNATURE));
    has_names || cupy_payload(head).is_some_and(is_code)
}

/// The part of Triton's `NAME.json` that decides the occupancy.
#[derive(Deserialize)]
struct TritonMetadata {
    num_warps: u32,
    num_stages: u32,
    shared: u64,
}

/// What the file at `place` and its neighbours tell of the one image in it.
pub fn provenance(place: &Place) -> Provenance {
    let launch = triton_launch(place);
    let front_end = place.front_end.or(launch.is_some().then_some(FrontEnd::Triton));
    Provenance { is_jit: false, front_end, launch }
}

/// The launch that Triton has recorded beside a cubin or its PTX.
fn triton_launch(place: &Place) -> Option<Launch> {
    let path = place.path?;
    let file = File::open(Some(path.with_extension("json")).filter(|json| json.is_file())?).ok()?;
    let metadata: TritonMetadata = serde_json::from_reader(text::decoded(file.take(MAX_METADATA_BYTES))).ok()?;
    // Variants can differ in nothing but constants, which only the key of their folder shows.
    let key: String =
        path.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy().chars().take(6).collect();
    let variant = format!("{} warps, {} stages, {key}", metadata.num_warps, metadata.num_stages);
    Some(Launch {
        block_size: metadata.num_warps.checked_mul(32)?,
        dynamic_shared_bytes: metadata.shared,
        variant: variant.trim_end_matches([',', ' ']).into(),
    })
}

/// The cubin that a cache, or `nvcc --keep`, leaves beside a PTX file in a folder.
pub fn cubin_beside(place: &Place, sm: Option<u16>) -> Option<Vec<u8>> {
    let (path, sm) = (place.path.filter(|_| !place.origin.named && place.origin.member.is_none())?, sm?);
    let endings = ["cubin".into(), format!("sm_{sm}.cubin"), format!("sm_{sm}a.cubin")];
    let is_image =
        |path: &Path| fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() <= limits::IMAGE_BYTES);
    fs::read(endings.iter().map(|ending| path.with_extension(ending)).find(|path| is_image(path))?).ok()
}
