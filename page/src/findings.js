// The list of findings.

import { badge, byId, counted, make, sentence } from "./dom.js";

/** With more findings, an open one would push the rest out of view. */
const MAX_BESIDE_OPEN = 3;

/**
 * @param {Finding[]} findings
 * @param {(index: number) => void} showKernels
 */
export function showFindings(findings, showKernels) {
  byId("findings").hidden = findings.length === 0;
  findings.forEach((finding, index) => {
    const code = Object.assign(badge(finding.severity, finding.code), { title: finding.meaning ?? "" });
    const title = make("summary", {}, [code, " ", ...sentence(finding.message)]);
    const fold = make("details", { class: "finding" }, [title, findingBody(finding, () => showKernels(index))]);
    fold.open = index === 0 && findings.length <= MAX_BESIDE_OPEN;
    byId("finding-list").append(fold);
  });
}

/**
 * @param {Finding} finding
 * @param {() => void} showKernels
 */
function findingBody(finding, showKernels) {
  const labels = finding.labels.map(({ place, source, text }) =>
    make("pre", {}, [make("span", { class: "quiet" }, [place, " ", ...sentence(text)]), source ? `\n${source}` : ""]),
  );
  const terms = finding.notes.flatMap(([topic, text]) => [make("dt", {}, [topic]), make("dd", {}, sentence(text))]);
  const button = make("button", { class: "action" }, [`List its ${counted(finding.rows.length, "kernel")}`]);
  button.addEventListener("click", showKernels);
  return make("div", {}, [...labels, make("dl", {}, terms), ...(finding.rows.length > 0 ? [button] : [])]);
}
