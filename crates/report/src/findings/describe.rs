//! Puts functions, paths and formulas of one unit into words.

use custack_analysis::{AnalysedModule, CycleId, Evidence, Formula, ResolvedCall, Settings};
use custack_model::{CompilerStack, FunctionId, ModuleKind, names};

use super::{Kernel, Label, words};

/// A longer path loses its middle.
const MAX_PATH_STEPS: usize = 10;
/// A longer path gets a line for each function.
const MAX_PATH_WIDTH: usize = 100;

#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Describer<'d> {
    pub unit: &'d AnalysedModule<'d>,
    pub settings: &'d Settings,
}

#[allow(missing_docs)]
impl Describer<'_> {
    pub fn name(self, function: FunctionId) -> String {
        self.settings.name(&self.unit.module[function].symbol)
    }

    pub fn quoted_names(self, functions: &[FunctionId], most: usize) -> String {
        words::list(functions.iter().map(|&function| Quoted(self, function)), most)
    }

    /// A NAME for the command line that matches every instance of the function.
    pub fn pattern(self, function: FunctionId) -> String {
        names::qualified_name(&self.unit.module[function].symbol)
    }

    /// `--flag NAME=VALUE` for the first few functions, quoted for a shell.
    pub fn flags(self, flag: &str, functions: &[FunctionId], value: &str) -> String {
        const MOST: usize = 4;
        let mut patterns: Vec<_> = functions.iter().take(8 * MOST).map(|&function| self.pattern(function)).collect();
        patterns.sort_unstable();
        patterns.dedup();
        let flag = |pattern: &String| format!("--{flag} {}", names::shell_quote(&format!("{pattern}={value}")));
        let flags: Vec<_> = patterns.iter().take(MOST).map(flag).collect();
        flags.join(" ") + if patterns.len() > MOST { " and so on (a NAME can be a glob)" } else { "" }
    }

    pub fn label(self, function: FunctionId, address: u64, text: String) -> Option<Label> {
        let mut lines = self.unit.module.locate(function, address).into_iter();
        Some(Label { place: lines.next()?, text, inlined_at: lines.collect() })
    }

    pub fn call_label(self, hop: ResolvedCall, text: String) -> Option<Label> {
        self.label(hop.caller, self.unit.module[hop.caller].calls[hop.call].address, text)
    }

    /// `render 176 B (render.cu:88) → shade 48 B`, with `ending` after the last function.
    pub fn path(self, start: FunctionId, hops: &[ResolvedCall], ending: &str) -> String {
        let functions = std::iter::once(start).chain(hops.iter().map(|hop| hop.callee));
        let left_out = (hops.len() + 1).saturating_sub(MAX_PATH_STEPS);
        let gap = MAX_PATH_STEPS / 2..MAX_PATH_STEPS / 2 + left_out;
        let (mut steps, mut depth) = (Vec::new(), 0_u64);
        for (index, function) in functions.enumerate() {
            let growth = self.unit.analysis.growth(function, depth);
            depth = depth.saturating_add(growth);
            if !gap.contains(&index) {
                steps.push(self.step(function, growth, hops.get(index).copied()));
            } else if index == gap.start {
                steps.push(words::count(left_out, "more call"));
            }
        }
        let is_long = steps.iter().map(|step| step.chars().count() + 3).sum::<usize>() > MAX_PATH_WIDTH;
        steps.join(if is_long { "\n→ " } else { " → " }) + ending
    }

    fn step(self, function: FunctionId, growth: u64, onward: Option<ResolvedCall>) -> String {
        let mut text = self.name(function);
        if self.unit.module[function].frame != custack_model::Frame::External {
            text += &format!(" {growth} B");
        }
        let mut details = Vec::new();
        if let Some(label) = onward.and_then(|hop| self.call_label(hop, String::new())) {
            let line = label.inlined_at.last().unwrap_or(&label.place);
            details.push(format!("{}:{}", line.file.rsplit(['/', '\\']).next().unwrap_or_default(), line.line));
        }
        if onward.is_some_and(|hop| hop.evidence != Evidence::Direct) {
            details.push("by pointer".into());
        }
        if details.is_empty() { text } else { format!("{text} ({})", details.join(", ")) }
    }

    /// `800 + 112 × depth`, or with several cycles a `depth(NAME)` for each.
    pub fn formula(self, formula: &Formula) -> String {
        let term = |(&cycle, bytes): (&CycleId, &u64)| match formula.per_level.len() {
            1 => format!("{bytes} × depth"),
            _ => format!("{bytes} × depth({})", self.cycle_name(cycle)),
        };
        let terms = formula.per_level.iter().rev().map(term).collect::<Vec<_>>().join(" + ");
        match formula.base() {
            0 => terms,
            base @ 1.. => format!("{base} + {terms}"),
            base => format!("{terms} − {}", -base),
        }
    }

    fn cycle_name(self, cycle: CycleId) -> String {
        let causes = self.unit.analysis.causes.iter().filter(|cause| cause.cycle == Some(cycle));
        causes.flat_map(|cause| &cause.unstated).next().map_or("others".into(), |&pivot| self.name(pivot))
    }

    /// ` on sm_90`, or nothing.
    pub fn on_arch(self) -> String {
        self.unit.module.arch.map(|arch| format!(" on {arch}")).unwrap_or_default()
    }

    /// Where the stack that `kernel` gets comes from.
    pub fn supply(self, kernel: &Kernel) -> String {
        match (self.settings.limit(), self.settings.stack_limit) {
            (limit, _) if kernel.reserved_at_launch > limit => {
                format!("the driver's reserve of {}", kernel.reserved_at_launch)
            }
            (limit, None) => format!("the default limit of {limit}"),
            (limit, Some(_)) => format!("your limit of {limit}"),
        }
    }

    /// What the compiler made of `kernel`, which has no fixed stack size or more than was recorded.
    pub fn compiler_note(self, kernel: &Kernel) -> Option<String> {
        let compiler = self.unit.module.toolkit.as_ref().map_or("the compiler".into(), |it| format!("CUDA {it}"));
        match (kernel.compiler_stack, kernel.kind) {
            (CompilerStack::Unknown, _) => {
                Some(format!("{compiler} warns that the stack size \"cannot be statically determined\""))
            }
            (CompilerStack::Bytes(bytes), _) => {
                Some(format!("{compiler} printed no warning and recorded {bytes} bytes"))
            }
            (CompilerStack::Absent, ModuleKind::Relocatable) => Some("this code has yet to be device-linked".into()),
            (CompilerStack::Absent, _) => None,
        }
    }
}

/// A name in backticks. It is demangled only if it is shown.
struct Quoted<'d>(Describer<'d>, FunctionId);

impl std::fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "`{}`", self.0.name(self.1))
    }
}
