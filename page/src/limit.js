// The controls, and the one limit that the whole input needs for their values.

import { byId, control, fillTile, grouped, make } from "./dom.js";

/** @type {Record<string, {title: string, unit: string, sliderEnd: number, most: number}>} */
const CONTROL_KINDS = {
  depth: { title: "Depth of", unit: "levels", sliderEnd: 64, most: 1_000_000 },
  nesting: { title: "Nesting of", unit: "levels", sliderEnd: 32, most: 1_000_000 },
  alloca: { title: "alloca in", unit: "bytes", sliderEnd: 4096, most: 1_000_000_000 },
};

/**
 * An amount of GPU memory, as the command line prints it.
 * @param {number} bytes
 */
function memory(bytes) {
  const mebibytes = Math.ceil(bytes / 2 ** 20);
  return mebibytes < 1024 ? `${mebibytes} MiB` : `${(mebibytes / 1024).toFixed(1)} GiB`;
}

/** A number that the user may suppose, with a slider and a field. */
class Supposition {
  /** @type {number | null} */
  value = null;
  /** Its name in the address. */
  key;
  element;
  #slider;
  #field;

  /**
   * @param {Control} missing
   * @param {(source: string, isSettled: boolean) => void} onChange
   */
  constructor({ kind, names, least }, onChange) {
    const { title, unit, sliderEnd, most } = CONTROL_KINDS[kind];
    const label = `${title} ${names.join(", ")}`;
    const [min, max] = [String(least), String(sliderEnd)];
    this.key = `${kind}.${names[0]}`;
    this.#slider = make("input", { type: "range", min, max, step: min, "aria-label": `${label}, as a slider` });
    this.#field = make("input", {
      type: "number",
      min: "1",
      max: String(most),
      placeholder: unit,
      "aria-label": label,
    });
    const heading = make("span", { title: label }, [`${title} `, make("code", {}, [names.join(", ")])]);
    this.element = make("div", { class: "control" }, [heading, this.#slider, this.#field]);
    for (const input of [this.#slider, this.#field]) {
      input.addEventListener("input", () => {
        if (!input.validity.valid) return;
        this.set(input.value, input);
        onChange(this.key, input === this.#field);
      });
    }
    // Browsers limit how often the address may change, so a drag is recorded when it ends.
    this.#slider.addEventListener("change", () => onChange(this.key, true));
    this.#field.addEventListener("blur", () => this.set(String(this.value ?? "")));
  }

  /**
   * @param {string} text anything but a whole number in range unsets it
   * @param {HTMLInputElement} [typedIn]
   */
  set(text, typedIn) {
    if (typedIn !== this.#field) this.#field.value = text;
    this.value = this.#field.value && this.#field.validity.valid ? this.#field.valueAsNumber : null;
    if (this.value === null && !typedIn) this.#field.value = "";
    this.#slider.max = String(Math.max(Number(this.#slider.max), this.value ?? 0));
    this.#slider.valueAsNumber = this.value ?? 0;
    this.element.classList.toggle("unset", this.value === null);
  }
}

export class LimitCard {
  #data;
  #suppositions;

  /**
   * @param {Data} data
   * @param {(source: string, isSettled: boolean) => void} onChange
   */
  constructor(data, onChange) {
    this.#data = data;
    this.#suppositions = data.whole.controls.map((missing) => new Supposition(missing, onChange));
    byId("controls").append(...this.#suppositions.map(({ element }) => element));
    byId("controls").hidden = byId("limit-hint").hidden = this.#suppositions.length === 0;
    byId("limit-card").hidden = !data.rows.some(([, , , tree]) => tree !== null);
    byId("gpu").append(...data.gpus.map((gpu) => make("option", {}, [gpu.name])));
    byId("gpu").addEventListener("change", () => onChange("gpu", true));
  }

  /** @returns {Values} */
  get values() {
    return this.#suppositions.map(({ value }) => value);
  }

  /** @returns {[string, string][]} */
  get state() {
    const gpu = control("gpu").value;
    /** @type {[string, string][]} */
    const numbers = this.#suppositions.map(({ key, value }) => [key, String(value ?? "")]);
    return [...numbers, ["gpu", gpu === this.#data.gpu ? "" : gpu]];
  }

  /** @param {URLSearchParams} address */
  restore(address) {
    for (const supposition of this.#suppositions) supposition.set(address.get(supposition.key) ?? "");
    control("gpu").value = this.#data.gpus.find(({ name }) => name === address.get("gpu"))?.name ?? this.#data.gpu;
  }

  /** @param {Totals} totals */
  show({ values, limit, isComplete }) {
    const { controls, maxLimit, statedLimit, heldBytes } = this.#data.whole;
    const stated = values.flatMap((value, at) =>
      value === null ? [] : controls[at].flags.map((flag) => flag + value),
    );
    byId("flags").textContent = stated.join(" ");

    const least = isComplete ? "" : "≥ ";
    const scope = this.#data.header.isPartial ? "the chosen kernels" : "the whole input";
    if (limit > maxLimit) fillTile("limit", "too high", `the driver allows at most ${maxLimit}`, "error");
    else if (!isComplete) fillTile("limit", `≥ ${limit}`, "not every kernel has a bound yet", "warning");
    else if (limit > statedLimit) fillTile("limit", String(limit), `for ${scope}; it is ${statedLimit} now`, "error");
    else fillTile("limit", String(limit), `for ${scope}; the present ${statedLimit} is enough`, "good");

    const gpu = this.#data.gpus.find(({ name }) => name === control("gpu").value) ?? this.#data.gpus[0];
    const cost = Math.max(limit, heldBytes) * gpu.stacks;
    const fits = cost < gpu.memoryGib * 2 ** 30;
    const share = fits ? `of ${gpu.memoryGib} GiB, for ${grouped(gpu.stacks)} threads` : `it has ${gpu.memoryGib} GiB`;
    fillTile("cost", `${least}${memory(cost)}`, share, fits ? "" : "error");
  }
}
