// Draws a kernel's stack for the values of the controls: as an icicle against the limit, and as a list of calls.

import { byId, counted, make, sentence } from "./dom.js";

const ICICLE_HEIGHT = { least: 120, lane: 42, most: 420 };
/** With more levels than this, the lines between them would merge. */
const MAX_RULED_LEVELS = 100;
const MAX_INDENT = 12;
/** The share of the width that stands for a size that is not known. */
const UNKNOWN_SHARE = 0.14;

/**
 * The levels of a cycle beyond its first.
 * @param {Values} values
 * @param {number | undefined} control
 */
function furtherLevels(values, control) {
  return control === undefined ? 0 : (values[control] ?? 1) - 1;
}

/**
 * @param {Need} need
 * @param {Values} values
 */
function needFor({ floor, lines }, values) {
  const totals = lines.map(([atDepthOne, levels]) =>
    levels.reduce((sum, [bytes, control]) => sum + bytes * furtherLevels(values, control), atDepthOne),
  );
  return Math.max(floor, ...totals);
}

/**
 * A step with the alloca that the user supposes in its frame.
 * @param {Step} step
 * @param {Values} values
 * @returns {Step}
 */
function withAlloca(step, values) {
  const bytes = step.allocaControl === undefined ? null : values[step.allocaControl];
  if (bytes === null) return step;
  const kind = step.depthControl === undefined ? "plain" : "cycle";
  const remarks = step.remarks?.replace("plus alloca", `with ${bytes} bytes of alloca`);
  return { ...step, frame: (step.frame ?? 0) + bytes, kind, remarks };
}

/**
 * Gives each step its bytes and its lanes. What its need has beyond the frames shown gets a box of its own.
 * @param {Step[]} steps
 * @param {Values} values
 */
function layOut(steps, values) {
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
  for (const placed of all.toReversed()) measure(placed, values);
  all[0].isDeepest = true;
  for (const placed of all) placeCallees(placed);
  return all;
}

/**
 * @param {Placed} placed
 * @param {Values} values
 */
function measure(placed, values) {
  const { step, callees } = placed;
  const shown = (step.frame ?? 0) + Math.max(0, ...callees.map((callee) => callee.extent));
  const hidden = step.hidden ? Math.max(0, needFor(step.hidden.need, values) - shown) : 0;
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
 * @param {{name: string, needed: number, values: Values, isBounded: boolean, isZoomed: boolean}} view
 */
export function drawStack(tree, { name, needed, values, isBounded, isZoomed }) {
  const steps = [{ ...tree.steps[0], title: name }, ...tree.steps.slice(1)].map((step) => withAlloca(step, values));
  const all = layOut(steps, values);
  // A NAME that matches more than its cycle, or an alloca that is not listed, takes bytes that no step shows.
  const unexplained = isBounded ? Math.max(0, needed - all[0].extent) : 0;
  const hasFault = steps.some((step) => step.kind === "fault");
  const used = Math.max(needed, all[0].extent) * (hasFault ? 1 + 1.3 * UNKNOWN_SHARE : 1);
  const span = 1.03 * Math.max(used, isZoomed ? 16 : tree.availableBytes, 16);
  const lanes = Math.max(1, all[0].lanes);
  const boxes = all.map((placed) => boxesOf(placed, { span, lanes, values }));
  const rest = make("div", { class: "box unlisted rest", title: `${unexplained} B more, which no listed call shows` });
  Object.assign(rest.style, { left: percent(all[0].extent / span), width: percent(unexplained / span) });
  const lines = all.map(callLine);
  lines.forEach((line, index) => {
    lightTogether([line, ...boxes[index]]);
  });

  const icicle = byId("icicle");
  const { least, lane, most } = ICICLE_HEIGHT;
  icicle.style.height = `${Math.min(Math.max(least, lanes * lane), most)}px`;
  icicle.ariaLabel = `A stack of ${isBounded ? "" : "at least "}${needed} bytes, against ${tree.availableBytes}`;
  icicle.replaceChildren(
    ...boxes.flat(),
    ...(unexplained > 0 ? [rest] : []),
    ...limitMarks(tree.availableBytes, span),
    ...ticks(span),
  );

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
 * @param {{span: number, lanes: number, values: Values}} scale
 */
function boxesOf(placed, { span, lanes, values }) {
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
  const count = furtherLevels(values, step.depthControl);
  const further = box("levels", start, levels, count > 0 ? counted(count, "more level") : "further levels");
  if (count > 0 && count <= MAX_RULED_LEVELS) further[0]?.style.setProperty("--level", percent(1 / count));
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
