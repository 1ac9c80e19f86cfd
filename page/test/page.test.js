import assert from "node:assert/strict";
import { test } from "node:test";
import axe from "axe-core";
import { column, inputs, json, open } from "./support.js";

/**
 * The bytes at which the icicle's last box ends, going by where its limit is drawn.
 * @param {import("playwright-core").Page} page
 */
function drawnBytes(page) {
  return page.locator("#icicle").evaluate((icicle) => {
    const start = icicle.getBoundingClientRect().left;
    const ends = [...icicle.querySelectorAll(".box")].map((box) => box.getBoundingClientRect().right);
    const limit = icicle.querySelector(".over")?.getBoundingClientRect().left ?? Number.NaN;
    return (1024 * (Math.max(...ends) - start)) / (limit - start);
  });
}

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
  assert.equal(await page.innerText("#limit"), "unknown");
});

test("the depth control gives the bound, the limit and the cost that its flags give to explain", async () => {
  for (const input of [...inputs.recursive, inputs.tracer]) {
    const page = await open(["explain", input, "--arch=sm_90"]);
    await page.selectOption("#gpu", "RTX 4090");
    for (const depth of ["1", "33"]) {
      await page.fill("#depth", depth);
      const flags = (await page.innerText("#flags")).split(" ");
      const { kernels, limit } = json(["explain", input, "--arch=sm_90", "--gpu=rtx4090", ...flags]);
      const bound = Math.max(...kernels.map((/** @type {{stack_bytes: number}} */ it) => it.stack_bytes));
      assert.equal(await page.innerText("#needs"), `${bound} bytes`, input);
      assert.equal(await page.innerText("#limit"), bound > 1024 ? String(limit.least_bytes) : "no change", input);
      const [cost, unit] = (await page.innerText("#cost")).split(" ");
      const [scale, rounding] = unit === "GiB" ? [2 ** 30, 0.06] : [2 ** 20, 1];
      assert.ok(Math.abs(Number(cost) - limit.reserved_bytes / scale) < rounding, `${input}: ${cost} ${unit}`);
      assert.ok(Math.abs((await drawnBytes(page)) - bound) < 0.01 * bound, input);
    }
    await page.close();
  }
});

test("a depth that the driver can't give is called so", async () => {
  const page = await open(["explain", inputs.tracer]);
  await page.fill("#depth", "100000");
  assert.equal(await page.innerText("#limit"), "too high");
  await page.fill("#depth", "0");
  await page.focus("#search");
  assert.equal(await page.inputValue("#depth"), "100000");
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
  const before = Number(await page.inputValue("#depth"));
  await press("ArrowRight");
  assert.equal(Number(await page.inputValue("#depth")), before + 1);
  assert.match(await page.innerText("#needs-note"), /too few/);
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
  assert.ok(await page.isHidden("#stack"));
});

test("an input that could not be read keeps the page from saying safe", async () => {
  const args = ["explain", inputs.tracer, "--kernel=tone_map"];
  assert.match(await (await open(args)).innerText("#verdict"), /^safe/);
  const page = await open([...args, "missing.cubin"], { status: 2 });
  assert.match(await page.innerText("#verdict"), /^unknown some input could not be read/);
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
    backgrounds.add(await page.evaluate("getComputedStyle(document.body).backgroundColor"));
  }
  assert.equal(backgrounds.size, 2);
});
