// The answers of the HTTP API. Values from tables are always text, and are never turned into numbers.

export type Cell = string | null;
export type Location = { file: string; line: number | null };
export type Column = { name: string; type: string };
export type Sample = { columns: string[]; rows: Cell[][] };
export type Shape = "table" | "files" | "object" | "nothing";

export type Problem = {
  kind: string;
  message: string;
  location?: Location;
  detail?: string;
  sample?: Sample;
  hint?: string;
  others?: Problem[];
};

export type TableSummary = {
  name: string;
  state: "fresh" | "stale" | "new" | "broken" | "retired";
  reasons: string[];
  language: string | null;
  rows: number | null;
  bytes: number | null;
  updated: string | null;
};

export type ListedTable = TableSummary & { warnings: Problem[] };

export type Step = TableSummary & {
  collection: string | null;
  origin: Location;
  needs: string[];
  inputs: { form: string }[];
  outputs: string[];
  targets: unknown[];
  trigger: string[] | null;
  cron: string | null;
  failure: { run: string; message: string } | null;
  warnings: number;
  shape: Shape | null;
  accumulates: boolean;
  appends_new_rows: boolean;
};

export type Graph = { commit: string | null; steps: Step[]; errors: Problem[] };

export type StepReport = {
  name: string;
  status: "built" | "incremental" | "unchanged" | "failed" | "blocked";
  rows: number | null;
  seconds: number;
  start_seconds: number;
  reasons: string[];
  reused: boolean;
  warnings: Problem[];
  error: Problem | null;
};

export type InRun<T> = T & { run: string; started: string };

export type Input = {
  parameter: string | null;
  table: string;
  at: string;
  form: string;
  choices: { name: string; form: string }[];
};

export type Check = {
  text: string;
  table: string;
  warns: boolean;
  status: "passed" | "failed" | "pending";
  failure: Problem | null;
};

export type StepDetail = {
  name: string;
  origin: Location;
  last_line: number | null;
  query: string | null;
  inputs: Input[];
  types_are_settings: boolean;
  checks: Check[];
  plots: string[];
  attempts: InRun<StepReport>[];
};

export type Version = {
  table: string;
  commit: string;
  time: string;
  version: string;
  change: string;
  rows: number | null;
};

export type TableDetail = ListedTable & {
  shape: Shape | null;
  origin: Location | null;
  inputs: string[];
  readers: string[];
  write: string | null;
  columns: Column[];
  file_names: string[];
};

export type QueryResult = { commit: string | null; columns: Column[]; rows: Cell[][]; truncated: boolean };
export type Page = QueryResult & { total: number };

export type ColumnProfile = Column & {
  nulls: number;
  distinct: number;
  min: Cell;
  max: Cell;
  mean: number | null;
  not_finite: number;
  histogram: { min: Cell; max: Cell; count: number }[];
  commonest: { value: Cell; count: number }[];
};

export type Profile = { rows: number; examined: number; columns: ColumnProfile[] };

export type Diff = {
  columns: { name: string; from: string | null; to: string | null }[];
  key: string[];
  added: number;
  removed: number;
  changed: number;
  sample: Sample;
};

export type Delivery = {
  id: string;
  table: string;
  target: string;
  status: "delivered" | "failed" | "waiting";
  action: string | null;
  rows: number | null;
  bytes?: number;
  seconds: number;
  error: Problem | null;
};

export type Owed = {
  id: string;
  target: { connection: string; path?: string; table?: string };
  since: string;
  attempts: number;
  error: Problem | null;
};

export type Deliveries = { targets: string[]; owed: Owed[]; tried: InRun<Delivery>[] };

/** One that is queued, or that ended before it began, has little but its status. */
export type Run = {
  run: string;
  status: "queued" | "running" | "succeeded" | "failed" | "invalid" | "interrupted" | "killed";
  branch?: string;
  started?: string;
  commit?: string | null;
  seconds?: number | null;
  steps?: StepReport[];
  deliveries?: Delivery[];
  errors?: Problem[];
  changes?: Version[];
  log?: { step: string; text: string }[];
  log_lines?: number;
};

export type Health = { project: string | null; version: string; running: string | null; queued: string[] };

export type Progress = {
  run: string | null;
  is_over: boolean;
  seconds: number | null;
  selected: number;
  done: number;
  running: { name: string; start_seconds: number }[];
  steps: StepReport[];
};

export type ServerEvent = { type: string; run?: string; report?: Run };
