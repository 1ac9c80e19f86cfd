// Reads the data, and wires the filters, the table, the controls, the detail and the address to each other.

import { readAddress, writeAddress } from "./address.js";
import { applyOutcomes, columnsOf, rowsOf } from "./columns.js";
import { showDetail } from "./detail.js";
import { byId, control, grouped, make } from "./dom.js";
import { totalsFor } from "./estimate.js";
import { showFindings } from "./findings.js";
import { showHeader, showVerdict } from "./header.js";
import { LimitCard } from "./limit.js";
import { searchFilters } from "./search.js";
import { Table } from "./table.js";

/** @type {Data} */
const data = JSON.parse(byId("data").textContent);
const rows = rowsOf(data);
const [search, group, arch] = [control("search"), control("group"), control("arch")];
const limitCard = new LimitCard(data, (source, isSettled) => {
  applyControls();
  if (isSettled) remember(source);
});
const table = new Table(rows, columnsOf(data, rows), data.sort, (how) => {
  showSelected();
  remember(how === "click" ? "" : how);
  if (how === "click") byId("detail").scrollIntoView({ block: "nearest" });
});

function showSelected() {
  showDetail(data, table.selected, limitCard.values);
}

function applyControls() {
  const totals = totalsFor(data.whole, limitCard.values);
  applyOutcomes(rows, totals.outcomes);
  showVerdict(data, totals);
  limitCard.show(totals);
  table.refresh();
  showSelected();
}

/** @param {string} source */
function remember(source) {
  /** @type {[string, string][]} */
  const filters = [search, group, arch].map(({ id, value }) => [id, value]);
  writeAddress([["row", String(table.selected?.index ?? "")], ...filters, ...limitCard.state], source);
}

function restore() {
  const address = readAddress();
  for (const input of [search, group, arch]) input.value = address.get(input.id) ?? "";
  group.value ||= group.querySelector("option")?.value ?? "";
  arch.value ||= "";
  limitCard.restore(address);
  applyFilters(rows[Number(address.get("row") ?? Number.NaN)]);
  applyControls();
}

/**
 * @param {string} choice "kernels", "functions", "findings", or the index of one finding
 * @returns {(row: Row) => boolean}
 */
function groupFilter(choice) {
  if (choice === "kernels" || choice === "functions") return (row) => row.isKernel === (choice === "kernels");
  const findings = choice === "findings" ? data.findings : [data.findings[Number(choice)]];
  const concerned = new Set(findings.flatMap((finding) => finding.rows));
  return (row) => concerned.has(row.index);
}

/** @param {Row} [selected] */
function applyFilters(selected) {
  const filters = [groupFilter(group.value), ...searchFilters(data, search.value)];
  const wantedArch = Number(arch.value);
  if (arch.value) filters.push((row) => row.arch === wantedArch);
  const count = table.show((row) => filters.every((filter) => filter(row)), selected);
  byId("count").textContent = count > 0 ? grouped(count) : "none match";
  showSelected();
}

function fillChoices() {
  /** @type {(value: string | number, text: string) => HTMLElement} */
  const option = (value, text) => make("option", { value: String(value) }, [text]);
  if (rows.some((row) => row.isKernel) || rows.length === 0) group.append(option("kernels", "All kernels"));
  if (rows.some((row) => !row.isKernel)) group.append(option("functions", "Device functions"));
  if (data.findings.some((finding) => finding.rows.length > 0)) group.append(option("findings", "With a finding"));
  data.findings.forEach(({ code, rows }, index) => {
    if (rows.length > 0) group.append(option(index, `${index + 1}. ${code}`));
  });
  const archs = data.archs.map((name, index) => ({ name: name ?? "unknown", index }));
  archs.sort((one, other) => one.name.localeCompare(other.name, "en", { numeric: true }));
  arch.append(option("", "Any arch"), ...archs.map(({ name, index }) => option(index, name)));
  arch.hidden = archs.length < 2;
}

showHeader(data);
showFindings(data.findings, (index) => {
  [search.value, group.value, arch.value] = ["", String(index), ""];
  applyFilters();
  remember("");
  table.focus();
});
fillChoices();
restore();

window.addEventListener("popstate", restore);
byId("zoom").addEventListener("change", showSelected);
for (const input of [search, group, arch]) {
  input.addEventListener("input", () => {
    applyFilters();
    remember(input.id);
  });
}
search.addEventListener("keydown", (event) => {
  if (event.key !== "ArrowDown" && event.key !== "Enter") return;
  event.preventDefault();
  table.focus();
});
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === search || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  search.focus();
  search.select();
});
