// Reads the data, and wires the filters to the table and the table to the detail.

import { columnsOf, rowsOf } from "./columns.js";
import { Detail } from "./detail.js";
import { byId, control, grouped, make } from "./dom.js";
import { showFindings, showHeader } from "./findings.js";
import { Table } from "./table.js";

/** @type {Data} */
const data = JSON.parse(byId("data").textContent);
const rows = rowsOf(data);
const detail = new Detail(data);
const table = new Table(rows, columnsOf(data, rows), data.sort, (row) => detail.show(row));
const [search, group, arch] = [control("search"), control("group"), control("arch")];

/** @type {string[] | undefined} */
let searchableNames;

/**
 * Each word must be in a row's name, symbol, file or architecture. Many rows share each, which is tried only once.
 * @param {string} word
 * @returns {(row: Row) => boolean}
 */
function wordFilter(word) {
  searchableNames ??= data.names.map((forms) => forms.join(" ").toLowerCase());
  const names = searchableNames.map((name) => name.includes(word));
  const files = data.files.map((file) => data.files.length > 1 && file.toLowerCase().includes(word));
  const archs = data.archs.map(([name]) => name === word);
  return (row) => names[row.name] || files[row.file] || archs[row.arch];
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

function applyFilters() {
  const filters = [groupFilter(group.value), ...(search.value.toLowerCase().match(/\S+/g) ?? []).map(wordFilter)];
  const wantedArch = Number(arch.value);
  if (arch.value) filters.push((row) => row.arch === wantedArch);
  const count = table.show((row) => filters.every((filter) => filter(row)));
  byId("count").textContent = count > 0 ? grouped(count) : "none match";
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
  const archs = data.archs.map(([name], index) => ({ name: name ?? "unknown", index }));
  archs.sort((one, other) => one.name.localeCompare(other.name, "en", { numeric: true }));
  arch.append(option("", "Any arch"), ...archs.map(({ name, index }) => option(index, name)));
  arch.hidden = archs.length < 2;
}

showHeader(data);
showFindings(data.findings, (index) => {
  [search.value, group.value, arch.value] = ["", String(index), ""];
  applyFilters();
  table.focus();
});
fillChoices();
applyFilters();

for (const input of [search, group, arch]) input.addEventListener("input", applyFilters);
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
