// What the server's page imports from the report.

export * from "#report/charts/bar.js";
export * from "#report/charts/colors.js";
export * from "#report/charts/legend.js";
export * from "#report/charts/line.js";
export * from "#report/components.js";
export * from "#report/dom.js";
export * from "#report/factors/factor.js";
export * from "#report/factors/table.js";
export * from "#report/format.js";
export * from "#report/formula.js";
export * from "#report/map/axes.js";
export * from "#report/map/card.js";
export * from "#report/map/chart.js";
export * from "#report/monitoring.js";
export * from "#report/portfolio/backtest.js";
export * from "#report/route.js";
export * from "#report/sections/search.js";
export * from "#report/sections/verdict.js";
export * from "#report/statistics.js";
export * from "#report/tooltip.js";
export * from "#report/view.js";
export * from "#report/windows.js";
