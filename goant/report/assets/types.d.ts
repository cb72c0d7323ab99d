// The JSON that `goant.report` builds. Returns are annual rates unless a comment says otherwise.

export type WindowName = "development" | "holdout";
export type ByWindow<Value> = Partial<Record<WindowName, Value>>;
export type Series = (number | null)[];
export type Counts = Record<string, number>;

export interface DateRange {
  first: string;
  last: string;
}

export interface MarketData {
  development: DateRange;
  holdout_from: string | null;
  symbols: number;
  intraday: boolean;
  days_a_year: number;
  simulated: boolean;
  notes: string[];
}

export interface Settings {
  universe?: string | null;
  horizon: number;
  bar?: string | null;
  label?: string | null;
  neutralize: string[];
  max_turnover?: number | null;
  objective?: string;
  seed?: number;
}

export interface Verdict {
  tone: string;
  headline: string;
  details: string[];
}

export interface IcMetrics {
  rank_ic: number | null;
  icir: number | null;
  t_stat: number | null;
  neutral_rank_ic?: number | null;
}

export interface Metrics {
  rank_ic: number;
  t_stat: number;
  score: number;
  turnover: number;
  gross_return: number;
  net_return: number;
  icir?: number;
  positive_days?: number;
}

export interface GateResult {
  rejected_by: string | null;
  failed_gates: string[];
}

export interface Ancestor {
  formula: string;
  origin: string;
  edit: string;
  parents: number[];
  score: number;
}

/** A locked factor, which has a `number` and a lineage, or a user's formula, which has a `name`. */
export interface Factor extends Metrics, GateResult, Partial<Omit<Ancestor, "score">> {
  formula: string;
  number?: number;
  name?: string;
  tradable: boolean;
  descriptor?: number[];
  theme?: string;
}

export interface HoldoutFactor extends Metrics {
  p_value: number;
  confirmed: boolean;
}

export interface Holdout {
  window: DateRange;
  days_a_year: number;
  retention: number;
  factors: HoldoutFactor[];
}

/** In a report, a cell whose elite is not locked also has `theme`, `trial` and `nearest`. */
export interface Cell {
  cell: number;
  elite: number;
  elite_score: number;
  visits: number;
  formula: string;
  origin: string;
  edit: string;
  descriptor: number[];
  tradable: boolean;
  theme?: string;
  trial?: Metrics & GateResult;
  nearest?: { number: number; correlation: number; displaced: boolean };
}

export interface Theme {
  name: string;
  description: string;
  formula: string;
  formula_count: number;
  share: number;
  turnover: number;
  rank_ic: number;
  holdout: IcMetrics | null;
}

export interface Term {
  formula: string;
  weight: number;
  description?: string | null;
}

export interface Model {
  name: string;
  formulas: number;
  linear: Term[];
  holdout: IcMetrics | null;
}

export interface Comparison {
  days: string[];
  scores: Record<string, IcMetrics & { daily_ic: Series; lead: IcMetrics | null }>;
}

export interface Sheet {
  daily_ic: Series;
  icir: number;
  positive_days: number;
  decay: Record<string, number | null>;
  quantiles: Series;
  curves: Series[];
  turnover: Series[];
  break_even_bp: number | null;
  cost_bp: number | null;
}

export interface SheetWindow {
  days: string[];
  periods: string[];
  sheets: Sheet[];
}

export interface Resemblance {
  name: string;
  formula: string;
  correlation: number;
  library?: string;
}

export type CostName = "fees" | "tax" | "spread" | "impact" | "borrow" | "blocked";

/** `return`, `benchmark` and `excess` compound; `gross`, the costs and `net` are sums of days. */
export interface Performance extends Record<CostName | "gross" | "net", number> {
  days: number;
  return: number;
  benchmark: number;
  excess: number;
  sharpe: number;
  information_ratio: number;
  drawdown: number;
  excess_drawdown: number;
  tracking_error: number;
  predicted_tracking_error: number;
  turnover: number;
}

export interface Backtest extends Performance, DateRange {
  window: string;
  annualised: boolean;
  in_sample: boolean;
  benchmark_name: string;
  rule: string;
  notes: string[];
  settings: { rebalance: number; capital: number; tracking_error: number | null };
  years: (Performance & { year: number })[];
  capacity: Record<"capital" | "return" | "excess" | "impact" | "invested", number>[];
  phases: { phase: number }[];
  phase_range: Record<string, { min: number; max: number }>;
  attribution: ({ source: string } & Record<
    "exposure" | "return" | "risk" | "predicted_risk",
    number | null
  >)[];
  daily: { days: string[]; days_per_year: number; phase_excess: Series[] } & Record<string, Series>;
}

export interface Checkpoint {
  spent: number;
  yield: number;
}

export interface WalkForward {
  steps: (IcMetrics & {
    number: number;
    days: number;
    formulas: number;
    in_holdout: boolean;
    train: DateRange;
    test: DateRange;
    themes: Counts;
  })[];
  totals: Record<WindowName | "combined", (IcMetrics & { days: number }) | null>;
  daily_ic: Record<string, number>;
  theme_names: string[];
}

/** What a report shares with the summary of a run that is still searching. */
export interface Run {
  data: MarketData;
  settings: Settings;
  factors: Factor[];
  map: { axes: string[]; cells: Cell[] };
  method?: string;
  budget?: number;
  spent?: number;
  quality_floor?: number | null;
  yield?: number;
  cells?: number;
  allocation?: Counts;
  holdout?: Holdout | null;
  holdout_openings?: number;
  themes?: Theme[];
  gate_meanings?: Record<string, string>;
}

/** `data` is null if the run failed before it read any. */
export interface Report extends Run {
  title: string;
  version: string;
  datasets: string[];
  verdict: Verdict;
  warnings: string[];
  problem?: string;
  model?: Model | null;
  terms?: Term[];
  /** The number of formulas in each baseline. */
  baselines?: Counts;
  comparisons?: ByWindow<Comparison>;
  backtests?: ByWindow<{ backtest?: Backtest; problem?: string }>;
  windows?: ByWindow<SheetWindow>;
  resemblances?: { styles: Resemblance[]; nearest: Resemblance[] }[];
  correlation: { order: number[]; matrix: number[][] };
  ancestors?: Record<number, Ancestor>;
  progress?: (Checkpoint & { allocation: Counts })[];
  gates?: { admission: Counts; verification: Counts };
  queen?: { decisions: number; verdict: string };
  walk_forward?: WalkForward;
}

export interface MonitoredEntry {
  id: number;
  name: string;
  formula: string | null;
  status: string;
  adopted_on: string;
  flagged_on: string | null;
  days: number;
  reference_rank_ic: number;
  rank_ic: number | null;
  recent_rank_ic: number | null;
  p_value: number | null;
}

export interface MonitoringReport {
  verdict: Verdict;
  warnings: string[];
  data: { simulated: boolean };
  entries: MonitoredEntry[];
  flagged: number[];
  series: Record<number, { days: string[]; rank_ic: Series; log_evidence: Series }>;
  log_threshold: number;
  recent_days: number;
}
