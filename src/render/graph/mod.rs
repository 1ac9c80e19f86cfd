//! The call graphs of `custack graph`.

pub mod dot;
pub mod json;
pub mod text;

use custack_report::findings::words::count;
use custack_report::graph::{Budget, Ending, Forest, Graph, Step, Walker};

/// Each node that the roots reach, once, as it is first met, with the node of its deepest callee.
fn reached(graph: &Graph) -> Vec<(Step<'_>, Option<usize>)> {
    let mut walker = Walker::new(graph, Budget::WHOLE);
    let mut is_listed = vec![false; graph.nodes.len()];
    let mut reached = Vec::new();
    for root in &graph.roots {
        let steps = walker.tree(root);
        let deepest: Vec<_> = steps.iter().map(|step| Some(steps[step.deepest_callee?].index)).collect();
        reached.extend(steps.into_iter().zip(deepest).filter(|(step, _)| {
            step.ending == Ending::Unfolded && !std::mem::replace(&mut is_listed[step.index], true)
        }));
    }
    reached
}

/// What the drawing leaves out, one sentence for each reason.
pub fn gaps(forest: &Forest) -> Vec<String> {
    let (total, noun) = if forest.kernel_count > 0 {
        (forest.kernel_count, "kernel")
    } else {
        (forest.function_count, "device function")
    };
    let shown = forest.order.len();
    let others = "Choose others with --kernel, --arch, --top or --all.";
    let unshown =
        (total > shown).then(|| format!("The deepest {shown} of {}, without repeats. {others}", count(total, noun)));
    let none = (total == 0).then(|| "There is nothing to draw.".into());
    let images =
        super::resources::unread(&forest.not_analysed, |text| custack_model::names::printable(text).into_owned());
    none.into_iter().chain(unshown).chain(images.map(|sentence| format!("Not analysed: {sentence}."))).collect()
}
