// The selected kernel: its depth control, what that makes of the bound and its cost, and its drawing.

import { byId, control, grouped, make } from "./dom.js";
import { drawStack, needAt } from "./icicle.js";

/** The driver rounds a limit up to a multiple of this. */
const LIMIT_STEP = 16;
const LEAST_SLIDER_END = 64;

/**
 * An amount of GPU memory, as the command line prints it.
 * @param {number} bytes
 */
function memory(bytes) {
  const mebibytes = Math.ceil(bytes / 2 ** 20);
  return mebibytes < 1024 ? `${mebibytes} MiB` : `${(mebibytes / 1024).toFixed(1)} GiB`;
}

/**
 * @param {string} id
 * @param {string} figure
 * @param {string} note
 * @param {string} tone
 */
function fillTile(id, figure, note, tone = "") {
  Object.assign(byId(id), { textContent: figure, className: tone });
  byId(`${id}-note`).textContent = note;
}

export class Detail {
  #data;
  #name = "";
  /** @type {Tree | undefined} */
  #tree;
  #depth = 1;
  /** What the user has set stays as they move from kernel to kernel. */
  #isDepthChosen = false;
  #isGpuChosen = false;

  /** @param {Data} data */
  constructor(data) {
    this.#data = data;
    byId("gpu").append(...data.gpus.map((gpu) => make("option", {}, [gpu.name])));
    byId("gpu").addEventListener("change", () => {
      this.#isGpuChosen = true;
      this.#draw();
    });
    byId("zoom").addEventListener("change", () => this.#draw());
    for (const input of [control("depth"), control("depth-slider")]) {
      input.addEventListener("input", () => {
        if (!input.validity.valid) return;
        this.#isDepthChosen = true;
        this.#setDepth(input.valueAsNumber);
      });
    }
    byId("depth").addEventListener("blur", () => {
      control("depth").valueAsNumber = this.#depth;
    });
  }

  /** @param {Row | undefined} row */
  show(row) {
    byId("detail").hidden = !row;
    if (!row) return;
    const { names, archs, files, trees, breakdowns } = this.#data;
    const [[name, symbol], [arch, gpu]] = [names[row.name], archs[row.arch]];
    const tree = row.tree === null ? undefined : trees[row.tree];
    [this.#name, this.#tree] = [name, tree];
    byId("name").textContent = name;
    byId("symbol").textContent = symbol;
    byId("origin").textContent = [arch, files[row.file]].filter(Boolean).join(" · ");
    byId("breakdown").textContent = breakdowns[row.index] ?? "";
    byId("breakdown").hidden = !breakdowns[row.index];
    byId("stack").hidden = !tree;
    const undrawn = row.isKernel ? "custack has no instructions to read for it" : "it is a device function";
    byId("summary").textContent = tree ? `It ${tree.summary}.` : `Its stack is not drawn: ${undrawn}.`;
    if (!tree) return;

    if (!this.#isGpuChosen) control("gpu").value = gpu;
    byId("depth-tile").hidden = !tree.need.lines.some(([, perLevel]) => perLevel > 0);
    const covered = Math.max(1, tree.coveredDepth ?? 1);
    control("depth-slider").max = String(Math.max(LEAST_SLIDER_END, 2 ** Math.ceil(Math.log2(2 * covered))));
    this.#setDepth(this.#isDepthChosen ? this.#depth : covered);
  }

  /** @param {number} depth */
  #setDepth(depth) {
    this.#depth = depth;
    const [field, slider] = [control("depth"), control("depth-slider")];
    slider.max = String(Math.max(Number(slider.max), depth));
    slider.valueAsNumber = depth;
    if (field.valueAsNumber !== depth) field.valueAsNumber = depth;
    this.#draw();
  }

  #draw() {
    const [tree, depth] = [this.#tree, this.#depth];
    if (!tree) return;
    byId("flags").textContent = tree.depthFlags.replaceAll(/=N\b/g, `=${depth}`);
    this.#drawFigures(tree, needAt(tree.need, depth));
    drawStack(tree, { name: this.#name, depth, isZoomed: control("zoom").checked });
  }

  /**
   * @param {Tree} tree
   * @param {number} needed
   */
  #drawFigures({ isWhole, availableBytes }, needed) {
    const { gpus, maxLimit } = this.#data;
    const gpu = gpus.find(({ name }) => name === control("gpu").value) ?? gpus[0];
    const least = isWhole ? "" : "≥ ";
    const isOver = needed > availableBytes;
    const limit = Math.ceil(Math.max(needed, availableBytes) / LIMIT_STEP) * LIMIT_STEP;
    const cost = limit * gpu.stacks;

    const bytes = `${least}${needed} bytes`;
    const margin = `it gets ${availableBytes}: ${Math.abs(needed - availableBytes)} ${isOver ? "too few" : "to spare"}`;
    const atDepth = byId("depth-tile").hidden ? "" : ` at depth ${this.#depth}`;
    byId("needs-title").textContent = `Stack for each thread${atDepth}`;
    if (isOver || isWhole) fillTile("needs", bytes, margin, isOver ? "error" : "good");
    else fillTile("needs", bytes, "a part of it is not known", "warning");

    if (limit > maxLimit) fillTile("limit", "too high", `the driver allows at most ${maxLimit}`, "error");
    else if (isOver) fillTile("limit", `${least}${limit}`, "with cudaLimitStackSize");
    else if (isWhole) fillTile("limit", "no change", `it has enough${atDepth}`);
    else fillTile("limit", "unknown", "the findings say what to state");

    const fits = cost < gpu.memoryGib * 2 ** 30;
    const share = fits ? `of ${gpu.memoryGib} GiB, for ${grouped(gpu.stacks)} threads` : `it has ${gpu.memoryGib} GiB`;
    fillTile("cost", `${least}${memory(cost)}`, share, fits ? "" : "error");
  }
}
