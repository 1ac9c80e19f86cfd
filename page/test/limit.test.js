// Holds what the page works out for its controls against what the command finds for the flags that the page prints.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import { column, inputs, json, open } from "./support.js";

/** @typedef {import("playwright-core").Page} Page */

/** Each control takes the next of these, so that every one is the largest in some round. */
const DEPTHS = [1, 33, 2, 10, 1, 5, 3];
const ALLOCAS = [16, 4096, 160];
/** The most that the longest walk saves in these inputs: a few frames. */
const WALK_SAVING = 512;

/**
 * Sets every control, and returns the command's report for the flags that the page then shows.
 * @param {Page} page
 * @param {string[]} args
 * @param {number} round
 */
async function suppose(page, args, round) {
  const fields = await page.getByRole("spinbutton").all();
  assert.ok(fields.length > 0, args.join(" "));
  for (const [index, field] of fields.entries()) {
    const numbers = (await field.getAttribute("placeholder")) === "bytes" ? ALLOCAS : DEPTHS;
    await field.fill(String(numbers[(round + index) % numbers.length]));
  }
  const words = execFileSync("sh", ["-c", `printf '%s\\n' ${await page.innerText("#flags")}`], { encoding: "utf8" });
  return json([...args, "--all", ...words.trim().split("\n")]);
}

/**
 * The bytes at which the icicle's last box ends, going by where its limit is drawn.
 * @param {Page} page
 */
function drawnBytes(page) {
  return page.locator("#icicle").evaluate((icicle) => {
    const start = icicle.getBoundingClientRect().left;
    const ends = [...icicle.querySelectorAll(".box")].map((box) => box.getBoundingClientRect().right);
    const limit = icicle.querySelector(".over")?.getBoundingClientRect().left ?? Number.NaN;
    return (1024 * (Math.max(...ends) - start)) / (limit - start);
  });
}

test("with several recursive kernels, the limit, the table and the verdict are the command's", async () => {
  for (const input of inputs.manyCycles) {
    const page = await open(["explain", input]);
    assert.equal(await page.innerText("#limit"), `≥ ${json(["explain", input]).limit.least_bytes}`);
    for (let round = 0; round < DEPTHS.length; round++) {
      const report = await suppose(page, ["explain", input], round);
      const what = `${input} ${await page.innerText("#flags")}`;
      const stacks = await column(page, "Stack");
      const shown = (await column(page, "Name")).map((name, index) => `${name} ${stacks[index]}`);
      /** @type {{name: string, stack_bytes: number, available_bytes: number}[]} */
      const kernels = report.kernels;
      // The cycle of `phases` has several depths. The page adds them up, where the command finds the longest walk.
      const phases = kernels.find((it) => it.name === "phases");
      assert.ok(phases);
      const summed = Number(shown.find((row) => row.startsWith("phases "))?.split(" ")[1]);
      assert.ok(summed >= phases.stack_bytes && summed <= phases.stack_bytes + WALK_SAVING, `${what}: ${summed}`);
      phases.stack_bytes = summed;
      assert.deepEqual(shown.sort(), kernels.map((it) => `${it.name} ${it.stack_bytes}`).sort(), what);
      const limit = Math.max(report.limit.bytes, Math.ceil(summed / 16) * 16);
      assert.equal(await page.innerText("#limit"), String(limit), what);
      const overflowing = kernels.filter((it) => it.stack_bytes > it.available_bytes).length;
      assert.equal((await column(page, "Status")).filter((it) => it === "overflows").length, overflowing, what);
      assert.match(
        await page.innerText("#verdict"),
        new RegExp(overflowing ? `^unsafe .* ${overflowing} can` : "^safe"),
      );
    }
  }
});

test("the limit, its cost and the drawing follow each kind of cycle", async () => {
  for (const input of [...inputs.recursive, inputs.sharedName, inputs.tracer]) {
    const args = ["explain", input, "--arch=sm_90"];
    const page = await open(args);
    await page.selectOption("#gpu", "H100 PCIe");
    for (const round of [0, 1]) {
      const { limit } = await suppose(page, [...args, "--gpu=H100 PCIe"], round);
      const shown = Number(await page.innerText("#limit"));
      const saving = input === inputs.sharedName ? WALK_SAVING : 0;
      assert.ok(shown >= limit.bytes && shown <= limit.bytes + saving, `${input}: ${shown} for ${limit.bytes}`);
      const reserved = (limit.reserved_bytes * shown) / limit.bytes;
      const [cost, unit] = (await page.innerText("#cost")).split(" ");
      const [scale, rounding] = unit === "GiB" ? [2 ** 30, 0.06] : [2 ** 20, 1];
      assert.ok(Math.abs(Number(cost) - reserved / scale) < rounding, `${input}: ${cost} ${unit}`);
      const needed = Number.parseInt(await page.innerText("#needs"), 10);
      assert.ok(Math.abs((await drawnBytes(page)) - needed) < 16 + 0.01 * needed, input);
    }
    await page.close();
  }
});

test("the limit covers the kernels that the table leaves out", async () => {
  const page = await open(["resources", inputs.tracer, "--sort=name", "--top=1"]);
  const { limit } = await suppose(page, ["explain", inputs.tracer], 0);
  assert.equal(await page.innerText("#limit"), String(limit.bytes));
  assert.ok(limit.bytes > 1024);
});

test("the limit is only the least while a number is missing, and may be more than the driver gives", async () => {
  const page = await open(["explain", inputs.tracer]);
  const depth = page.getByRole("spinbutton", { name: "Depth of bvh::traverse" });
  await depth.fill("2");
  assert.equal(await page.innerText("#limit"), "≥ 1024");
  assert.match(await page.innerText("#verdict"), /^unknown .* 2 with no bound/);
  await depth.fill("100000");
  assert.equal(await page.innerText("#limit"), "too high");
  await depth.fill("0");
  await page.focus("#search");
  assert.equal(await depth.inputValue(), "100000");
});

test("a flag that would replace a stated depth in another image leaves the limit open", async () => {
  const page = await open([
    "explain",
    inputs.tracer,
    inputs.traverse,
    "--depth=traverse(int*, int)=2",
    "--alloca=blur=16",
  ]);
  await page.getByRole("spinbutton", { name: "Depth of bvh::traverse" }).fill("100");
  assert.match(await page.innerText("#limit"), /^≥/);
  assert.match(await page.innerText("#verdict"), /a NAME also matches/);
});
