// The data that src/render/html writes into the page.

/** A figure that the input may not hold. */
type Figure = number | null;

interface Data {
  version: string;
  inputs: string[];
  verdict: [word: string, text: string];
  notes: string[];
  limit: number;
  maxLimit: number;
  sort: string;
  gpus: Gpu[];
  findings: Finding[];
  rows: [
    name: number,
    file: number,
    arch: number,
    tree: number | null,
    status: number,
    isKernel: 0 | 1,
    isBounded: 0 | 1,
    figures: Figure[],
  ][];
  archs: [name: string | null, gpu: string][];
  files: string[];
  names: [name: string, symbol: string][];
  trees: Tree[];
  breakdowns: Record<number, string>;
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
  lines: [atDepthOne: number, perLevel: number][];
}

interface Tree {
  need: Need;
  summary: string;
  availableBytes: number;
  coveredDepth: number | null;
  isWhole: boolean;
  depthFlags: string;
  steps: Step[];
}

interface Step {
  level: number;
  title: string;
  frame: Figure;
  kind: "plain" | "cycle" | "fault";
  /** Whether it is on the deepest path from its caller, at a typical depth. */
  leadsDeepest: boolean;
  remarks?: string;
  place?: string;
  hidden?: { need: Need; isLevels: boolean };
}

// What the scripts make of it.

interface Row {
  index: number;
  name: number;
  file: number;
  arch: number;
  tree: number | null;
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

/** A step, with its place in the icicle at one depth. */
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
