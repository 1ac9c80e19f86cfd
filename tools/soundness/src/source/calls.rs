//! Writes one call, with the tables, objects and helpers that it goes through.

use super::{Writer, join};
use crate::pick;
use crate::program::{Call, Kind, Via};

/// Statements that come before a call, and the call's expression.
type Site = (String, String);

impl Writer<'_> {
    /// `id` is unique to the call, and goes into the names of what it defines.
    pub(super) fn call(&mut self, id: String, call: &Call) -> Site {
        let target = &self.program.nodes[call.target];
        let arguments = target.signature.arguments("n + 2");
        match target.kind {
            Kind::Kernel | Kind::Free if call.via == Via::Callback => self.callback(&id, call),
            Kind::Kernel | Kind::Free => {
                let (before, callee) = self.function(&id, call);
                (before, format!("{callee}({arguments})"))
            }
            Kind::Method { slot, .. } if call.via == Via::VirtualWhileConstructing => self.builder(&id, call, slot),
            Kind::Method { slot, .. } => {
                let (before, callee) = self.method(&id, call, slot);
                (before, format!("{callee}({arguments})"))
            }
            Kind::Constructor | Kind::Destructor(_) => self.lifetime(&id, call),
        }
    }

    /// An expression for the free function that is called.
    fn function(&mut self, id: &str, call: &Call) -> Site {
        let (name, signature) = (self.program.label(call.target), self.program.nodes[call.target].signature);
        let (pointer, spare) = (format!("{signature:?}Pointer"), format!("spare{signature:?}0"));
        let slot = self.rng.usize(..3);
        let entry = |i: usize| if i == slot { name.clone() } else { format!("spare{signature:?}{}", i % 2) };
        let (entries, spares) = (join((0..3).map(entry), ", "), format!("{spare}, {spare}, {spare}"));
        let (table, index) = (format!("table{id}"), format!("{slot}{}", pick(self.rng, &[" + zero", " + zero", ""])));
        let (element, unknown_element) = (format!("{table}[{index}]"), format!("{table}[{slot} + zero]"));
        let fill = format!("{element} = {name};");
        let none = String::new;
        let (global, preparation, before, callee) = match call.via {
            Via::DeviceTable => (format!("__device__ {pointer} {table}[] = {{{entries}}};"), none(), none(), element),
            Via::ReadOnlyTable => {
                (format!("__device__ const {pointer} {table}[] = {{{entries}}};"), none(), none(), unknown_element)
            }
            Via::ConstantTable => {
                (format!("__constant__ {pointer} {table}[] = {{{entries}}};"), none(), none(), element)
            }
            Via::LocalTable => (none(), none(), format!("{pointer} {table}[] = {{{entries}}};"), unknown_element),
            Via::SharedTable => (none(), none(), format!("__shared__ {pointer} {table}[3]; {fill}"), unknown_element),
            Via::FilledTable => (format!("__device__ {pointer} {table}[3];"), fill, none(), element),
            Via::RewrittenTable => (format!("__device__ {pointer} {table}[] = {{{spares}}};"), fill, none(), element),
            Via::KernelArgument => {
                let cell = 1 + self.preparations.len();
                let source = format!("__device__ {pointer} source{id} = {name};");
                (
                    source,
                    format!("(({pointer} *)out)[{cell}] = source{id};"),
                    none(),
                    format!("(({pointer} *)argument)[{cell}]"),
                )
            }
            Via::StructOfPointers | Via::FilledStructOfPointers => {
                let filled = call.via == Via::FilledStructOfPointers;
                let (qualifier, initial) = if filled { ("", &spares) } else { ("const ", &entries) };
                let global = format!(
                    "struct Ops{id} {{ {pointer} op0, op1, op2; }};\n__device__ {qualifier}Ops{id} ops{id} = {{{initial}}};\n\
                     struct Handle{id} {{ const Ops{id} *ops; }};\n__device__ Handle{id} handle{id} = {{&ops{id}}};"
                );
                let preparation = if filled { format!("ops{id}.op{slot} = {name};") } else { none() };
                (global, preparation, none(), format!("HIDE(&handle{id})->ops->op{slot}"))
            }
            Via::Returned => {
                let global = format!("FN {pointer} choose{id}(int way) {{ return way ? {name} : {spare}; }}");
                (global, none(), none(), format!("choose{id}(zero + 1)"))
            }
            Via::Selected => (none(), none(), none(), format!("HIDE(zero ? {spare} : {name})")),
            Via::CarriedRoundLoop => {
                let arguments = signature.arguments("0");
                let turns =
                    format!("for (int turn = zero; turn < 1; ++turn) {{ next({arguments}); next = HIDE({name}); }}");
                (
                    none(),
                    none(),
                    format!("{pointer} next = HIDE({spare}); _Pragma(\"unroll 1\") {turns}"),
                    "next".into(),
                )
            }
            Via::Integer => {
                let store = format!("word{id} = (long long)HIDE({name}) ^ 0x5a5a5;");
                (
                    format!("__device__ volatile long long word{id};"),
                    store,
                    none(),
                    format!("(({pointer})(word{id} ^ 0x5a5a5))"),
                )
            }
            Via::Lambda => {
                let (result, arguments) = (signature.result(), signature.arguments("n"));
                let lambda = format!("auto lambda = [](int n) -> {result} {{ return {name}({arguments}); }};");
                (none(), none(), lambda, "[&](int n, auto...) { return HIDE(+lambda)(n); }".into())
            }
            _ => (none(), none(), none(), name),
        };
        self.globals.extend(Some(global).filter(|text| !text.is_empty()));
        self.preparations.extend(Some(preparation).filter(|text| !text.is_empty()));
        (before, callee)
    }

    fn callback(&mut self, id: &str, call: &Call) -> Site {
        let signature = self.program.nodes[call.target].signature;
        let (result, arguments) = (signature.result(), signature.arguments("n"));
        self.globals.push(format!(
            "FN {result} apply{id}({signature:?}Pointer callback, int n) {{ \
             volatile int pad[5]; FILL(pad, 5); return callback({arguments}); }}"
        ));
        (String::new(), format!("apply{id}(HIDE({}), n + 2)", self.program.label(call.target)))
    }

    /// An expression for the method that is called, on its object.
    fn method(&mut self, id: &str, call: &Call, slot: usize) -> Site {
        let (class, signature) = (self.program.label(call.target), self.program.nodes[call.target].signature);
        let base = format!("{signature:?}Base");
        if call.via == Via::VirtualOnLocal {
            return (format!("{class} local;"), format!("HIDE(({base} *)&local)->visit{slot}"));
        }
        let mut built = class.clone();
        if call.via == Via::VirtualOnHeir {
            built = format!("Heir{id}");
            self.globals.push(format!("struct Elder{id} {{ __device__ virtual int age(int n) {{ return n; }} }};"));
            self.globals.push(format!("struct {built} : Elder{id}, {class} {{}};"));
        }
        let seen =
            if matches!(call.via, Via::Virtual | Via::VirtualOnHeir | Via::MemberPointer) { &base } else { &class };
        let place = if self.rng.bool() { format!("(storage{id}) ") } else { String::new() };
        self.globals.push(format!("__device__ long long storage{id}[12];\n__device__ {seen} *object{id};"));
        self.preparations.push(format!("object{id} = new {place}{built};"));
        let callee = match call.via {
            Via::Direct => format!("object{id}->{class}::visit{slot}"),
            Via::MemberPointer | Via::PlainMemberPointer => {
                let member = if call.via == Via::MemberPointer { format!("visit{slot}") } else { "plain".into() };
                self.globals.push(format!("__device__ decltype(&{seen}::{member}) members{id}[2];"));
                self.preparations.push(format!("members{id}[zero] = &{seen}::{member};"));
                format!("(object{id}->*members{id}[0])")
            }
            _ => format!("HIDE(object{id})->visit{slot}"),
        };
        (String::new(), callee)
    }

    /// A virtual call from the constructor of a base. With virtual bases it goes through a construction vtable.
    fn builder(&mut self, id: &str, call: &Call, slot: usize) -> Site {
        let (class, signature) = (self.program.label(call.target), self.program.nodes[call.target].signature);
        let (result, parameters, arguments) = (signature.result(), signature.parameters(), signature.arguments("n"));
        self.globals.push(format!(
            "struct Early{id} : {class} {{ __device__ Early{id}(int n) {{ HIDE(({signature:?}Base *)this)->visit{slot}({arguments}); }} }};\n\
             struct Late{id} : Early{id} {{ __device__ Late{id}(int n) : Early{id}(n) {{}} \
             __device__ {result} visit{slot}({parameters}) override {{ {} }} }};",
            signature.finish("n")
        ));
        (String::new(), format!("Late{id}(n + 2).mark"))
    }

    /// Builds or destroys objects. The first to read `cursor` follows the route.
    fn lifetime(&mut self, id: &str, call: &Call) -> Site {
        let class = self.program.label(call.target);
        let (before, expression) = match call.via {
            Via::Virtual | Via::Delete => {
                let object = format!("long long storage[12]; Owned *object = HIDE((Owned *)new (storage) {class});");
                (object, if call.via == Via::Delete { "delete object" } else { "object->~Owned()" })
            }
            Via::Array => (format!("{class} objects[5];"), "sink[2] = (long long)HIDE(&objects[zero])"),
            Via::NestedArray => {
                self.globals.push(format!("struct Shelf{id} {{ {class} objects[3]; __device__ Shelf{id}() {{}} }};"));
                (format!("Shelf{id} shelves[2];"), "sink[2] = (long long)HIDE(&shelves[zero])")
            }
            _ => (format!("{class} object;"), "sink[2] = (long long)HIDE(&object)"),
        };
        (format!("cursor = n + 2; {before}"), expression.into())
    }
}
