export type Domain = [min: number, max: number];
export type Tick = [value: number, text: string];
export type ValueFormatter = (value: number | null) => string;

export interface Axis {
  domain: Domain;
  label?: string;
  /** Formats a tick's value. */
  format?: (value: number) => string;
  /** The least distance between ticks. */
  step?: number;
  /** Whether the values are timestamps. */
  dates?: boolean;
  ticks?: Tick[];
}

export interface ChartOptions {
  x?: Partial<Axis>;
  y?: Partial<Axis>;
  /** Formats a value in the tooltip. */
  formatValue?: ValueFormatter;
  height?: number;
}

export interface LegendEntry {
  name: string;
  color: string;
  hideInLegend?: boolean;
}

export interface LineSeries extends LegendEntry {
  xs: readonly number[];
  ys: readonly (number | null)[];
  thin?: boolean;
}

export interface BarSeries extends LegendEntry {
  values: readonly (number | null)[];
  /** Overrides `color` for each bar. */
  colors?: readonly string[];
}

export interface PointStyle {
  color: string;
  radius: number;
  outlined?: boolean;
}

export interface Point<Item> {
  x: number;
  y: number;
  style: PointStyle;
  /** What the chart's callbacks receive. */
  item: Item;
}
