//! The line table of `-lineinfo` and `-G`, with NVIDIA's extension for inlined code.

use std::cell::OnceCell;

use custack_model::{SourceLine, SourceMap};
use gimli::{DebugLine, DebugLineOffset, EndianSlice, LineInstruction, LineProgramHeader, LineRow, LittleEndian};

use super::elf::Elf;
use super::{address, section_of};

/// Names the row, counted from 1 in its sequence, of the call that the following rows are inlined at. 0 ends that.
const INLINED_AT: gimli::DwLne = gimli::DwLne(0x90);

type Slice<'a> = EndianSlice<'a, LittleEndian>;

struct Row {
    address: u64,
    /// `None` at the end of a sequence.
    place: Option<(usize, u64)>,
    inlined_at: Option<usize>,
}

#[derive(Default)]
struct Table {
    files: Vec<String>,
    rows: Vec<Row>,
    /// Indices of `rows`. Of those with one address, the innermost is last.
    by_address: Vec<usize>,
}

/// Parses its cubin's line table when first asked.
pub struct Lines<'a> {
    cubin: &'a [u8],
    table: OnceCell<Table>,
}

impl<'a> Lines<'a> {
    pub fn new(cubin: &'a [u8]) -> Self {
        Self { cubin, table: OnceCell::new() }
    }
}

impl SourceMap for Lines<'_> {
    fn locate(&self, address: u64) -> Vec<SourceLine> {
        let table = self.table.get_or_init(|| Table::read(self.cubin).unwrap_or_default());
        let before = &table.by_address[..table.by_address.partition_point(|&row| table.rows[row].address <= address)];
        let nearest = before.last().map(|&row| &table.rows[row]);
        let nearest = nearest.filter(|row| section_of(row.address) == section_of(address));
        std::iter::successors(nearest, |row| table.rows.get(row.inlined_at?))
            .filter_map(|row| row.place)
            .map(|(file, line)| SourceLine { file: table.files[file].clone(), line })
            .collect()
    }
}

impl Table {
    /// Damage ends the table early: lines only adorn a finding.
    fn read(cubin: &[u8]) -> Option<Self> {
        let bytes = relocated(&Elf::parse(cubin).ok()?)?;
        let section = DebugLine::new(&bytes, LittleEndian);
        let mut table = Self::default();
        let mut offset = 0;
        while let Ok(program) = section.program(DebugLineOffset(offset), 8, None, None) {
            let header = program.header();
            offset += header.unit_length() + usize::from(header.format().initial_length_size());
            table.run(program);
        }
        table.by_address = (0..table.rows.len()).collect();
        table.by_address.sort_by_key(|&row| (table.rows[row].address, table.rows[row].place.is_some()));
        Some(table)
    }

    fn run(&mut self, mut program: gimli::IncompleteLineProgram<Slice>) -> Option<()> {
        let header = program.header().clone();
        let first_file = self.files.len();
        self.files.extend(header.file_names().iter().map(|file| path(&header, file)));
        let files = first_file..self.files.len();
        let mut instructions = header.instructions();
        let mut row = LineRow::new(&header);
        let (mut sequence, mut inlined_at) = (self.rows.len(), None);
        while let Some(instruction) = instructions.next_instruction(&header).ok()? {
            if let LineInstruction::UnknownExtended(INLINED_AT, mut operands) = instruction {
                let number = gimli::leb128::read::unsigned(&mut operands).ok()? as usize;
                inlined_at = number.checked_sub(1).and_then(|index| index.checked_add(sequence));
            }
            if !row.execute(instruction, &mut program).ok()? {
                continue;
            }
            let file = (row.file_index() as usize).checked_sub(1).and_then(|index| files.clone().nth(index));
            let place = file.zip(row.line().map(u64::from)).filter(|_| !row.end_sequence());
            let caller = inlined_at.filter(|&earlier| earlier < self.rows.len() && !row.end_sequence());
            self.rows.push(Row { address: row.address(), place, inlined_at: caller });
            if row.end_sequence() {
                (sequence, inlined_at) = (self.rows.len(), None);
            }
            row.reset(&header);
        }
        Some(())
    }
}

/// The line table with each code address made whole: its section and its offset.
fn relocated(elf: &Elf) -> Option<Vec<u8>> {
    let section = elf.section_named(".debug_line")?;
    let mut bytes = elf.data(section).ok()?.to_vec();
    for relocation in elf.relocations(section.index) {
        let symbol = elf.symbol(relocation.symbol)?;
        let field = bytes.get_mut(usize::try_from(relocation.offset).ok()?..)?.first_chunk_mut()?;
        if symbol.is_function() || elf.section(symbol.section).is_some_and(|section| section.is_code()) {
            let offset = u64::from_le_bytes(*field).wrapping_add(symbol.value).wrapping_add_signed(relocation.addend);
            *field = address(symbol.section, offset as u32).to_le_bytes();
        }
    }
    Some(bytes)
}

fn path(header: &LineProgramHeader<Slice>, file: &gimli::FileEntry<Slice>) -> String {
    let text = |value| match value {
        gimli::AttributeValue::String(text) => Slice::to_string_lossy(&text).into_owned(),
        _ => String::new(),
    };
    let name = text(file.path_name());
    match file.directory(header).map(text) {
        Some(folder) if !folder.is_empty() && !name.starts_with('/') => format!("{folder}/{name}"),
        _ => name,
    }
}
