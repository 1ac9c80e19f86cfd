//! Chains of objects from several class hierarchies, whose links are changed after they are made.
//!
//! Each object's `visit` calls that of the object that it links to. The change brings in an object with a large frame,
//! so an analysis that misses it gives a bound below the peak.

use fastrand::Rng;

use crate::trial::{Family, HostCopy, Launch, Place, Run, Trial, fact};
use crate::{one_in, pick};

/// Each object has so many bytes of the variable `pool`, of shared memory or of the kernels' argument.
const CELL_BYTES: usize = 64;
const PARAMETERS: [(&str, &str); 3] = [("int n", "n - 1"), ("int n, float x", "n - 1, 0.5f"), ("long long n", "n - 1")];

/// Ways to make `link` point to `added`.
const CHANGES: [&str; 10] = [
    "link = added;",
    "link = added;",
    "if (!zero) link = added;",
    "assign(&link, added);",
    "HIDE(&link)[zero] = added;",
    "for (int i = zero; i < 8; ++i) ((volatile char *)&link)[i] = ((char *)&added)[i]; BARRIER;",
    "((volatile int *)&link)[0] = (long long)added; ((volatile int *)&link)[1] = (long long)added >> 32; BARRIER;",
    "link = (decltype(added))(((long long)added ^ zero) + zero);",
    "link = (decltype(added))__shfl_sync(1, (long long)added, 0);",
    "if (__isLocal(&link)) link = added; else atomicExch((unsigned long long *)&link, (unsigned long long)added); BARRIER;",
];

#[derive(Clone, Copy, PartialEq)]
enum Storage {
    Variable,
    Argument,
    Heap,
    Frame,
    Shared,
}

/// Who changes a link.
#[derive(Clone, Copy, PartialEq)]
enum Changer {
    Nobody,
    Maker,
    OtherKernel,
    Host,
}

/// An object, and the class that it alone has.
struct Object {
    hierarchy: usize,
    /// The object that it is made with a link to.
    next: Option<usize>,
    has_first_base: bool,
    words: u32,
    storage: Storage,
}

struct Program {
    /// Each hierarchy's parameters, and how many other virtual functions come before its `visit`.
    hierarchies: Vec<((&'static str, &'static str), usize)>,
    /// The chain, then the object that a change adds, then one that nothing makes.
    objects: Vec<Object>,
    chain: usize,
    is_made_by_setup: bool,
    changer: Changer,
    /// The object whose link is changed.
    changed: usize,
}

/// The source of a program, and what is true of it.
pub fn generate(rng: &mut Rng) -> (String, Trial) {
    let program = Program::random(rng);
    let loops = program.changer != Changer::Nobody && program.objects[program.chain].next == Some(0);
    let runs = if loops { &[6, 17][..] } else { &[50] }.iter().map(|&n| program.run(n)).collect();
    let host_copies = (program.changer == Changer::Host).then(|| program.host_copy()).into_iter().collect();
    (program.source(rng), Trial { family: Family::Objects, runs, host_copies, ..Trial::default() })
}

impl Program {
    fn random(rng: &mut Rng) -> Self {
        use Storage::*;
        let (chain, is_made_by_setup) = (rng.usize(2..=5), !one_in(rng, 3));
        let changer = match is_made_by_setup {
            true => pick(rng, &[Changer::Nobody, Changer::Maker, Changer::OtherKernel, Changer::Host]),
            false => pick(rng, &[Changer::Nobody, Changer::Maker]),
        };
        let storages: &[_] = if is_made_by_setup {
            &[Heap, Heap, Variable, Argument]
        } else {
            &[Frame, Frame, Frame, Heap, Shared, Variable]
        };
        let usual = pick(rng, storages);
        let object = |rng: &mut Rng, hierarchy, next, words| {
            let storage = if one_in(rng, 5) { pick(rng, storages) } else { usual };
            Object { hierarchy, next, has_first_base: one_in(rng, 5), words, storage }
        };
        let mut objects = Vec::new();
        for index in 0..chain {
            let (hierarchy, words) = (if one_in(rng, 5) { rng.usize(..=index) } else { index }, rng.u32(2..40));
            objects.push(object(rng, hierarchy, Some(index + 1).filter(|&next| next < chain), words));
        }
        // The added object takes the place of the last, comes between two, or leads back to the first.
        let between = rng.usize(..chain - 1);
        let (changed, next) =
            pick(rng, &[(chain - 2, None), (chain - 2, None), (between, Some(between + 1)), (chain - 2, Some(0))]);
        for (hierarchy, next) in
            [(objects[changed + 1].hierarchy, next), (objects[rng.usize(..chain)].hierarchy, Some(0))]
        {
            let words = rng.u32(100..300);
            objects.push(object(rng, hierarchy, next, words));
        }
        if changer == Changer::Host {
            objects[changed].storage = pick(rng, &[Variable, Argument]);
        }
        let hierarchies = (0..chain).map(|_| (pick(rng, &PARAMETERS), pick(rng, &[0, 0, 0, 1]))).collect();
        Self { hierarchies, objects, chain, is_made_by_setup, changer, changed }
    }

