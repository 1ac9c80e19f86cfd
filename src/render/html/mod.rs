//! One self-contained page. Its markup, styles and scripts are in `page/`; this adds the data.

mod data;
mod header;
mod tree;
mod what_if;

use std::io::{self, Write};

use custack_analysis::occupancy::Launch;
use custack_report::Detail;
use custack_report::graph::RootSelector;
pub use data::Page;

const MARKUP: &str = include_str!("../../../page/page.html");
const STYLES: &str = concat!(
    include_str!("../../../page/styles/base.css"),
    include_str!("../../../page/styles/lists.css"),
    include_str!("../../../page/styles/detail.css"),
    include_str!("../../../page/styles/icicle.css"),
    include_str!("../../../page/styles/overrides.css"),
);
/// Each comes after those that it imports.
const SCRIPTS: [&str; 12] = [
    include_str!("../../../page/src/dom.js"),
    include_str!("../../../page/src/address.js"),
    include_str!("../../../page/src/estimate.js"),
    include_str!("../../../page/src/header.js"),
    include_str!("../../../page/src/findings.js"),
    include_str!("../../../page/src/search.js"),
    include_str!("../../../page/src/columns.js"),
    include_str!("../../../page/src/table.js"),
    include_str!("../../../page/src/limit.js"),
    include_str!("../../../page/src/icicle.js"),
    include_str!("../../../page/src/detail.js"),
    include_str!("../../../page/src/main.js"),
];

/// What a page needs of its report.
pub fn detail(launch: Launch) -> Detail {
    Detail {
        resources: Some(launch),
        graphs: Some(RootSelector::ALL),
        spill_sites: true,
        what_if: true,
        snapshot: false,
    }
}

/// Writes the page.
pub fn write(out: &mut impl Write, page: Page) -> io::Result<()> {
    let (head, rest) = MARKUP.split_once("<!-- styles -->").expect("the markup has a place for styles");
    let (body, end) = rest.split_once("<!-- scripts -->").expect("the markup has a place for scripts");
    write!(out, "{head}<style>\n{STYLES}</style>{body}<script type=\"application/json\" id=\"data\">")?;
    let controls = what_if::Controls::of(page.report);
    let estimates = controls.estimates(page.report);
    let mut json = serde_json::Serializer::with_formatter(&mut *out, InScript);
    serde::Serialize::serialize(&data::Data::new(page, &controls, &estimates), &mut json)?;
    writeln!(out, "</script>\n<script type=\"module\">")?;
    // The modules become one, so what they import is already in scope.
    let mut lines = SCRIPTS.iter().flat_map(|script| script.lines()).filter(|line| !line.starts_with("import "));
    lines.try_for_each(|line| writeln!(out, "{line}"))?;
    write!(out, "</script>{end}")
}

/// Escapes `<`, so that no name can end the script element or open a comment in it.
struct InScript;

impl serde_json::ser::Formatter for InScript {
    fn write_string_fragment<W: ?Sized + Write>(&mut self, out: &mut W, fragment: &str) -> io::Result<()> {
        out.write_all(fragment.replace('<', r"\u003c").as_bytes())
    }
}
