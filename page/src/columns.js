// The rows and columns of the kernel table.

import { badge, make } from "./dom.js";

/** The tone and the words of each status, from best to worst. */
const STATUSES = [
  ["good", "bounded"],
  ["note", "unchecked"],
  ["warning", "no bound"],
  ["error", "overflows"],
];

/** A row's figures, in their order. */
const FIGURES = [
  { key: "stack", title: "Stack", width: 74, meaning: "custack's bound, or with ≥ the least that is needed" },
  { key: "compiler", title: "Compiler", width: 80, meaning: "The compiler's figure for the stack" },
  { key: "frame", title: "Frame", width: 64, meaning: "The function's own frame" },
  { key: "spills", title: "Spills", width: 60, meaning: "Spill stores and loads" },
  { key: "registers", title: "Regs", width: 56, meaning: "Registers for each thread" },
  { key: "shared", title: "Shared", width: 68, meaning: "Static shared memory" },
  { key: "constant", title: "Const", width: 62, meaning: "The function's own constant banks" },
  { key: "barriers", title: "Bars", width: 52, meaning: "Named barriers" },
  {
    key: "occupancy",
    title: "Occ %",
    width: 64,
    meaning: "Occupancy, with no dynamic shared memory unless it is stated",
    startsAscending: true,
  },
];

/**
 * @param {Data} data
 * @returns {Row[]}
 */
export function rowsOf(data) {
  return data.rows.map(([name, file, arch, tree, estimate, breakdown, status, isKernel, isBounded, figures], index) => {
    const flags = { isKernel: isKernel > 0, isBounded: isBounded > 0 };
    return { index, name, file, arch, tree, estimate, breakdown, status, ...flags, figures };
  });
}

/**
 * Gives the rows the stacks and the statuses that follow from the controls.
 * @param {Row[]} rows
 * @param {Outcome[]} outcomes
 */
export function applyOutcomes(rows, outcomes) {
  for (const row of rows) {
    if (row.estimate === null) continue;
    const { bytes, isBounded, overflows } = outcomes[row.estimate];
    const words = overflows ? "overflows" : isBounded ? "bounded" : "no bound";
    Object.assign(row, { isBounded, status: STATUSES.findIndex((status) => status[1] === words) });
    row.figures[0] = bytes;
  }
}

/**
 * The columns that have something to show.
 * @param {Data} data
 * @param {Row[]} rows
 * @returns {Column[]}
 */
export function columnsOf(data, rows) {
  const figures = FIGURES.map((_, index) => figureColumn(index));
  const used = figures.filter((_, index) => index === 0 || rows.some((row) => row.figures[index]));
  return [nameColumn(data), archColumn(data), statusColumn(), ...used];
}

/**
 * The place of each text among them all, with numbers in their natural order.
 * @param {string[]} texts
 */
function places(texts) {
  const { compare } = new Intl.Collator("en", { numeric: true });
  const order = texts.map((_, index) => index).sort((one, other) => compare(texts[one], texts[other]));
  const result = new Uint32Array(texts.length);
  order.forEach((index, place) => {
    result[index] = place;
  });
  return result;
}

/**
 * @param {Data} data
 * @returns {Column}
 */
function nameColumn({ names }) {
  /** @type {Uint32Array | undefined} */
  let order;
  return {
    key: "name",
    title: "Name",
    meaning: "The name, shortened",
    isWords: true,
    startsAscending: true,
    rank(row) {
      order ??= places(names.map(([name]) => name));
      return order[row.name];
    },
    cell: (row) => make("code", { title: names[row.name][0] }, [names[row.name][0]]),
  };
}

/**
 * @param {Data} data
 * @returns {Column}
 */
function archColumn(data) {
  const archs = data.archs.map((arch) => arch ?? "?");
  const order = places(archs);
  return {
    key: "arch",
    title: "Arch",
    meaning: "The architecture",
    width: 74,
    isWords: true,
    rank: (row) => order[row.arch],
    cell: (row) => archs[row.arch],
  };
}

/** @returns {Column} */
function statusColumn() {
  return {
    key: "status",
    title: "Status",
    meaning: "What is known of the stack. Unchecked: the input has no machine code that custack decodes",
    width: 108,
    isWords: true,
    rank: (row) => row.status,
    cell: (row) => badge(STATUSES[row.status][0], STATUSES[row.status][1]),
  };
}

/**
 * @param {number} index
 * @returns {Column}
 */
function figureColumn(index) {
  /** @param {Row} row */
  const isLeast = (row) => index === 0 && !row.isBounded;
  return {
    ...FIGURES[index],
    // A stack with no bound is worse than any that has one.
    rank: (row) => (isLeast(row) && row.status > 1 ? 2 ** 40 + (row.figures[0] ?? 0) : row.figures[index]),
    cell(row) {
      const figure = row.figures[index];
      if (figure === null) return make("span", { class: "quiet", title: "Unknown" }, ["?"]);
      return isLeast(row) ? `≥ ${figure}` : make("span", figure ? {} : { class: "quiet" }, [String(figure)]);
    },
  };
}