    fn run(&self, n: u32) -> Run {
        let is_changed = |index| self.changer != Changer::Nobody && index == self.changed;
        let next = |&index: &usize| if is_changed(index) { Some(self.chain) } else { self.objects[index].next };
        let path: Vec<_> = std::iter::successors(Some(0), next).take(n as usize + 1).collect();
        let depth = |index| path.iter().filter(|&&on_path| on_path == index).count().max(1);
        let trace = path.iter().fold(0, |trace: u32, &index| trace.wrapping_mul(31).wrapping_add(index as u32 + 1));
        Run {
            launches: vec![Launch { n, trace: Some(trace) }],
            facts: (0..self.objects.len())
                .flat_map(|index| fact("--depth", &format!("Class{index}::visit"), depth(index)))
                .collect(),
            nesting_facts: fact("--nesting", "visit", path.len()).into(),
            least_bytes: path.iter().map(|&index| u64::from(self.objects[index].words) * 4).sum(),
            ..Run::default()
        }
    }

    fn link_offset(object: &Object) -> usize {
        if object.has_first_base { 32 } else { 16 }
    }

    fn host_copy(&self) -> HostCopy {
        let object = &self.objects[self.changed];
        let variable = (object.storage == Storage::Variable).then(|| "pool".into());
        let offset = ((self.changed + 1) * CELL_BYTES + Self::link_offset(object)) as u64;
        HostCopy { from: Place { variable: Some("offered".into()), offset: 0 }, to: Place { variable, offset } }
    }

    fn class(&self, index: usize) -> String {
        let object = &self.objects[index];
        let ((parameters, _), _) = self.hierarchies[object.hierarchy];
        let (field, call) = object.next.map_or_else(Default::default, |next| {
            let hierarchy = self.objects[next].hierarchy;
            let ((_, arguments), _) = self.hierarchies[hierarchy];
            (format!("Base{hierarchy} *next;"), format!("(n > 0 ? next->visit({arguments}) : 0) + "))
        });
        format!(
            "struct Class{index} : {}Base{} {{\n  {field}\n  FN int visit({parameters}) override {{\n    \
             SCRATCH({});\n    trace = trace * 31 + {};\n    int sum = {call}1;\n    return sum + scratch[zero];\n  }}\n}};\n",
            if object.has_first_base { "First, " } else { "" },
            object.hierarchy,
            object.words,
            index + 1,
        )
    }

    /// Declares `object{index}`.
    fn make(&self, index: usize) -> String {
        let cell = |memory: &str| format!("new ((char *){memory} + {}) Class{index}", (index + 1) * CELL_BYTES);
        let (before, made) = match self.objects[index].storage {
            Storage::Variable => (String::new(), cell("pool")),
            Storage::Argument => (String::new(), cell("out")),
            Storage::Shared => (String::new(), cell("tile")),
            Storage::Heap => (String::new(), format!("new Class{index}")),
            Storage::Frame => (format!("Class{index} local{index}; "), format!("&local{index}")),
        };
        format!("  {before}Class{index} *object{index} = {made};\n")
    }

    /// Makes the added object and brings it into the chain, which starts at `root`.
    fn change(&self, rng: &mut Rng) -> String {
        let link =
            |index: usize| (0..=index).fold("root".to_owned(), |from, at| format!("((Class{at} *){from})->next"));
        let (added, object) = (self.chain, &self.objects[self.chain]);
        let mut text = self.make(added);
        if let Some(next) = object.next {
            text += &format!("  object{added}->next = {};\n", next.checked_sub(1).map_or("root".into(), link));
        }
        let change = if self.changer == Changer::Host { "offered = added;" } else { pick(rng, &CHANGES) };
        text + &format!(
            "  Base{} *added = object{added}, *&link = {};\n  {change}\n",
            object.hierarchy,
            link(self.changed)
        )
    }

    fn source(&self, rng: &mut Rng) -> String {
        let mut text = include_str!("prelude.cuh").to_owned();
        text += "#define BARRIER asm volatile(\"\" ::: \"memory\")\n\
                 template <class T> FN void assign(T **to, T *value) { *to = value; }\n\
                 __device__ long long pool[64];\n__shared__ long long tile[64];\n__device__ void *offered;\n";
        for (index, ((parameters, _), earlier)) in self.hierarchies.iter().enumerate() {
            let earlier = "  __device__ virtual int size() { return 1; }\n".repeat(*earlier);
            text += &format!(
                "struct Base{index} {{\n  long long mark;\n{earlier}  __device__ virtual int visit({parameters}) = 0;\n}};\n"
            );
        }
        text.extend((0..self.objects.len()).map(|index| self.class(index)));
        let unmade = self.chain + 1;
        text += &format!("__device__ void *never_called() {{ return new Class{unmade}; }}\n__device__ Base0 *world;\n");

        let mut making: String = (0..self.chain).map(|index| self.make(index)).collect();
        making.extend((1..self.chain).map(|index| format!("  object{}->next = object{index};\n", index - 1)));
        making += "  Base0 *root = object0;\n";
        if matches!(self.changer, Changer::Maker | Changer::Host) {
            making += &self.change(rng);
        }
        let handle = pick(rng, &["world", "*(Base0 **)(out + 2)"]);
        let finding = format!("  Base0 *root = {handle};\n");
        if self.is_made_by_setup {
            text += &format!("__global__ void setup(int *out) {{\n{making}  {handle} = root;\n}}\n");
        }
        if self.changer == Changer::OtherKernel {
            text += &format!("__global__ void change(int *out) {{\n{finding}{}}}\n", self.change(rng));
        }
        let ((_, arguments), _) = self.hierarchies[0];
        let start = if self.is_made_by_setup { finding } else { making };
        text + &format!(
            "__global__ void probe(int *out, int n) {{\n{start}  n += 1;\n  *out = HIDE(root)->visit({arguments});\n}}\n"
        )
    }
}
