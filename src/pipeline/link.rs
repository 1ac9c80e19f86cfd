//! Links the relocatable objects of an input, and leaves out the kernels that it also holds linked.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use custack_analysis::{AnalysedModule, device_link};
use custack_model::{Arch, Module};
use custack_read::cubin;
use custack_read::input::{self, Bundle, Content, DeviceLink, LinkedCode, Scanned, Unreadable};
use custack_report::Item;
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::image::Analyser;
use super::outcome::Object;
use super::source::Source;

pub struct Linker<'p, T> {
    pub analyser: Analyser<'p, T>,
    /// The wanted GPUs. Empty means all.
    pub gpus: &'p [Arch],
    pub source: Source<'p>,
    /// See [`Pipeline::has_whole_link`](super::Pipeline::has_whole_link).
    pub has_whole_link: bool,
}

/// An object, with what the input's own device links hold of it.
struct Member {
    object: Object,
    /// The image that it came from. PTX gives an object for each GPU.
    image: usize,
    /// Its functions that are in an analysed link as they are here, with all that they call. None if no link has it.
    linked: Option<FxHashSet<Box<[u8]>>>,
    /// A program carries the device runtime for every architecture, though it was judged in the program's own link.
    is_spare_runtime: bool,
}

impl Member {
    fn new(object: Object, image: usize) -> Self {
        // No program may define a name that starts with two underscores.
        let names_runtime = |code: LinkedCode| code.symbols().any(|symbol| symbol.starts_with(b"__cudaCDP"));
        let is_runtime = |cubin: Cow<[u8]>| LinkedCode::read(&cubin).is_some_and(names_runtime);
        let is_spare_runtime = object.is_beside_link && object.cubin.read().is_ok_and(is_runtime);
        Self { object, image, linked: None, is_spare_runtime }
    }
}

/// What a link made of an image. Of several, the one that is latest here decides.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fate {
    SameCode,
    Analysed,
    NotAnalysed,
}

impl<T: Send> Linker<'_, T> {
    /// Adds the results for the objects of each image to `scanned`, and accounts for the images.
    pub fn link(&self, images: Vec<Vec<Object>>, links: &[DeviceLink], scanned: &mut Scanned<T>) {
        // Even an empty parallel loop starts the pool, which takes as long as a small cubin does.
        if images.is_empty() {
            return;
        }
        let mut fates = vec![Fate::SameCode; images.len()];
        let members = images.into_iter().enumerate();
        let members = members.flat_map(|(image, all)| all.into_iter().map(move |object| Member::new(object, image)));
        let mut members: Vec<_> = members.collect();
        self.find_linked(&mut members, links);
        let linked: Vec<_> =
            self.link_archs(&members).into_par_iter().map(|arch| self.link_for(arch, &members)).collect();
        for (results, decided) in linked {
            scanned.results.extend(results);
            for (image, fate) in decided {
                fates[image] = fates[image].max(fate);
            }
        }
        for fate in fates {
            match fate {
                Fate::SameCode => scanned.account.same_code += 1,
                Fate::Analysed => scanned.account.analysed += 1,
                Fate::NotAnalysed => scanned.account.not_analysed += 1,
            }
        }
    }

    /// Reads each link again to compare it with its objects. Keeping every linked cubin instead would cost their size.
    fn find_linked(&self, members: &mut [Member], links: &[DeviceLink]) {
        let mut by_file: BTreeMap<&str, Vec<&DeviceLink>> = BTreeMap::new();
        for link in links {
            by_file.entry(&link.file.input).or_default().push(link);
        }
        for (file, links) in by_file {
            let path = [PathBuf::from(file)];
            let source = if let Source::Paths(_) = self.source { Source::Paths(&path) } else { self.source };
            if !source.can_be_read_again() {
                continue;
            }
            let options = input::Options { archs: self.gpus, ..input::Options::default() };
            let compared = source.scan(&options, |image| {
                let Content::Cubin(bundle) = image.content else { return None };
                let link = links.iter().find(|link| link.file.member == image.origin.member)?;
                let arch = image.arch.or_else(|| cubin::read(bundle.cubin, None).ok()?.arch)?;
                let is_linked = cubin::relocatable_arch(bundle.cubin, image.arch).is_none();
                is_linked.then(|| compare(bundle.cubin, arch, link, members))?
            });
            for (index, symbols) in compared.results.into_iter().flatten().flatten() {
                members[index].linked.get_or_insert_default().extend(symbols);
            }
        }
    }

    /// Each architecture of the objects. For a wanted GPU, only the newest that it runs.
    fn link_archs(&self, members: &[Member]) -> BTreeSet<Arch> {
        let mut archs: BTreeSet<_> =
            members.iter().filter(|member| !member.is_spare_runtime).map(|member| member.object.arch).collect();
        let newest = |&gpu: &Arch| archs.iter().rfind(|arch| arch.runs_on(gpu)).map(|arch| arch.sm);
        let newest: Vec<_> = self.gpus.iter().filter_map(newest).collect();
        archs.retain(|arch| self.gpus.is_empty() || newest.contains(&arch.sm));
        archs
    }

    /// Links the objects for `arch`, with the modules that have only an earlier, compatible one.
    fn link_for(&self, arch: Arch, members: &[Member]) -> (Vec<T>, Vec<(usize, Fate)>) {
        // With no wanted GPU, an object of an earlier architecture is judged in the link for that one.
        let is_judged = |member: &Member| match self.gpus {
            [] => member.object.arch == arch && !member.is_spare_runtime,
            _ => member.object.arch == arch || member.object.arch.sm < arch.sm,
        };
        let cubins: Vec<_> = best_forms(members, arch).map(|member| (member, member.object.cubin.read())).collect();
        let (mut results, mut fates, mut modules, mut included) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for &(member, ref bytes) in &cubins {
            let Object { origin, arch: own, .. } = &member.object;
            let bytes = bytes.as_ref().map_err(|cause| Unreadable::Broken(cause.clone()));
            match bytes.and_then(|bytes| self.analyser.read_cubin(&Bundle::new(bytes), Some(*own))) {
                Ok(module) => {
                    modules.push(module);
                    included.push(member);
                }
                Err(why) if is_judged(member) => {
                    results.extend(self.analyser.unreadable(origin.clone(), Some(*own), why).results);
                    fates.push((member.image, Fate::NotAnalysed));
                }
                Err(_) => {}
            }
        }
        let is_new =
            |member: &Member, symbol: &str| !member.linked.as_ref().is_some_and(|all| all.contains(symbol.as_bytes()));
        let adds_code = |(member, module): &(&&Member, &Module)| {
            is_judged(member)
                && (member.linked.is_none() || module.kernels().any(|id| is_new(member, &module[id].symbol)))
        };
        let analysed: Vec<_> =
            included.iter().zip(&modules).filter(adds_code).map(|(member, _)| member.image).collect();
        if !analysed.is_empty() {
            let origins = included.iter().map(|member| member.object.origin.clone()).collect();
            let is_partial = !self.has_whole_link && !included.iter().all(|member| member.object.is_in_program);
            let module = Module { arch: Some(arch), is_partial, ..device_link(modules) };
            let mut unit = AnalysedModule::new(module, origins, self.analyser.settings);
            unit.kernels.retain(|&id| {
                let (member, symbol) = (included[unit.module[id].object], &unit.module[id].symbol);
                is_judged(member) && is_new(member, symbol)
            });
            unit.provenance.is_jit = included.iter().any(|member| member.object.provenance.is_jit);
            unit.provenance.front_end = included.iter().find_map(|member| member.object.provenance.front_end);
            results.push((self.analyser.visit)(Item::Code(&unit)));
            fates.extend(analysed.into_iter().map(|image| (image, Fate::Analysed)));
        }
        (results, fates)
    }
}

