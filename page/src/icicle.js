// Draws a kernel's stack at one depth: as an icicle against the limit, and as a list of calls.

import { byId, counted, make, sentence } from "./dom.js";

const ICICLE_HEIGHT = { least: 120, lane: 42, most: 420 };
/** With more levels than this, the lines between them would merge. */
const MAX_RULED_LEVELS = 100;
const MAX_INDENT = 12;
/** The share of the width that stands for a size that is not known. */
const UNKNOWN_SHARE = 0.14;

/**
 * @param {Need} need
 * @param {number} depth
 */
export function needAt({ floor, lines }, depth) {
  return Math.max(floor, ...lines.map(([atDepthOne, perLevel]) => atDepthOne + perLevel * (depth - 1)));
}

/**
 * Gives each step its bytes and its lanes. What its need has beyond the frames shown gets a box of its own.
 * @param {Step[]} steps
 * @param {number} depth
 */
function layOut(steps, depth) {
  /** @type {Placed[]} */
  const path = [];
  const all = steps.map((step) => {
    /** @type {Placed} */
    const placed = {
      step,
      callees: [],
      start: 0,
      levels: 0,
      unlisted: 0,
      extent: 0,
      top: 0,
      lanes: 0,
      isDeepest: false,
    };
    path[step.level] = placed;
    path[step.level - 1]?.callees.push(placed);
    return placed;
  });
  for (const placed of all.toReversed()) measure(placed, depth);
  all[0].isDeepest = true;
  for (const placed of all) placeCallees(placed);
  return all;
}

/**
 * @param {Placed} placed
 * @param {number} depth
 */
function measure(placed, depth) {
  const { step, callees } = placed;
  const shown = (step.frame ?? 0) + Math.max(0, ...callees.map((callee) => callee.extent));
  const hidden = step.hidden ? Math.max(0, needAt(step.hidden.need, depth) - shown) : 0;
  placed[step.hidden?.isLevels ? "levels" : "unlisted"] = hidden;
  placed.extent = shown + hidden;
  const calleeLanes = callees.reduce((sum, callee) => sum + callee.lanes, 0);
  placed.lanes = step.kind === "fault" ? calleeLanes + 1 : Math.max(calleeLanes, placed.extent > 0 ? 1 : 0);
}

/** @param {Placed} caller */
function placeCallees(caller) {
  const most = Math.max(1, ...caller.callees.map((callee) => callee.extent));
  const deepest = caller.callees.find((callee) => callee.extent === most);
  let top = caller.top;
  for (const callee of caller.callees) {
    // The depth decides between a cycle and its siblings, but not the way through a cycle.
    const leads = caller.step.kind === "cycle" || !deepest ? callee.step.leadsDeepest : callee === deepest;
    Object.assign(callee, { start: endOf(caller), top, isDeepest: caller.isDeepest && leads });
    top += callee.lanes;
  }
}

/**
 * The bytes on the stack once the step has its frame.
 * @param {Placed} placed
 */
function endOf({ start, levels, step }) {
  return start + levels + (step.frame ?? 0);
}

/**
 * @param {Tree} tree
 * @param {{name: string, depth: number, isZoomed: boolean}} view
 */
export function drawStack(tree, { name, depth, isZoomed }) {
  const all = layOut([{ ...tree.steps[0], title: name }, ...tree.steps.slice(1)], depth);
  const needed = needAt(tree.need, depth);
  const used = Math.max(needed, all[0].extent) * (tree.isWhole ? 1 : 1 + 1.3 * UNKNOWN_SHARE);
  const span = 1.03 * Math.max(used, isZoomed ? 16 : tree.availableBytes, 16);
  const lanes = Math.max(1, all[0].lanes);
  const boxes = all.map((placed) => boxesOf(placed, { span, lanes, depth }));
  const lines = all.map(callLine);
  lines.forEach((line, index) => {
    lightTogether([line, ...boxes[index]]);
  });

  const icicle = byId("icicle");
  const { least, lane, most } = ICICLE_HEIGHT;
  icicle.style.height = `${Math.min(Math.max(least, lanes * lane), most)}px`;
  icicle.ariaLabel = `A stack of ${tree.isWhole ? "" : "at least "}${needed} bytes, against ${tree.availableBytes}`;
  icicle.replaceChildren(...boxes.flat(), ...limitMarks(tree.availableBytes, span), ...ticks(span));

  const titles = [make("th", {}, ["Frame"]), make("th", {}, ["Total"])];
  titles.push(make("th", { class: "words" }, ["Calls, with the deepest path in bold"]));
  const table = make("table", {}, [make("thead", {}, [make("tr", {}, titles)]), make("tbody", {}, lines)]);
  byId("calls").replaceChildren(make("section", { tabindex: "0", "aria-label": "Calls" }, [table]));
}

