//! What the policy needs to keep of one item of the input.

use custack_analysis::Settings;

use super::budget::Audit;
use super::waiver::Waivers;
use super::{Baseline, Config};
use crate::Item;
use crate::diff::{Camera, Snapshot};
use crate::findings::Survey;

/// The rules that code is held to.
#[derive(Clone, Copy)]
pub struct Policy<'p> {
    /// What was analysed, and under which facts.
    pub settings: &'p Settings,
    /// The exceptions and budgets.
    pub config: &'p Config,
    /// Whether the budgets apply. They need [`Settings::resources`].
    pub budgets: bool,
    /// What fails only if it has become worse, and the camera for the build that is set against it.
    pub baseline: Option<(&'p Baseline, &'p Camera)>,
}

/// One item's part of a [`Verdict`](super::Verdict). It owns all its data, so the image can be dropped.
pub struct Review {
    /// Its kernels and findings.
    pub survey: Survey,
    pub(super) waivers: Waivers,
    pub(super) audit: Audit,
    pub(super) snapshot: Snapshot,
    pub(super) is_log: bool,
}

impl<'p> Policy<'p> {
    /// The exceptions and markers alone.
    pub fn new(settings: &'p Settings, config: &'p Config) -> Self {
        Self { settings, config, budgets: false, baseline: None }
    }

    /// Reviews one item.
    pub fn review(self, item: Item) -> Review {
        let (waivers, audit) = match &item {
            Item::Code(unit) if self.budgets => (Waivers::of(unit, self.config), Audit::of(unit, self.config)),
            Item::Code(unit) => (Waivers::of(unit, self.config), Audit::default()),
            Item::Log(..) | Item::Unreadable(..) => Default::default(),
        };
        let snapshot = self.baseline.map(|(_, camera)| camera.take(&item)).unwrap_or_default();
        Review {
            is_log: matches!(item, Item::Log(..)),
            waivers,
            audit,
            snapshot,
            survey: Survey::of(item, self.settings),
        }
    }
}
