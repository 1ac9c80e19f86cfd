//! Spells signatures, and declares functions and their classes.

use super::join;
use crate::program::{Kind, Lineage, Program, Signature};

/// More than fit in registers.
const MANY: usize = 26;

impl Signature {
    pub(super) fn result(self) -> &'static str {
        match self {
            Self::Float => "float",
            Self::Void => "void",
            Self::LargeResult => "Large",
            _ => "int",
        }
    }

    pub(super) fn parameters(self) -> String {
        match self {
            Self::Int | Self::Void | Self::LargeResult => "int n".into(),
            Self::Float => "int n, float x".into(),
            Self::ManyArguments => format!("int n, {}", join((0..MANY).map(|i| format!("long long a{i}")), ", ")),
            Self::LargeArgument => "int n, Large large".into(),
            Self::Variadic => "int n, ...".into(),
        }
    }

    pub(super) fn arguments(self, n: &str) -> String {
        match self {
            Self::Int | Self::Void | Self::LargeResult => n.into(),
            Self::Float => format!("{n}, n * 0.5f"),
            Self::ManyArguments => format!("{n}, {}", join((0..MANY).map(|i| format!("n + {i}LL")), ", ")),
            Self::LargeArgument => format!("{n}, Large(n)"),
            Self::Variadic => format!("{n}, n, 2.5, 3LL, n"),
        }
    }

    /// Adds the parameters to `sum`, so that they can't be dropped.
    pub(super) fn use_of_parameters(self) -> String {
        match self {
            Self::Int | Self::Void | Self::LargeResult => String::new(),
            Self::Float => "sum += x;".into(),
            Self::ManyArguments => format!("sum += ({}) >> zero;", join((0..MANY).map(|i| format!("a{i}")), " ^ ")),
            Self::LargeArgument => "sum += large;".into(),
            Self::Variadic => "va_list rest; va_start(rest, n); sum += va_arg(rest, int); va_end(rest);".into(),
        }
    }

    /// Ends a function with this value.
    pub(super) fn finish(self, value: &str) -> String {
        if self == Self::Void { format!("sink[0] = {value};") } else { format!("return {value};") }
    }
}

/// For one signature: its pointer type, two functions that only fill tables, and the base class of its methods.
pub fn shared_definitions(signature: Signature) -> String {
    let (result, parameters) = (signature.result(), signature.parameters());
    let leaf = |name: String, value: u32| {
        format!("{result} {name}({parameters}) {{ {} }}", signature.finish(&format!("n + {value}")))
    };
    let mut lines = vec![format!("using {signature:?}Pointer = {result} (*)({parameters});")];
    lines.extend((0..2).map(|i| format!("static FN {}", leaf(format!("spare{signature:?}{i}"), i))));
    if signature != Signature::Variadic {
        let slots = (0..3).map(|slot| format!("  __device__ virtual {}\n", leaf(format!("visit{slot}"), slot)));
        lines.push(format!("struct {signature:?}Base {{\n  long long mark;\n{}}};", join(slots, "")));
    }
    lines.join("\n")
}

pub fn declaration(program: &Program, index: usize) -> String {
    let (label, signature) = (program.label(index), program.nodes[index].signature);
    match program.nodes[index].kind {
        Kind::Kernel | Kind::Free => heading(program, index) + ";",
        Kind::Method { lineage, slot } => {
            let (result, parameters) = (signature.result(), signature.parameters());
            let plain = format!(
                "{result} plain({parameters}) {{ return {label}::visit{slot}({}); }}",
                signature.arguments("n")
            );
            let members = format!("FN {result} visit{slot}({parameters}) override; __device__ {plain}");
            class(&label, &format!("{signature:?}Base"), lineage, &members)
        }
        Kind::Destructor(lineage) => class(&label, "Owned", lineage, &format!("FN ~{label}() override;")),
        Kind::Constructor => format!("struct {label} {{ int mark; FN {label}(); }};"),
    }
}

fn class(name: &str, base: &str, lineage: Lineage, members: &str) -> String {
    match lineage {
        Lineage::Single => format!("struct {name} : {base} {{ {members} }};"),
        Lineage::SecondBase => format!("struct {name} : First, {base} {{ {members} }};"),
        Lineage::VirtualBase => format!("struct {name} : virtual {base} {{ {members} }};"),
        Lineage::Diamond => {
            let suffix = name.trim_start_matches("Node");
            format!(
                "struct Left{suffix} : virtual {base} {{}};\nstruct Right{suffix} : First, virtual {base} {{}};\n\
                 struct {name} : Left{suffix}, Right{suffix} {{ {members} }};"
            )
        }
    }
}

pub fn heading(program: &Program, index: usize) -> String {
    let (name, node) = (program.qualified_name(index), &program.nodes[index]);
    match node.kind {
        Kind::Constructor | Kind::Destructor(_) => format!("FN {name}()"),
        _ => format!("FN {} {name}({})", node.signature.result(), node.signature.parameters()),
    }
}
