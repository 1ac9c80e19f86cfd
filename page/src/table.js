// A sortable table that holds elements only for the rows in view.

import { byId, make } from "./dom.js";

/** As `--row` in the styles. */
const ROW_HEIGHT = 28;
/** The table is given room for at least so many rows, if it has them. */
const USUAL_ROWS = 9;
const LEAST_NAME_WIDTH = 220;
/** Browsers limit the height of an element, so a longer table scrolls faster. */
const MAX_SCROLL = 8_000_000;

export class Table {
  /** Every row, sorted. */
  #rows;
  #columns;
  #onSelect;
  /** @type {(row: Row) => boolean} */
  #filter = () => true;
  /** @type {Row[]} */
  #shown = [];
  /** The indices in `#shown` of the first row in view, and of the selected one. */
  #first = 0;
  #selected = 0;
  #scroller = byId("scroller");
  #body = make("tbody");
  #headers;
  #element;

  /**
   * @param {Row[]} rows
   * @param {Column[]} columns
   * @param {string} sortedBy the key of the column that the rows are sorted by
   * @param {(how: "click" | "key" | "sort") => void} onSelect called when the user has changed the selection
   */
  constructor(rows, columns, sortedBy, onSelect) {
    this.#rows = [...rows];
    this.#columns = columns;
    this.#onSelect = onSelect;
    this.#headers = columns.map((column) => this.#header(column, column.key === sortedBy));
    const head = make("thead", {}, [make("tr", { "aria-rowindex": "1" }, this.#headers)]);
    const attributes = { id: "table", role: "grid", tabindex: "0", "aria-labelledby": "kernels-title" };
    this.#element = make("table", attributes, [head, this.#body]);
    this.#element.style.minWidth = `${columns.reduce((sum, { width }) => sum + (width ?? LEAST_NAME_WIDTH), 0)}px`;
    this.#element.addEventListener("keydown", (event) => this.#press(event));
    byId("spacer").append(this.#element);
    const atFirst = rows.filter((row) => row.isKernel).length || rows.length;
    this.#scroller.style.setProperty("--rows", String(Math.min(atFirst, USUAL_ROWS)));
    this.#scroller.addEventListener("scroll", () => this.#scrolled());
    new ResizeObserver(() => this.#reveal()).observe(this.#scroller);
  }

  /**
   * Shows the rows that pass `filter`, selects `wanted` or else the first, and returns how many there are.
   * @param {(row: Row) => boolean} filter
   * @param {Row} [wanted]
   */
  show(filter, wanted) {
    this.#filter = filter;
    this.#shown = this.#rows.filter(filter);
    this.#element.setAttribute("aria-rowcount", String(this.#shown.length + 1));
    this.#select(wanted ? this.#shown.indexOf(wanted) : 0);
    return this.#shown.length;
  }

  /** @returns {Row | undefined} */
  get selected() {
    return this.#shown[this.#selected];
  }

  /** Shows figures that have changed. The rows keep their order, so that none moves away under the user. */
  refresh() {
    this.#draw();
  }

  focus() {
    this.#element.focus({ preventScroll: true });
    this.#scroller.scrollIntoView({ block: "nearest" });
  }

  /**
   * @param {Column} column
   * @param {boolean} isSorted
   */
  #header(column, isSorted) {
    const button = make("button", { title: column.meaning }, [column.title]);
    const header = make("th", { scope: "col", class: column.isWords ? "words" : "" }, [button]);
    if (column.width) header.style.width = `${column.width}px`;
    if (isSorted) header.ariaSort = column.startsAscending ? "ascending" : "descending";
    button.addEventListener("click", () => {
      const ascends = header.ariaSort ? header.ariaSort === "descending" : Boolean(column.startsAscending);
      for (const other of this.#headers) other.removeAttribute("aria-sort");
      header.ariaSort = ascends ? "ascending" : "descending";
      this.#sort(column, ascends ? 1 : -1);
    });
    return header;
  }

  /**
   * @param {Column} column
   * @param {number} sign
   */
  #sort(column, sign) {
    const keys = new Float64Array(this.#rows.length);
    for (const row of this.#rows) {
      const rank = column.rank(row);
      keys[row.index] = rank === null ? Number.MAX_VALUE : sign * rank;
    }
    this.#rows.sort((one, other) => keys[one.index] - keys[other.index]);
    this.show(this.#filter);
    this.#onSelect("sort");
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const page = this.#rowsInView();
    /** @type {Record<string, number | undefined>} */
    const steps = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, Home: -Infinity, End: Infinity };
    const step = steps[event.key];
    if (step === undefined) return;
    event.preventDefault();
    this.#select(this.#selected + step);
    this.#onSelect("key");
  }

  /** @param {number} index */
  #select(index) {
    this.#selected = Math.max(0, Math.min(index, this.#shown.length - 1));
    this.#reveal();
  }

  #rowsInView() {
    return Math.max(1, Math.floor(this.#scroller.clientHeight / ROW_HEIGHT) - 1);
  }

  /** The rows that are out of view, and the pixels of scrolling that stand for one. */
  #travel() {
    const rows = Math.max(0, this.#shown.length - this.#rowsInView());
    return { rows, pixels: Math.min(ROW_HEIGHT, MAX_SCROLL / rows) };
  }

  /** Scrolls no further than it takes to bring the selected row into view. */
  #reveal() {
    const { rows, pixels } = this.#travel();
    this.#first = Math.min(Math.max(this.#first, this.#selected + 1 - this.#rowsInView()), this.#selected, rows);
    byId("spacer").style.height = `calc(100% + ${rows * pixels}px)`;
    this.#draw();
    this.#scroller.scrollTop = this.#first * pixels;
  }

  #scrolled() {
    const { rows, pixels } = this.#travel();
    const first = Math.max(0, Math.min(Math.round(this.#scroller.scrollTop / pixels), rows));
    if (first === this.#first) return;
    this.#first = first;
    this.#draw();
  }

  #draw() {
    const rows = this.#shown.slice(this.#first, this.#first + this.#rowsInView());
    this.#body.replaceChildren(...rows.map((row, offset) => this.#line(row, this.#first + offset)));
    const selected = this.#body.querySelector("[aria-selected=true]");
    if (selected) this.#element.setAttribute("aria-activedescendant", selected.id);
    else this.#element.removeAttribute("aria-activedescendant");
  }

  /**
   * @param {Row} row
   * @param {number} index
   */
  #line(row, index) {
    const cells = this.#columns.map((column) =>
      make("td", column.isWords ? { class: "words" } : {}, [column.cell(row)]),
    );
    const state = { "aria-rowindex": String(index + 2), "aria-selected": String(index === this.#selected) };
    const line = make("tr", { id: `row-${row.index}`, ...state }, cells);
    line.addEventListener("click", () => {
      this.#select(index);
      this.#onSelect("click");
    });
    return line;
  }
}
