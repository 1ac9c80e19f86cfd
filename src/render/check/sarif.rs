//! The verdict as SARIF 2.1.0, for code scanning services and editors.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::{Component, Path};

use custack_model::Code;
use custack_report::{Diagnostic, Report, Severity};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::host::{CodeHost, problems, prose};
use crate::glossary::{self, Block, Term};
use crate::render::one_line::input;
use crate::wording::{Finding, verdict};

const SCHEMA: &str = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
/// GitHub takes no longer description of a rule.
const MAX_DESCRIPTION: usize = 1000;
const ROOT_ID: &str = "%SRCROOT%";
/// All but the unreserved characters of a URI.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Writes one run. What is accepted or in the baseline is left out, since GitHub would show it as an open alert.
///
/// A result needs a file, so one with no line is put on its binary, or else on `first_input`.
pub fn write(out: &mut impl Write, report: &Report, host: &CodeHost, first_input: &str) -> io::Result<()> {
    let codes: BTreeSet<_> = report.failures().chain(&report.unused).map(Diagnostic::code).collect();
    let mut seen = BTreeMap::new();
    let results = problems(report).map(|(diagnostic, finding)| {
        // This stays the same while a finding's lines and figures change.
        let identity = format!("{}:{}", finding.code, diagnostic.culprit());
        let repeats = seen.entry(identity.clone()).and_modify(|count| *count += 1).or_insert(1_usize);
        let binary = host.path(input(report, diagnostic).unwrap_or(first_input));
        result(diagnostic, &finding, host, &binary, &format!("{identity}:{repeats}"))
    });
    let caveats = verdict::caveats(report).into_iter().map(|text| json!({"level": "note", "message": {"text": text}}));
    let invocation = json!({"executionSuccessful": !report.account.has_errors(), "toolExecutionNotifications": caveats.collect::<Vec<_>>()});
    let rules: Vec<_> = codes.into_iter().map(rule).collect();
    let log = json!({
        "$schema": SCHEMA,
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "custack", "semanticVersion": env!("CARGO_PKG_VERSION"), "rules": rules}},
            "invocations": [invocation],
            "results": results.collect::<Vec<_>>(),
        }],
    });
    serde_json::to_writer_pretty(&mut *out, &log)?;
    writeln!(out)
}

fn rule(code: Code) -> Value {
    let mut rule = json!({"id": code});
    if let Some(term) = glossary::terms().find(|term| term.name() == code.to_string()) {
        rule["shortDescription"] = json!({"text": term.summary()});
        rule["fullDescription"] = json!({"text": description(term)});
        rule["help"] = json!({"text": term.markdown, "markdown": term.markdown});
    }
    rule
}

/// As many of the term's first paragraphs as GitHub takes.
fn description(term: Term) -> String {
    let mut text = term.summary();
    for block in term.blocks().into_iter().skip(1) {
        match block {
            Block::Paragraph(more) if text.len() + more.len() < MAX_DESCRIPTION && !more.ends_with(':') => {
                text = format!("{text} {}", more.replace('\n', " "));
            }
            _ => break,
        }
    }
    text
}

fn result(diagnostic: &Diagnostic, finding: &Finding, host: &CodeHost, binary: &Path, fingerprint: &str) -> Value {
    let mut lines: Vec<_> = host.lines(finding).iter().map(|(path, line)| location(path, *line)).collect();
    let mut place = if lines.is_empty() { location(binary, 1) } else { lines.remove(0) };
    if let Some(name) = diagnostic.functions.first() {
        place["logicalLocations"] =
            json!([{"kind": "function", "fullyQualifiedName": name.qualified(), "decoratedName": name.symbol()}]);
    }
    let hash: String = Sha256::digest(fingerprint)[..8].iter().map(|byte| format!("{byte:02x}")).collect();
    json!({
        "ruleId": finding.code,
        "level": if finding.severity == Severity::Error { "error" } else { "warning" },
        // Brackets would make a link, and braces a placeholder.
        "message": {"text": prose(finding).replace('[', r"\[").replace(']', r"\]").replace('{', "{{").replace('}', "}}")},
        "locations": [place],
        "relatedLocations": lines,
        // GitHub reads only the second. Left to itself it hashes the line, which for a binary is new in each build.
        "partialFingerprints": {"custack/v1": fingerprint, "primaryLocationLineHash": format!("{hash}:1")},
    })
}

fn location(path: &Path, line: u64) -> Value {
    let segment = |component: Component| match component {
        Component::RootDir => None,
        Component::Prefix(drive) => Some(drive.as_os_str().to_string_lossy().trim_start_matches(r"\\?\").into()),
        name => Some(percent_encode(name.as_os_str().as_encoded_bytes(), ESCAPED).to_string()),
    };
    let uri = path.components().filter_map(segment).collect::<Vec<_>>().join("/");
    let artifact = if path.has_root() {
        json!({"uri": format!("file:///{uri}")})
    } else {
        json!({"uri": uri, "uriBaseId": ROOT_ID})
    };
    json!({"physicalLocation": {"artifactLocation": artifact, "region": {"startLine": line}}})
}
