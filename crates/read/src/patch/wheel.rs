//! Patches the members of a wheel, and keeps its `RECORD` right.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::io::{Cursor, Read, Seek, Write};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use sha2::{Digest, Sha256};
use zip::result::ZipError;
use zip::{ZipArchive, ZipWriter};

use super::flat::FlatPatch;
use super::{Edit, Error};
use crate::input::blob::Blob;
use crate::input::{Cause, limits};

const RECORD: &str = ".dist-info/RECORD";
/// How the members end that sign a wheel or a JAR file.
const SIGNATURES: [&str; 3] = [".dist-info/RECORD.jws", ".dist-info/RECORD.p7s", ".SF"];

type Zip<'a> = ZipArchive<Cursor<&'a [u8]>>;

impl From<ZipError> for Error {
    fn from(error: ZipError) -> Self {
        match error {
            ZipError::Io(error) => Self::Io(error),
            error => Cause::from(error).into(),
        }
    }
}

/// The changes to a wheel, by the index of the member.
pub struct WheelPatch<'e> {
    /// Each with its old contents, which are costly to inflate again.
    members: BTreeMap<usize, (Blob<'static>, FlatPatch<'e>)>,
    records: BTreeMap<usize, Vec<u8>>,
}

impl<'e> WheelPatch<'e> {
    pub fn plan(file: &[u8], edits: &[&'e Edit]) -> Result<Self, Error> {
        let mut zip = ZipArchive::new(Cursor::new(file))?;
        let names = names(&mut zip)?;
        if names.iter().any(|name| SIGNATURES.iter().any(|ending| name.ends_with(ending))) {
            return Err(Error::Signed);
        }
        let mut by_member: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for &edit in edits {
            by_member.entry(member_of(edit, &names).ok_or(Error::Container)?).or_default().push(edit);
        }
        let (mut members, mut digests) = (BTreeMap::new(), BTreeMap::new());
        for (index, edits) in by_member {
            let old = inflate(&mut zip, index)?;
            let (patch, mut digest) = (FlatPatch::plan(&old, edits)?, Hashing(Sha256::new()));
            patch.write(&old, &mut digest)?;
            digests.insert(names[index].as_bytes(), format!("sha256={}", URL_SAFE_NO_PAD.encode(digest.0.finalize())));
            members.insert(index, (old, patch));
        }
        let records = (0..names.len()).filter(|&index| names[index].ends_with(RECORD));
        let records = records.map(|index| Ok((index, with_digests(&inflate(&mut zip, index)?, &digests))));
        Ok(Self { members, records: records.collect::<Result<_, Error>>()? })
    }

    /// Writes the new form of `file`. The other members are copied as they are packed.
    pub fn write(&self, file: &[u8], out: impl Write + Seek) -> Result<(), Error> {
        let (mut zip, mut new) = (ZipArchive::new(Cursor::new(file))?, ZipWriter::new(out));
        new.set_raw_comment(zip.comment().into())?;
        for (index, name) in names(&mut zip)?.into_iter().enumerate() {
            let options = zip.by_index_raw(index)?.options();
            if let Some((old, patch)) = self.members.get(&index) {
                new.start_file(name, options.large_file(old.len() > i32::MAX as usize))?;
                patch.write(old, &mut new)?;
            } else if let Some(record) = self.records.get(&index) {
                new.start_file(name, options)?;
                new.write_all(record)?;
            } else {
                new.raw_copy_file(zip.by_index_raw(index)?)?;
            }
        }
        Ok(new.finish()?.flush()?)
    }

    /// Checks that `new` has the members of `old`, with the planned changes alone.
    pub fn verify(&self, old: &[u8], new: &[u8]) -> Result<(), Error> {
        let (mut before, mut after) = (ZipArchive::new(Cursor::new(old))?, ZipArchive::new(Cursor::new(new))?);
        let mut is_right = names(&mut before)? == names(&mut after)?;
        for index in 0..before.len() {
            if let Some((old, patch)) = self.members.get(&index) {
                patch.verify(old, &inflate(&mut after, index)?)?;
            } else if let Some(record) = self.records.get(&index) {
                is_right &= *inflate(&mut after, index)? == **record;
            } else {
                is_right &= packed(&mut before, index)? == packed(&mut after, index)?;
            }
        }
        if is_right { Ok(()) } else { Err(Error::Verification) }
    }
}

fn names(zip: &mut Zip) -> Result<Vec<String>, Error> {
    (0..zip.len()).map(|index| Ok(String::from_utf8_lossy(zip.by_index_raw(index)?.name_raw()).into())).collect()
}

/// The member that the edit's image lies in. That of an archive's object is named `lib/a.a(b.o)`.
fn member_of(edit: &Edit, names: &[String]) -> Option<usize> {
    let member = edit.image.member.as_deref()?;
    let is_archive = |name: &String| member.strip_prefix(name).is_some_and(|rest| rest.starts_with('('));
    let in_archive = || names.iter().position(is_archive).filter(|_| edit.image.member_start > 0);
    names.iter().position(|name| name == member).or_else(in_archive)
}

fn inflate(zip: &mut Zip, index: usize) -> Result<Blob<'static>, Error> {
    Ok(Blob::of_stream(zip.by_index(index)?.take(limits::UNPACKED_BYTES), &OnceCell::new(), |_, _| {})?)
}

/// A member's checksum and its bytes as they lie in the file.
fn packed(zip: &mut Zip, index: usize) -> Result<(u32, Vec<u8>), Error> {
    let (mut member, mut bytes) = (zip.by_index_raw(index)?, Vec::new());
    member.read_to_end(&mut bytes)?;
    Ok((member.crc32(), bytes))
}

/// `record` with new digests. Each of its lines is `path,digest,size`, and only the path may be quoted.
fn with_digests(record: &[u8], digests: &BTreeMap<&[u8], String>) -> Vec<u8> {
    let rewrite = |line: &[u8]| {
        let [size, _, path] = line.rsplitn(3, |&byte| byte == b',').collect::<Vec<_>>()[..] else { return None };
        let unquoted = path.strip_prefix(b"\"").and_then(|path| path.strip_suffix(b"\"")).unwrap_or(path);
        Some([path, digests.get(unquoted)?.as_bytes(), size].join(&b','))
    };
    record.split_inclusive(|&byte| byte == b'\n').flat_map(|line| rewrite(line).unwrap_or(line.to_vec())).collect()
}

struct Hashing(Sha256);

impl Write for Hashing {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
