// Runs custack, and opens what it writes in Chromium. tests/integration/browser.rs builds the inputs.

import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, afterEach } from "node:test";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

/**
 * @type {Record<"custack" | "tracer" | "traverse" | "sharedName" | "spills" | "ptx" | "hostile" | "log" | "many", string> &
 *   Record<"recursive" | "manyCycles", string[]>}
 */
export const inputs = JSON.parse(process.env.CUSTACK_PAGE_INPUTS ?? assert.fail("run scripts/check-page"));

const folder = mkdtempSync(join(tmpdir(), "custack-page-"));
/** Only source below the working folder is quoted for a binary that records no times. */
const cwd = new URL("../..", import.meta.url);
/** With a ptxas on the path, PTX would be assembled. */
const env = { PATH: "" };
const browser = await chromium.launch({ executablePath: process.env.CHROMIUM ?? "/usr/bin/chromium" });
/** @type {string[]} */
const complaints = [];

afterEach(async () => {
  for (const context of browser.contexts()) await context.close();
  assert.deepEqual(complaints.splice(0), []);
});

after(async () => {
  await browser.close();
  rmSync(folder, { recursive: true });
});

/** @param {string[]} args */
export function json(args) {
  return JSON.parse(execFileSync(inputs.custack, [...args, "--format=json"], { cwd, env, encoding: "utf8" }));
}

/**
 * The test fails if the page logs an error, or asks for anything but itself.
 * @param {string[]} args
 * @param {{status?: number, colorScheme?: "light" | "dark", width?: number}} options
 */
export async function open(args, { status = 0, colorScheme = "light", width = 1280 } = {}) {
  const run = spawnSync(inputs.custack, [...args, "--format=html"], { cwd, env, maxBuffer: 2 ** 28 });
  assert.equal(run.status, status, String(run.stderr));
  const url = pathToFileURL(join(folder, "report.html"));
  writeFileSync(url, run.stdout);
  const page = await browser.newPage({ colorScheme, viewport: { width, height: 900 }, offline: true });
  page.on("pageerror", (error) => complaints.push(error.message));
  page.on("console", (message) => complaints.push(message.text()));
  page.on("request", (request) => request.url() === url.href || complaints.push(`it asked for ${request.url()}`));
  await page.goto(url.href);
  return page;
}

/**
 * The cells in view of the column with this title.
 * @param {import("playwright-core").Page} page
 * @param {string} title
 */
export async function column(page, title) {
  const index = (await page.locator("#table th").allTextContents()).indexOf(title);
  assert.notEqual(index, -1, `there is no column ${title}`);
  return page.locator(`#table td:nth-child(${index + 1})`).allTextContents();
}