/** @param {number} share */
function percent(share) {
  return `${100 * share}%`;
}

/**
 * @param {Placed} placed
 * @param {{span: number, lanes: number, depth: number}} scale
 */
function boxesOf(placed, { span, lanes, depth }) {
  const { step, start, levels, unlisted } = placed;
  /** @type {(kind: string, from: number, bytes: number, title: string, size?: string) => HTMLElement[]} */
  const box = (kind, from, bytes, title, size = `${bytes} B`) => {
    if (bytes === 0) return [];
    const labels = [make("span", { class: "title" }, [make("bdi", { dir: "ltr" }, [title])]), make("span", {}, [size])];
    const element = make("div", { class: `box ${kind}`, title: `${title}: ${size}` }, labels);
    const [top, height] = kind === "unknown" ? [placed.top + placed.lanes - 1, 1] : [placed.top, placed.lanes];
    Object.assign(element.style, { left: percent(from / span), width: percent(bytes / span) });
    Object.assign(element.style, { top: percent(top / lanes), height: percent(height / lanes) });
    return [element];
  };
  const isCounted = depth > 1 && Boolean(step.hidden?.need.lines.length);
  const further = box("levels", start, levels, isCounted ? counted(depth - 1, "more level") : "further levels");
  if (isCounted && depth <= MAX_RULED_LEVELS) further[0]?.style.setProperty("--level", percent(1 / (depth - 1)));
  return [
    ...further,
    ...box(placed.isDeepest ? `${step.kind} deepest` : step.kind, start + levels, step.frame ?? 0, step.title),
    ...box("unlisted", endOf(placed), unlisted, step.frame === null ? step.title : "its calls"),
    ...box("unknown", endOf(placed), step.kind === "fault" ? UNKNOWN_SHARE * span : 0, step.title, "?"),
  ];
}

/** @param {Placed} placed */
function callLine(placed) {
  const { step } = placed;
  const about = [step.remarks, step.place].filter(Boolean).join(" · ");
  const call = make("td", { class: "words" }, [
    step.level > MAX_INDENT ? `[${step.level}] ` : "",
    make("code", {}, [step.title]),
    step.kind === "cycle" ? " ↺ " : " ",
    make("span", { class: step.kind === "fault" ? "warning" : "quiet" }, sentence(about)),
  ]);
  call.style.paddingLeft = `${7 + 14 * Math.min(step.level, MAX_INDENT)}px`;
  const figures = step.frame === null ? ["", ""] : [String(step.frame), String(endOf(placed))];
  return make("tr", placed.isDeepest ? { class: "deepest" } : {}, [...figures.map((it) => make("td", {}, [it])), call]);
}

/**
 * Pointing at one of the elements lights them all.
 * @param {HTMLElement[]} elements
 */
function lightTogether(elements) {
  /** @param {Event} event */
  const light = ({ type }) => {
    for (const element of elements) element.classList.toggle("lit", type === "pointerenter");
  };
  for (const element of elements) {
    element.addEventListener("pointerenter", light);
    element.addEventListener("pointerleave", light);
  }
}

/**
 * @param {number} limit
 * @param {number} span
 */
function limitMarks(limit, span) {
  if (limit > span) return [];
  const over = make("div", { class: "over" });
  const line = make("div", { class: limit > span / 2 ? "limit flipped" : "limit" }, [`limit ${limit}`]);
  over.style.left = line.style.left = percent(limit / span);
  return [over, line];
}

/** @param {number} span */
function ticks(span) {
  const step = 2 ** Math.ceil(Math.log2(span / 9));
  return Array.from({ length: Math.floor((0.94 * span) / step) + 1 }, (_, index) => {
    const tick = make("span", { class: "tick" }, [String(index * step)]);
    tick.style.left = percent((index * step) / span);
    return tick;
  });
}
