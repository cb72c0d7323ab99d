"""Scores a panel that no process can hold, with the results of one that can.

1. The source is streamed into groups of whole symbols on disk (`partitions`). Each group is cleaned
   and audited like a small data set (`market`), and pivoted into a panel on disk (`stored_panel`).
   Labels and costs depend on a symbol's whole history, so they are computed in these groups.
2. Each node receives a block of dates with a warm-up overlap (`planning`, `placement`), so its
   cross-sections are whole. It computes a formula's results for each of its rows (`shard`).
3. The calling process concatenates the rows and summarizes them (`evaluator`).
4. Models are fitted on a sample of dates (`training`), and scored on the shards.

`context` decides from the nodes' memory whether to shard. Under `--intraday` the daily panel stays
whole, and the bars are sharded (`intraday`).
"""
