/** A value that is left out of a list, so that `condition && item` can be written in place. */
export type Absent = false | null | undefined | "";

export type Child = Node | string | number | Absent | readonly Child[];

/** The element that a selector such as "p.note" creates. */
export type ElementOf<Selector extends string> = Selector extends `${infer Tag}.${string}`
  ? ElementOf<Tag>
  : Selector extends keyof HTMLElementTagNameMap
    ? HTMLElementTagNameMap[Selector]
    : HTMLElement;

type Listeners<Target> = {
  [Name in keyof HTMLElementEventMap as `on${Name}`]?: (
    event: HTMLElementEventMap[Name] & { currentTarget: Target },
  ) => unknown;
};

/** Attributes, event listeners named `on<event>`, and `style`. */
export type Properties<Target> = Listeners<Target> & {
  style?: Partial<CSSStyleDeclaration>;
  [attribute: string]: unknown;
};
