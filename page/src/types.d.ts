// The data that src/render/html writes into the page.

/** A figure that the input may not hold. */
type Figure = number | null;

interface Data {
  version: string;
  header: Header;
  whole: Whole;
  sort: string;
  gpus: Gpu[];
  gpu: string;
  findings: Finding[];
  rows: [
    name: number,
    file: number,
    arch: number,
    tree: number | null,
    estimate: number | null,
    breakdown: number | null,
    status: number,
    isKernel: 0 | 1,
    isBounded: 0 | 1,
    figures: Figure[],
  ][];
  archs: (string | null)[];
  files: string[];
  names: [name: string, symbol: string, unspelledWords: string][];
  trees: Tree[];
  breakdowns: string[];
}

interface Header {
  inputs: string[];
  verdict: [word: string, text: string];
  scope: string;
  isPartial: boolean;
  filters: string[];
  facts: [flag: string, place: string | null][];
  advice: string[];
  caveats: string[];
}

interface Whole {
  controls: Control[];
  estimates: [estimate: Estimate, kernels: number][];
  limitBytes: number;
  heldBytes: number;
  overflowing: number;
  unbounded: number;
  areOthersBounded: boolean;
  hasGaps: boolean;
  statedLimit: number;
  limitStep: number;
  maxLimit: number;
}

interface Control {
  kind: "depth" | "nesting" | "alloca";
  names: string[];
  /** Each up to its number. */
  flags: string[];
  least: number;
  reachesFurther: boolean;
}

type Line = [bytes: number, terms: [bytes: number, controls: number[]][]];

interface Estimate {
  lines: Line[];
  allocaStep: number;
  lacks: number[];
  isBound: boolean;
  reservedBytes: number;
  availableBytes: number;
  atFirst: [bytes: number, isBounded: boolean];
}

interface Gpu {
  name: string;
  stacks: number;
  memoryGib: number;
}

interface Finding {
  code: string;
  severity: "note" | "warning" | "error";
  message: string;
  meaning: string | null;
  labels: { place: string; source: string | null; text: string }[];
  notes: [topic: string, text: string][];
  rows: number[];
}

interface Need {
  floor: number;
  lines: [atDepthOne: number, levels: [bytes: number, control: number][]][];
}

interface Tree {
  summary: string;
  availableBytes: number;
  steps: Step[];
}

interface Step {
  level: number;
  title: string;
  frame: Figure;
  kind: "plain" | "cycle" | "fault";
  /** Whether it is on the deepest path from its caller, at a typical depth. */
  leadsDeepest: boolean;
  depthControl?: number;
  allocaControl?: number;
  remarks?: string;
  place?: string;
  hidden?: { need: Need; isLevels: boolean };
}

// What the scripts make of it.

/** By control. One that is not set has null. */
type Values = Figure[];

interface Outcome {
  bytes: number;
  isBounded: boolean;
  overflows: boolean;
}

interface Totals {
  values: Values;
  /** By estimate. */
  outcomes: Outcome[];
  limit: number;
  isComplete: boolean;
  /** Whether a flag changes kernels that the page has no estimate for. */
  reachesFurther: boolean;
  overflowing: number;
  unbounded: number;
}

interface Row {
  index: number;
  name: number;
  file: number;
  arch: number;
  tree: number | null;
  estimate: number | null;
  breakdown: number | null;
  status: number;
  isKernel: boolean;
  isBounded: boolean;
  figures: Figure[];
}

interface Column {
  key: string;
  title: string;
  meaning: string;
  /** In pixels. The name takes what is left. */
  width?: number;
  isWords?: boolean;
  /** Whether the first click puts the lowest first. */
  startsAscending?: boolean;
  /** What rows are sorted by. A row with none comes last. */
  rank(row: Row): Figure;
  cell(row: Row): string | Node;
}

/** A step, with its place in the icicle. */
interface Placed {
  step: Step;
  callees: Placed[];
  /** The bytes before it, those of the further levels of its cycle, and those of the calls that are not listed. */
  start: number;
  levels: number;
  unlisted: number;
  /** The bytes from its start to the end of its deepest callee. */
  extent: number;
  top: number;
  lanes: number;
  isDeepest: boolean;
}
