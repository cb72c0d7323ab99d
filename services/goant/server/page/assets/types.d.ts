// The shapes of the REST API's bodies, as far as the page reads them.

export type Status = "queued" | "running" | "finished" | "interrupted" | "cancelled" | "failed";

/** A request body, or a run's settings. */
export type Body = Record<string, unknown>;

export interface Page<Item> {
  items: Item[];
  total: number;
  offset: number;
  limit: number;
}

export interface ServerInfo {
  version: string;
  ray_dashboard: string | null;
  queens: string[];
  default_queen: string;
  presets: string[];
  markets: string[];
  builtin_libraries: string[];
  upload_suffixes: string[];
  archive_suffixes: string[];
  limits: Record<"budget" | "upload_bytes" | "upload_files" | "extracted_bytes", number>;
}

export interface FormField {
  name: string;
  description: string;
  section: string;
  type: "string" | "integer" | "number" | "boolean" | "date" | "object";
  is_list: boolean;
  is_required: boolean;
  default: unknown;
  choices: string[];
  minimum: number | null;
  maximum: number | null;
  flag: string;
}

export interface Dataset {
  name: string;
  kind: "file" | "folder";
  bytes: number | null;
  entries: number | null;
  modified_at: string;
  uploaded: boolean;
  skipped?: string[];
}

export interface DateWindow {
  first: string;
  last: string;
}

export interface RunSummary {
  id: string;
  name: string | null;
  datasets: string[];
  status: Status;
  error: string | null;
  created_at: string;
  method: string;
  budget: number;
  spent: number;
  locked: number;
  yield: number;
}

export interface Trial {
  number: number;
  formula: string;
  origin: string;
  edit: string;
  rank_ic: number;
  t_stat: number;
  score: number;
  turnover: number;
  tradable: boolean;
  rejected_by: string | null;
}

export interface RunData {
  development: DateWindow;
  holdout_from: string | null;
  content_hash: string;
  simulated: boolean;
  warnings: string[];
}

export interface Step {
  number: number;
  status: Status;
  spent: number;
  train: DateWindow;
  test: DateWindow;
}

export interface Run extends RunSummary {
  verdict: string | null;
  quality_floor: number | null;
  holdout_openings: number;
  has_holdout_result: boolean;
  digest: string;
  allocation: Record<string, number>;
  settings: Body;
  data: RunData | null;
  factors: Trial[];
  retired_inputs: string[];
  queen: { decisions: number; verdict: string };
  luck: PermutationTest | null;
  steps?: Step[];
  walk_forward?: Body;
}

export interface PermutationTest {
  verdict: string;
  p_value: number;
  best_score: number;
  shuffled_scores: number[];
}

export interface Holdout {
  verdict: string;
  window: DateWindow;
  retention: number;
  yield: number;
  warnings: string[];
  factors: { confirmed: boolean }[];
  combined: { rank_ic: number; icir: number; confirmed: boolean | null };
  ledger: { holdout_openings: number };
}

export interface Job {
  id: string;
  kind: string;
  run: string | null;
  library: string | null;
  status: Status;
  error: string | null;
  field: string | null;
  created_at: string;
  opens_holdout: boolean;
  progress: { done: number; total: number } | null;
  files: string[];
  request: Body;
}

export interface Audit {
  symbols: number;
  dates: number;
  bars: number;
  rows: number;
  first_date: string;
  last_date: string;
  holdout_from: string;
  intraday: boolean;
  simulated: boolean;
  market_terms: string;
  layouts: string[];
  conversions: string[];
  set_aside: Record<string, number>;
  fields: string[];
  other_columns: string[];
  groups: string[];
  universes: string[];
  coverage: Record<string, Record<string, number>>;
  problems: string[];
  warnings: string[];
}

export interface LibraryEntry {
  id: number;
  kind: string;
  name: string;
  formula: string | null;
  formulas: string[];
  active: boolean;
  adopted_on: string;
  retirement_reason: string | null;
  settings: Body;
  provenance: { data: string[] };
  reference: { basis: string; observed_rank_ic: number; window: DateWindow };
}

/** Renders a view into `main`. `signal` aborts when the user leaves it. */
export type View = (
  main: HTMLElement,
  signal: AbortSignal,
  ...segments: string[]
) => void | Promise<void>;
