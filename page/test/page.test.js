import assert from "node:assert/strict";
import { test } from "node:test";
import axe from "axe-core";
import { column, inputs, json, open } from "./support.js";

test("the findings are those of explain, and lead to their kernels", async () => {
  const page = await open(["explain", inputs.tracer]);
  /** @type {{code: string, message: string}[]} */
  const findings = json(["explain", inputs.tracer]).findings;
  const titles = findings.map(({ code, message }) => `${code} ${message.replaceAll("`", "")}`);
  assert.deepEqual(await page.locator(".finding summary").allTextContents(), titles);
  assert.match(await page.innerText(".finding pre"), /tracer\.cu:\d+.*\n.*fminf\(traverse/);

  await page.click(".finding:has-text('alloca') summary");
  await page.getByRole("button", { name: "List its 2 kernels" }).click();
  assert.deepEqual(await column(page, "Name"), ["denoise", "denoise"]);
  assert.equal(await page.innerText("#needs"), "≥ 0 bytes");
});

test("the table has the figures of resources, and sorts and filters them", async () => {
  const args = ["resources", inputs.tracer, "--block-size=256", "--sort=registers"];
  const page = await open(args);
  await page.selectOption("#arch", "sm_90");
  /** @type {{kernel: boolean, arch: string, registers: number}[]} */
  const rows = json(args).functions;
  const registers = rows.filter((row) => row.kernel && row.arch === "sm_90").map((row) => String(row.registers));
  assert.deepEqual(await column(page, "Regs"), registers);
  assert.equal((await column(page, "Occ %")).length, registers.length);

  await page.getByRole("button", { name: "Regs" }).click();
  assert.deepEqual(await column(page, "Regs"), registers.toReversed());
  await page.getByRole("button", { name: "Name" }).click();
  await page.fill("#search", "RENDER ray");
  assert.deepEqual(await column(page, "Name"), ["render<4>", "render<8>"]);
  await page.fill("#search", "shadows(float*, bvh::Node const*");
  assert.deepEqual(await column(page, "Name"), ["shadows"]);
  await page.fill("#search", "render<4>");
  assert.deepEqual(await column(page, "Name"), ["render<4>"]);
  await page.fill("#search", "nothing like it");
  assert.equal(await page.innerText("#count"), "none match");
  assert.ok(await page.isHidden("#detail"));
});

test("a kernel that is named has its breakdown", async () => {
  const page = await open(["resources", inputs.tracer, "--kernel=tone_map"]);
  assert.match(await page.innerText("#breakdown"), /1024 .*luminance/);
});

test("the keyboard reaches search, sorting, rows and depth", async () => {
  const page = await open(["explain", inputs.tracer]);
  const press = async (/** @type {string[]} */ ...keys) => {
    for (const key of keys) await page.keyboard.press(key);
  };
  await press("/", ..."render", "ArrowDown", "End");
  assert.equal(await page.innerText("#name"), "render<4>");
  await press("Home");
  assert.equal(await page.innerText("#name"), "render<8>");
  await press("Tab", "Enter");
  assert.equal(await page.innerText("#name"), "render<4>");

  await press(...Array(await page.locator("#table th").count()).fill("Tab"));
  await press("End");
  assert.equal(await page.getByRole("spinbutton").first().inputValue(), "64");
  assert.match(await page.innerText("#needs-note"), /too few/);
});

test("a kernel that spills shows where, and its drawing is in view after a click", async () => {
  const page = await open(["explain", inputs.spills]);
  await page.fill("#search", "spills");
  await page.getByRole("gridcell", { name: "spills", exact: true }).click();
  assert.match(await page.innerText("#breakdown"), /spill .*many_cycles\.cu:\d+/);
  const box = (await page.locator("#icicle").boundingBox()) ?? assert.fail("there is no drawing");
  assert.ok(box.y >= 0 && box.y + box.height <= 900);
});

test("the address holds the selection and the controls, for a link and for Back", async () => {
  const page = await open(["explain", inputs.tracer]);
  const depth = page.getByRole("spinbutton", { name: "Depth of bvh::traverse" });
  const state = async () => [await page.innerText("#name"), await depth.inputValue(), await page.innerText("#cost")];
  const atFirst = await state();
  await page.getByRole("gridcell", { name: "render<4>" }).first().click();
  await depth.fill("40");
  await page.selectOption("#gpu", "T4");
  const chosen = await state();
  assert.deepEqual(chosen.slice(0, 2), ["render<4>", "40"]);
  await page.reload();
  assert.deepEqual(await state(), chosen);
  for (let step = 0; step < 3; step++) await page.goBack();
  assert.deepEqual(await state(), atFirst);
});

test("the header has the filters and the facts", async () => {
  const page = await open(["explain", inputs.tracer, "--kernel=shadows", "--arch=sm_90", "--depth=traverse=3"]);
  assert.match(await page.innerText("#verdict"), /^safe for the chosen kernels only/);
  assert.deepEqual(await page.locator("#filters code").allTextContents(), ["--kernel shadows", "--arch sm_90"]);
  assert.deepEqual(await page.locator("#facts code").allTextContents(), ["--depth traverse=3"]);
});

test("PTX has its caveat, and neither controls nor levels of no size", async () => {
  const page = await open(["explain", inputs.ptx]);
  assert.match(await page.innerText("#caveats"), /PTX gives only the least sizes/);
  assert.ok(await page.isHidden("#controls"));
  assert.match(await page.innerText("#limit"), /^≥/);
  await page.fill("#search", "splits");
  assert.doesNotMatch(await page.innerText("#detail"), /\b0 bytes a level|use none of/);
});

test("hostile names stay text", async () => {
  const page = await open(["explain", inputs.hostile, "--full-names"]);
  assert.equal(await page.innerText("#inputs"), `<b>"&'.cubin`);
  assert.deepEqual(await page.locator("#calls td > code").allTextContents(), [
    "</script><!--<script>window.ran=1</script>",
    '<img src=x onerror="window.ran=1">&lt;\\N"];x->y',
    '<img src=x onerror="window.ran=1">&lt;\\N"];x->y',
    "\\u{1b}[2J\\u{202e}\\n`'$&\\",
  ]);
  assert.match(await page.innerText(".finding summary"), /<img src=x/);
  assert.equal(await page.locator("img, b").count(), 0);
  assert.equal(await page.evaluate("window.ran"), undefined);
});

test("147,000 kernels take a screenful of elements, and each can be reached", async () => {
  const page = await open(["resources", inputs.many, "--sort=name"]);
  assert.equal(await page.innerText("#count"), "147,000");
  assert.ok((await page.locator("*").count()) < 500);
  await page.getByRole("button", { name: "Name" }).click();
  assert.equal(await page.innerText("#name"), "kernel_146999");
  await page.locator("#scroller").evaluate((scroller) => scroller.scrollTo(0, scroller.scrollHeight));
  await page.getByRole("gridcell", { name: "kernel_0", exact: true }).click();
  assert.equal(await page.innerText("#name"), "kernel_0");
  await page.fill("#search", "_123456");
  assert.deepEqual(await column(page, "Name"), ["kernel_123456"]);
});

test("a log gives figures, but no bound and no drawing", async () => {
  const page = await open(["explain", inputs.log]);
  assert.ok((await column(page, "Regs")).some((cell) => Number(cell) > 0));
  assert.ok(!(await column(page, "Status")).includes("bounded"));
  assert.ok((await page.isHidden("#stack")) && (await page.isHidden("#limit-card")));
});

test("an input that could not be read keeps the page from saying safe", async () => {
  const args = ["explain", inputs.tracer, "--kernel=tone_map"];
  assert.match(await (await open(args)).innerText("#verdict"), /^safe/);
  const page = await open([...args, "missing.cubin"], { status: 2 });
  assert.match(await page.innerText("#verdict"), /^unknown .*some of what was asked for was not read/);
});

test("light and dark pass axe's rules, on a wide screen and a narrow one", async () => {
  const backgrounds = new Set();
  for (const [colorScheme, width] of /** @type {const} */ ([
    ["light", 1920],
    ["dark", 1280],
    ["light", 400],
  ])) {
    const page = await open(["explain", inputs.tracer], { colorScheme, width });
    await page.evaluate(axe.source);
    /** @type {import("axe-core").AxeResults} */
    const { violations } = await page.evaluate("axe.run({ preload: false })");
    assert.deepEqual(
      violations.flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.html}`)),
      [],
    );
    assert.equal(await page.evaluate("document.documentElement.scrollWidth"), width);
    const isCut = (/** @type {Element} */ cell) => cell.scrollWidth > cell.clientWidth;
    await page.getByRole("spinbutton").first().fill("100");
    assert.ok(!(await page.locator("td:has(.badge.error)").first().evaluate(isCut)));
    backgrounds.add(await page.evaluate("getComputedStyle(document.body).backgroundColor"));
  }
  assert.equal(backgrounds.size, 2);
});
