//! The line table of `-lineinfo` and `-G`, with NVIDIA's extension for inlined code.

use std::cell::OnceCell;
use std::ops::RangeInclusive;

use custack_model::{DeclaredTypes, FileStamp, SourceLine, SourceMap};
use gimli::{
    DebugLine, DebugLineOffset, DebugStr, DebugStrOffset, EndianSlice, LineInstruction, LineProgramHeader, LineRow,
    LittleEndian,
};

use super::elf::Elf;
use super::inlining::{InlinedRanges, relocated};
use super::section_of;

/// Names the row, counted from 1 in its sequence, of the call that the following rows are inlined at, and then the
/// inlined function, by an offset in `.debug_str`. Row 0 ends that.
const INLINED_AT: gimli::DwLne = gimli::DwLne(0x90);

type Slice<'a> = EndianSlice<'a, LittleEndian>;

struct Row {
    address: u64,
    /// `None` at the end of a sequence.
    place: Option<(usize, u64)>,
    inlined_at: Option<usize>,
    /// Where `.debug_str` names the inlined function.
    function: usize,
    /// Whether the compiler that wrote its sequence marks inlined code.
    records_inlining: bool,
}

#[derive(Default)]
struct Table {
    /// Each path, with its time and size. Those are 0 where ptxas did not record them.
    files: Vec<(String, FileStamp)>,
    /// The bytes of `.debug_str`.
    strings: Vec<u8>,
    rows: Vec<Row>,
    /// Indices of `rows`. Of those with one address, the innermost is last.
    by_address: Vec<usize>,
}

/// Parses its cubin's line table when first asked.
pub struct Lines<'a> {
    cubin: &'a [u8],
    table: OnceCell<Table>,
    inlined_ranges: OnceCell<Option<InlinedRanges>>,
}

impl<'a> Lines<'a> {
    pub fn new(cubin: &'a [u8]) -> Self {
        Self { cubin, table: OnceCell::new(), inlined_ranges: OnceCell::new() }
    }

    fn table(&self) -> &Table {
        self.table.get_or_init(|| Table::read(self.cubin).unwrap_or_default())
    }

    fn inlined_ranges(&self) -> Option<&InlinedRanges> {
        self.inlined_ranges.get_or_init(|| InlinedRanges::read(&Elf::parse(self.cubin).ok()?)).as_ref()
    }

    /// The row of an address, then each row that it was inlined at.
    fn rows(&self, address: u64) -> impl Iterator<Item = &Row> {
        let table = self.table();
        let before = &table.by_address[..table.by_address.partition_point(|&row| table.rows[row].address <= address)];
        let nearest = before.last().map(|&row| &table.rows[row]);
        let nearest = nearest.filter(|row| section_of(row.address) == section_of(address));
        std::iter::successors(nearest, |row| table.rows.get(row.inlined_at?))
    }
}

impl SourceMap for Lines<'_> {
    fn locate(&self, address: u64) -> Vec<SourceLine> {
        let places = self.rows(address).filter_map(|row| row.place);
        places.map(|(file, line)| SourceLine { file: self.table().files[file].0.clone(), line }).collect()
    }

    fn stamp(&self, file: &str) -> Option<FileStamp> {
        let stamps = self.table().files.iter().filter(|(path, _)| path == file).map(|&(_, stamp)| stamp);
        // A link can join objects that were compiled before and after an edit, and the oldest shows that.
        stamps.filter(|stamp| stamp.modified > 0).min_by_key(|stamp| stamp.modified)
    }

    fn types(&self) -> Option<DeclaredTypes> {
        super::types::read(&Elf::parse(self.cubin).ok()?)
    }

    fn proved_inlining(&self, address: u64) -> Option<Vec<String>> {
        self.inlined_ranges()?.functions_at(address)
    }

    fn body(&self, address: u64) -> Option<RangeInclusive<SourceLine>> {
        let code = self.inlined_ranges()?.code_around(address)?;
        Some(self.locate(code.start).pop()?..=self.locate(code.end - 1).pop()?)
    }

    fn inlined_functions(&self, address: u64) -> Option<Vec<String>> {
        if let Some(functions) = self.proved_inlining(address) {
            return Some(functions);
        }
        self.rows(address).next().filter(|row| row.place.is_some() && row.records_inlining)?;
        let strings = DebugStr::new(&self.table().strings, LittleEndian);
        let name = |row: &Row| Some(strings.get_str(DebugStrOffset(row.function)).ok()?.to_string_lossy().into_owned());
        self.rows(address).filter(|row| row.inlined_at.is_some()).map(name).collect()
    }
}

