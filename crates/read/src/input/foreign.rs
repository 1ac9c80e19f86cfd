//! Recognises device code that custack can't read, so that it is listed and not passed over.

use memchr::memmem;
use object::elf::EM_AMDGPU;

use super::image::Unreadable;
use super::lto;

/// The container of OptiX-IR and LTO-IR, and its major version.
pub const NVVM_SIGNATURE: &[u8] = b"\xed\x43\x4e\x7f\x01";
/// How the sections of GCC's LTO form start.
pub const GCC_LTO: &[u8] = b".gnu.lto_";
const BITCODE_SIGNATURE: &[u8] = b"BC\xc0\xde";

fn mentions(bytes: &[u8], words: &[&str]) -> bool {
    words.iter().any(|word| memmem::find(bytes, word.as_bytes()).is_some())
}

pub fn is_amd(bytes: &[u8]) -> bool {
    bytes.starts_with(b"\x7fELF") && bytes.get(18..20) == Some(&EM_AMDGPU.0.to_le_bytes())
}

/// Tells by all of a file what it is, if it is device code.
type Recogniser = fn(&[u8]) -> Option<Unreadable>;

const FILES: [(&[u8], Recogniser); 5] = [
    (b"__CLANG_OFFLOAD_BUNDLE__", |bytes| mentions(bytes, &["amdgcn"]).then_some(Unreadable::Amd)),
    // The same bundle, compressed.
    (b"CCOB", |_| Some(Unreadable::Amd)),
    (b"\x7fTileIR\0", |_| Some(Unreadable::TileIr)),
    (BITCODE_SIGNATURE, bitcode),
    // Bitcode in its wrapper.
    (b"\xde\xc0\x17\x0b", bitcode),
];

/// Whether [`file`] needs all of a file that starts like this.
pub fn has_signature(head: &[u8]) -> bool {
    FILES.iter().any(|(signature, _)| head.starts_with(signature))
}

/// What a whole file is. Other device code that is embedded in it is found by the search of its data.
pub fn file(bytes: &[u8]) -> Option<Unreadable> {
    FILES.iter().find(|(signature, _)| bytes.starts_with(signature)).and_then(|(_, recognise)| recognise(bytes))
}

/// Bitcode keeps its target and its symbols as plain text. It is host code only if it says so.
fn bitcode(bytes: &[u8]) -> Option<Unreadable> {
    if mentions(bytes, &["amdgcn"]) {
        Some(Unreadable::Amd)
    } else if mentions(bytes, &["nvptx"]) || !mentions(bytes, &["-linux-", "-windows-", "-apple-"]) {
        Some(Unreadable::Bitcode)
    } else {
        (registers_device_code(bytes) || lto::bitcode_embeds_code(bytes)).then_some(Unreadable::HostLto)
    }
}

fn registers_device_code(symbols: &[u8]) -> bool {
    mentions(symbols, &["__cudaRegister", "__hipRegister", "llvm.embedded.object", ".llvm.offloading"])
}

/// What a section of a host file stands for. `is_slim_lto` tells whether the file has GCC's LTO form and no other.
pub fn section(name: &[u8], bytes: &[u8], is_slim_lto: bool) -> Option<Unreadable> {
    if name == b".hip_fatbin" || name == b".hip_fat" {
        Some(Unreadable::Amd)
    } else if name == b".llvm.offloading" {
        memmem::find(bytes, BITCODE_SIGNATURE).map(|_| Unreadable::Bitcode)
    } else {
        let has_code = || match name.strip_prefix(GCC_LTO) {
            Some(part) if part.starts_with(b".symtab") => registers_device_code(bytes),
            Some(_) => lto::gcc_section_embeds_code(bytes),
            None => false,
        };
        ((is_slim_lto && has_code()) || name.starts_with(b".gnu.offload_lto_.decls")).then_some(Unreadable::HostLto)
    }
}
