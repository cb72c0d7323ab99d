import type { Body, Dataset, FormField, RunSummary } from "#page/types.js";

/** What a control holds: its text, or the items of a list of selections. Empty means the default. */
export type RawValue = string | string[];

export interface Control {
  element: HTMLElement;
  getValue(): RawValue;
  setValue(value: RawValue): void;
}

/** What a form's selections offer. */
export interface Catalog {
  datasets: Dataset[];
  runs: RunSummary[];
  libraries: string[];
  /** The data's boolean columns, or null until it has been audited. */
  universes: string[] | null;
}

export interface ControlContext {
  catalog: Catalog;
  /** Call it after a change that fires no `change` event. */
  notifyChange(): void;
  /** Fetches the catalog again, and redraws the selections. */
  reloadCatalog(): Promise<void>;
  showError(error: unknown): void;
}

export interface FormOptions {
  /** The command whose request fields the form has. */
  command: string;
  /** The fields that are visible at first. The others are in folded sections. */
  usualFields: string[];
  submitLabel: string;
  introduction?: string;
  /** The values without a draft. */
  initialValues?: Body;
  /** Changes to the server's description of a field. */
  overrides?: Record<string, Partial<FormField>>;
  /** Whether a successful submission discards the draft. */
  discardsDraft?: boolean;
}

export interface Form {
  element: HTMLFormElement;
  catalog: Catalog;
  listFields(): FormField[];
  /** Returns the request body. Throws for an invalid field, unless `skipInvalid` is true. */
  readBody(skipInvalid?: boolean): Body;
  /** Replaces every value. */
  writeBody(body: Body): void;
  /** Sets a field, or appends to it if it is a list. */
  applyValue(name: string, value: string): void;
  /** Opens the field's section and focuses it, at a position of its text if one is given. */
  focusField(name: string, position?: { line: number; column: number }): void;
  showError(error: unknown): void;
  /** Draws the selections again, after a change of `catalog`. */
  redrawSelections(): void;
  /** Replaces the fields of the search method's own options. */
  setOptionFields(fields: FormField[]): void;
  onChange(listener: () => unknown): void;
}
