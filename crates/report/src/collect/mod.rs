//! Makes the report: a part for each item of the input, on any thread, and then the whole.

mod context;
mod diagnose;
mod join;
mod logs;
mod part;
mod records;
mod tail_call;

use std::sync::Arc;

use custack_analysis::AnalysedModule;
use custack_model::{Arch, Frame, ModuleKind};
use custack_read::input::Scanned;
pub use part::Part;

use self::context::Context;
use self::logs::Logged;
use crate::account::{Account, InputError, NotAnalysed};
use crate::item::Item;
use crate::markers::MarkerUse;
use crate::name::NamePool;
use crate::options::Options;
use crate::report::Report;

/// Makes one report.
pub struct Collector<'c> {
    options: &'c Options,
    names: NamePool,
}

impl<'c> Collector<'c> {
    /// A collector that keeps what `options` ask for.
    pub fn new(options: &'c Options) -> Self {
        Self { options, names: NamePool::new(options.settings.full_names) }
    }

    /// What one item adds to the report.
    pub fn part(&self, item: Item) -> Box<Part> {
        let mut part = Box::<Part>::default();
        let detail = self.options.detail;
        match item {
            Item::Code(code) => self.code(code, &mut part),
            Item::Log(location, _) if detail.graphs.is_some() && detail.resources.is_none() => {
                let reason = "it is a log, and only device code records calls".into();
                part.account.not_analysed.push(NotAnalysed { location, arch: None, reason, kernels: None });
            }
            Item::Log(location, log) => part.logs.push(Logged::new(Arc::new(location), log, &self.options.settings)),
            Item::Unreadable(location, arch, reason) => {
                let image = NotAnalysed { location, arch, reason: reason.to_string(), kernels: None };
                // A file that the user names, and that is one unreadable image, is a bad input and not a gap in a good one.
                if self.options.is_for_whole_program() && image.location.named && image.location.offset.is_none() {
                    part.account.errors.push(InputError::Image(image));
                    return part;
                }
                part.account.not_analysed.push(image);
            }
        }
        part.account.items = 1;
        part
    }

    fn code(&self, code: &AnalysedModule, part: &mut Part) {
        part.account = account(code);
        part.fact_use = code.analysis.fact_use.clone();
        part.marker_use = MarkerUse::of(code);
        let context = Context::new(code, self.options, &self.names, &mut part.policy_use);
        let kept = records::collect(&context, part);
        diagnose::collect(&context, &kept, part);
    }

    /// Joins the parts, which are in the order of the input, and applies the policy.
    pub fn finish(&self, scans: Vec<Scanned<Box<Part>>>) -> Report {
        let mut whole = Part::default();
        for scanned in scans {
            whole.account.errors.extend(scanned.errors.into_iter().map(InputError::File));
            whole.account.images.add(&scanned.account);
            whole.account.notes.extend(scanned.notes);
            whole.account.skipped_files += scanned.skipped_files;
            whole.records.reserve_exact(scanned.results.iter().map(|part| part.records.len()).sum());
            for part in scanned.results {
                whole.merge(*part);
            }
        }
        join::conclude(whole, self.options, &self.names)
    }
}

fn account(code: &AnalysedModule) -> Account {
    let AnalysedModule { module, analysis, kernels, .. } = code;
    let defined = module.functions.iter().filter(|it| !it.is_kernel && matches!(it.frame, Frame::Known(_)));
    let mut account = Account {
        unbounded_kernels: kernels.iter().filter(|&&kernel| analysis.bound(kernel).is_none()).count(),
        functions: defined.count(),
        ptx_arch: module.arch.filter(|_| module.kind == ModuleKind::Ptx && !kernels.is_empty()),
        ..Account::default()
    };
    account.count_kernels(module.arch, kernels.len());
    if module.kind == ModuleKind::Undecoded && !kernels.is_empty() {
        let reason = match module.arch {
            Some(Arch { sm: ..50, .. }) => "it is for an architecture before sm_50, which custack does not decode",
            _ => "it is for an architecture that this release of custack does not know",
        };
        let location = code.origin(kernels[0]).clone();
        account.not_analysed.push(NotAnalysed {
            location,
            arch: module.arch,
            reason: reason.into(),
            kernels: Some(kernels.len()),
        });
    }
    account
}
