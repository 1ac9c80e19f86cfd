//! The verdict as SARIF 2.1.0, for code scanning services and editors.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::{Component, Path};

use custack_model::names;
use custack_report::diff;
use custack_report::findings::{Code, Finding, Severity};
use serde_json::{Value, json};

use super::{Check, prose};
use crate::glossary;

const SCHEMA: &str = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
const ROOT_ID: &str = "%SRCROOT%";

/// Writes one run. What is accepted or in the baseline is left out, since GitHub would show it as an open alert.
pub fn write(out: &mut impl Write, check: Check) -> io::Result<()> {
    let codes: BTreeSet<_> = check.problems().map(|finding| finding.code).collect();
    let mut seen = BTreeMap::new();
    let results = check.problems().map(|finding| {
        let identity = identity(finding);
        let repeats = seen.entry(identity.clone()).and_modify(|count| *count += 1).or_insert(1_usize);
        result(check, finding, &format!("{identity}:{repeats}"))
    });
    let rules: Vec<_> = codes.into_iter().map(rule).collect();
    let log = json!({
        "$schema": SCHEMA,
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "custack", "semanticVersion": env!("CARGO_PKG_VERSION"), "rules": rules}},
            "invocations": [{"executionSuccessful": !check.had_trouble}],
            "results": results.collect::<Vec<_>>(),
        }],
    });
    serde_json::to_writer_pretty(&mut *out, &log)?;
    writeln!(out)
}

fn rule(code: Code) -> Value {
    let mut rule = json!({"id": code});
    if let Some(term) = glossary::terms().find(|term| term.name() == code.as_str()) {
        rule["shortDescription"] = json!({"text": term.summary()});
        rule["help"] = json!({"text": term.markdown, "markdown": term.markdown});
    }
    rule
}

/// What stays the same while a finding's lines and figures change.
fn identity(finding: &Finding) -> String {
    format!("{}:{}", finding.code, diff::culprit(finding.functions.iter().map(String::as_str)))
}

fn result(check: Check, finding: &Finding, fingerprint: &str) -> Value {
    let line = |(path, line): &(std::path::PathBuf, u64)| location(path, *line);
    let mut lines: Vec<_> = check.lines(finding).iter().map(line).collect();
    // A result needs a file, so without line information it gets the binary.
    let mut place = if lines.is_empty() { location(&check.path(input(check, finding)), 1) } else { lines.remove(0) };
    if let Some(symbol) = finding.functions.first() {
        place["logicalLocations"] =
            json!([{"kind": "function", "fullyQualifiedName": names::qualified_name(symbol), "decoratedName": symbol}]);
    }
    json!({
        "ruleId": finding.code,
        "level": if finding.severity == Severity::Error { "error" } else { "warning" },
        // Brackets would make a link, and braces a placeholder.
        "message": {"text": prose(finding).replace('[', r"\[").replace(']', r"\]").replace('{', "{{").replace('}', "}}")},
        "locations": [place],
        "relatedLocations": lines,
        "partialFingerprints": {"custack/v1": fingerprint},
    })
}

fn input<'c>(check: Check<'c>, finding: &Finding) -> &'c str {
    let report = &check.verdict.report;
    let of_kernel = finding.kernels.first().map(|&index| &report.kernels[index].origin);
    let of_image = report.not_analysed.iter().find(|image| finding.notes.iter().any(|note| note.text == image.reason));
    of_kernel.or(of_image.map(|image| &image.origin)).map_or(check.first_input, |origin| &origin.input)
}

fn location(path: &Path, line: u64) -> Value {
    let segment = |component: Component| match component {
        Component::RootDir => None,
        Component::Prefix(drive) => Some(drive.as_os_str().to_string_lossy().trim_start_matches(r"\\?\").into()),
        name => Some(percent_encoded(name.as_os_str().as_encoded_bytes())),
    };
    let uri = path.components().filter_map(segment).collect::<Vec<_>>().join("/");
    let artifact = if path.has_root() {
        json!({"uri": format!("file:///{uri}")})
    } else {
        json!({"uri": uri, "uriBaseId": ROOT_ID})
    };
    json!({"physicalLocation": {"artifactLocation": artifact, "region": {"startLine": line}}})
}

fn percent_encoded(bytes: &[u8]) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._~".contains(&byte);
    bytes.iter().map(|&byte| if is_plain(byte) { char::from(byte).into() } else { format!("%{byte:02X}") }).collect()
}