/// Of each module, the object for `arch`, or else the newest that is compatible.
fn best_forms(members: &[Member], arch: Arch) -> impl Iterator<Item = &Member> {
    let compatible =
        move || members.iter().filter(move |member| member.object.arch.runs_on(arch) && member.object.arch <= arch);
    let module = |object: &Object| {
        (object.origin.input.clone(), object.origin.member.clone(), object.fatbin_offset.ok_or(object.origin.offset))
    };
    let mut best = FxHashMap::default();
    for Member { object, .. } in compatible() {
        let best = best.entry(module(object)).or_insert(object.arch);
        *best = object.arch.max(*best);
    }
    compatible().filter(move |member| best[&module(&member.object)] == member.object.arch)
}

/// The members that went into `cubin`, each with the functions that it has of them.
type Comparison = Vec<(usize, Vec<Box<[u8]>>)>;

/// None if any object of the link has changed since, for a kernel's stack depends on the other objects too.
fn compare(cubin: &[u8], arch: Arch, link: &DeviceLink, members: &[Member]) -> Option<Comparison> {
    let linked = LinkedCode::read(cubin)?;
    let went_in =
        |object: &Object| object.arch == arch && link.objects.iter().any(|file| file.is_beside(&object.origin));
    let mut compared = Comparison::new();
    for (index, member) in members.iter().enumerate().filter(|(_, member)| went_in(&member.object)) {
        let bytes = member.object.cubin.read().ok()?;
        let code = LinkedCode::read(&bytes)?;
        let symbols: Vec<_> = code.symbols().filter(|symbol| linked.defines(symbol)).map(Box::from).collect();
        if link.lists_objects || !symbols.is_empty() {
            linked.is_made_from(&code).then_some(())?;
            compared.push((index, symbols));
        }
    }
    // The file can also hold code that was compiled whole, which has nothing of the objects.
    compared.iter().any(|(_, symbols)| !symbols.is_empty()).then_some(compared)
}
