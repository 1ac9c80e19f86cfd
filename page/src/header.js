// The verdict, and the filters and facts that it holds for.

import { badge, byId, grouped, make, sentence } from "./dom.js";

/** @type {Record<string, string>} */
const VERDICT_TONES = { safe: "good", unsafe: "error", unknown: "warning" };
const MAX_INPUTS = 3;

/** @param {Data} data */
export function showHeader({ header, version }) {
  const others = header.inputs.length - MAX_INPUTS;
  const files = header.inputs.slice(0, MAX_INPUTS).map((input) => input.split("/").findLast(Boolean) ?? input);
  const inputs = files.join(", ") + (others > 0 ? ` and ${others} more` : "");
  document.title = `${inputs} · custack`;
  byId("inputs").textContent = inputs;
  byId("filters").hidden = header.filters.length === 0;
  byId("filters").append(...header.filters.map((flag) => make("code", {}, [flag])));
  byId("facts").hidden = header.facts.length === 0;
  for (const [flag, place] of header.facts) byId("facts").append(make("code", {}, [flag, place ? ` (${place})` : ""]));
  byId("advice").append(...header.advice.map((note) => make("p", {}, sentence(note))));
  byId("caveats").append(...header.caveats.map((note) => make("p", {}, sentence(note))));
  byId("version").textContent = `Written by custack ${version}. Sizes are in bytes.`;
}

/**
 * @param {Data} data
 * @param {Totals} totals
 */
export function showVerdict(data, totals) {
  const isSupposed = totals.values.some((value) => value !== null);
  const [word, text] = isSupposed ? supposedVerdict(data, totals) : data.header.verdict;
  const chosen = data.header.isPartial ? "for the chosen kernels only: " : "";
  byId("verdict").replaceChildren(badge(VERDICT_TONES[word] ?? "note", word), " ", chosen, text);
  byId("advice").hidden = isSupposed;
}

/**
 * @param {Data} data
 * @param {Totals} totals
 */
function supposedVerdict({ header, whole }, { overflowing, unbounded, isComplete, reachesFurther }) {
  const doubts = [
    overflowing > 0 && `${grouped(overflowing)} can overflow`,
    unbounded > 0 && `${grouped(unbounded)} with no bound`,
    reachesFurther && "a NAME also matches a function with a stated number, so run the command with the flags",
    whole.hasGaps && "some of the input was not analysed",
  ];
  const found = doubts.filter(Boolean).join(", ") || "every stack has a bound within what it gets";
  const word = overflowing > 0 ? "unsafe" : isComplete ? "safe" : "unknown";
  return [word, `${header.scope}: ${found}, if the numbers under “Stack limit” hold`];
}