impl Table {
    /// Damage ends the table early: lines only adorn a finding.
    fn read(cubin: &[u8]) -> Option<Self> {
        let elf = Elf::parse(cubin).ok()?;
        let bytes = relocated(&elf, ".debug_line")?;
        let section = DebugLine::new(&bytes, LittleEndian);
        let mut table = Self { strings: elf.named(".debug_str").unwrap_or_default().to_vec(), ..Self::default() };
        let mut offset = 0;
        while let Ok(program) = section.program(DebugLineOffset(offset), 8, None, None) {
            let header = program.header();
            offset += header.unit_length() + usize::from(header.format().initial_length_size());
            // Where inlining is marked, the header ends in the offset of the unit's part of `.debug_str`.
            let header_end = offset - header.raw_program_buf().len();
            let first_string = bytes[..header_end].last_chunk().map_or(0, |word| u32::from_le_bytes(*word));
            let first_row = table.rows.len();
            table.run(program, first_string as usize);
            let rows = &mut table.rows[first_row..];
            let records_inlining = rows.iter().any(|row| row.inlined_at.is_some());
            rows.iter_mut().for_each(|row| row.records_inlining = records_inlining);
        }
        table.by_address = (0..table.rows.len()).collect();
        table.by_address.sort_by_key(|&row| (table.rows[row].address, table.rows[row].place.is_some()));
        Some(table)
    }

    fn run(&mut self, mut program: gimli::IncompleteLineProgram<Slice>, first_string: usize) -> Option<()> {
        let header = program.header().clone();
        let first_file = self.files.len();
        self.files.extend(
            header
                .file_names()
                .iter()
                .map(|file| (path(&header, file), FileStamp { modified: file.timestamp(), bytes: file.size() })),
        );
        let files = first_file..self.files.len();
        let mut instructions = header.instructions();
        let mut row = LineRow::new(&header);
        let (mut sequence, mut inlined_at, mut function) = (self.rows.len(), None, 0);
        while let Some(instruction) = instructions.next_instruction(&header).ok()? {
            if let LineInstruction::UnknownExtended(INLINED_AT, mut operands) = instruction {
                let number = gimli::leb128::read::unsigned(&mut operands).ok()? as usize;
                inlined_at = number.checked_sub(1).and_then(|index| index.checked_add(sequence));
                let name = gimli::leb128::read::unsigned(&mut operands).map_or(usize::MAX, |offset| offset as usize);
                function = first_string.saturating_add(name);
            }
            if !row.execute(instruction, &mut program).ok()? {
                continue;
            }
            let file = (row.file_index() as usize).checked_sub(1).and_then(|index| files.clone().nth(index));
            let place = file.zip(row.line().map(u64::from)).filter(|_| !row.end_sequence());
            let caller = inlined_at.filter(|&earlier| earlier < self.rows.len() && !row.end_sequence());
            self.rows.push(Row {
                address: row.address(),
                place,
                inlined_at: caller,
                function,
                records_inlining: false,
            });
            if row.end_sequence() {
                (sequence, inlined_at) = (self.rows.len(), None);
            }
            row.reset(&header);
        }
        Some(())
    }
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
