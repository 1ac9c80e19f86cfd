// The selected kernel: what it needs for the values of the controls, and its drawing.

import { byId, control, fillTile } from "./dom.js";
import { drawStack } from "./icicle.js";

/**
 * @param {Data} data
 * @param {Row | undefined} row
 * @param {Values} values
 */
export function showDetail({ names, archs, files, trees, breakdowns }, row, values) {
  byId("detail").hidden = !row;
  if (!row) return;
  const [name, symbol] = names[row.name];
  const tree = row.tree === null ? undefined : trees[row.tree];
  byId("name").textContent = name;
  byId("symbol").textContent = symbol;
  byId("origin").textContent = [archs[row.arch], files[row.file]].filter(Boolean).join(" · ");
  byId("breakdown").textContent = row.breakdown === null ? "" : breakdowns[row.breakdown].trim();
  byId("breakdown").hidden = row.breakdown === null;
  byId("stack").hidden = byId("needs-line").hidden = !tree;
  const undrawn = row.isKernel ? "custack has no instructions to read for it" : "it is a device function";
  byId("summary").textContent = tree ? `It ${tree.summary}.` : `Its stack is not drawn: ${undrawn}.`;
  if (!tree) return;

  const [needed, available] = [row.figures[0] ?? 0, tree.availableBytes];
  const tone = needed > available ? "error" : row.isBounded ? "good" : "warning";
  const margin = `it gets ${available}: ${Math.abs(needed - available)} ${needed > available ? "too few" : "to spare"}`;
  const note = tone === "warning" ? "a part of it is not known" : margin;
  fillTile("needs", `${row.isBounded ? "" : "≥ "}${needed} bytes`, note, tone);
  drawStack(tree, { name, needed, values, isBounded: row.isBounded, isZoomed: control("zoom").checked });
}
