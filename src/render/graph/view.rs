//! What the drawings of a call graph share: the chosen roots, and the words for a step.

use std::sync::Arc;

use custack_model::names::printable;
use custack_report::graph::{Ending, Graph, Step, TreeSize, Walker};
use custack_report::{FunctionRecord, Report};
use indexmap::IndexMap;

use crate::wording::{self, english, stack};

/// The records to draw, the deepest first. Each has a call graph.
pub struct Drawing<'r> {
    pub report: &'r Report,
    pub roots: Vec<&'r FunctionRecord>,
}

/// The roots of one module, each with its node.
pub struct Cluster<'r> {
    pub graph: &'r Graph,
    pub roots: Vec<(&'r FunctionRecord, usize)>,
}

impl<'r> Drawing<'r> {
    pub fn clusters(&self) -> Vec<Cluster<'r>> {
        let mut clusters = IndexMap::new();
        for (record, root) in self.roots.iter().filter_map(|&record| Some((record, record.call_graph.as_ref()?))) {
            let empty = || Cluster { graph: &root.graph, roots: Vec::new() };
            clusters.entry(Arc::as_ptr(&root.graph)).or_insert_with(empty).roots.push((record, root.node));
        }
        clusters.into_values().collect()
    }

    /// What the drawing leaves out, one sentence for each reason.
    pub fn gaps(&self) -> Vec<String> {
        let account = &self.report.account;
        let undecoded: usize = account.not_analysed.iter().filter_map(|image| image.kernels).sum();
        let mut gaps = Vec::new();
        let (total, noun) = match account.kernel_count() - undecoded {
            0 => (account.functions, "device function"),
            kernels => (kernels, "kernel"),
        };
        if self.roots.is_empty() {
            gaps.push("There is nothing to draw.".into());
        } else if total > self.roots.len() {
            let others = "Choose others with --kernel, --arch, --top or --all.";
            gaps.push(format!(
                "The deepest {} of {}, without repeats. {others}",
                self.roots.len(),
                english::count(total, noun)
            ));
        }
        let images = wording::gaps(self.report, |text| printable(text).into_owned());
        gaps.extend(images.into_iter().map(|sentence| format!("Not analysed: {sentence}.")));
        gaps
    }
}

impl<'r> Cluster<'r> {
    /// Each node that the roots reach, once, as it is first met, with the node of its deepest callee.
    pub fn reached(&self) -> Vec<(Step<'r>, Option<usize>)> {
        let mut walker = Walker::new(self.graph, TreeSize::WHOLE);
        let mut is_listed = vec![false; self.graph.nodes.len()];
        let mut reached = Vec::new();
        for &(_, root) in &self.roots {
            let steps = walker.tree(root);
            let deepest: Vec<_> = steps.iter().map(|step| Some(steps[step.deepest_callee?].index)).collect();
            reached.extend(steps.into_iter().zip(deepest).filter(|(step, _)| {
                step.ending == Ending::Unfolded && !std::mem::replace(&mut is_listed[step.index], true)
            }));
        }
        reached
    }
}

/// What a root needs and what it gets, as a sentence.
pub fn summary(report: &Report, root: &FunctionRecord) -> String {
    format!("needs {}", stack::needs(report, root, None, ""))
}

/// What to call a step.
pub fn title(step: &Step) -> String {
    match (step.ending, &step.node.name) {
        (Ending::Others(others), _) => format!("… {others} more"),
        (_, Some(name)) => name.to_string(),
        (_, None) => format!("pointer to {}", english::count(step.node.edges.len(), "target")),
    }
}

/// Why the call that leads to a step can go there, if it is indirect.
pub fn evidence(step: &Step) -> Option<String> {
    step.edge?.evidence.as_ref().map(wording::evidence)
}

/// What else there is to say of a step.
pub fn remarks(step: &Step) -> String {
    let mut remarks = match step.ending {
        Ending::Others(_) => Vec::new(),
        Ending::Again => return "again".into(),
        _ => evidence(step).into_iter().chain(step.node.remarks().map(String::from)).collect(),
    };
    let per_level = step.node.bytes_per_level().filter(|_| step.ending == Ending::Unfolded);
    remarks.extend(match step.ending {
        Ending::Above => Some("shown above".into()),
        Ending::Cut => Some("calls not shown".into()),
        _ => {
            per_level.filter(|&bytes| bytes > 0 && !step.continues_cycle).map(|bytes| format!("{bytes} bytes a level"))
        }
    });
    let hidden = step.node.usage.at(1).saturating_sub(step.frame_bytes().unwrap_or(0));
    if step.hides_bytes() && per_level.is_none() && (hidden > 0 || !step.node.is_bounded) {
        let deepest = step.total_bytes().saturating_add(hidden);
        remarks.push(format!("down to {}{deepest}", if step.node.is_bounded { "" } else { "at least " }));
    }
    remarks.join("; ")
}
