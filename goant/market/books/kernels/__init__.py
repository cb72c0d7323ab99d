"""The Numba passes over one block of snapshots, in the order in which `driver` runs them.

1. `validation`: copy the block, reject invalid snapshots, and find each one's bar and predecessor.
2. `metrics`: compute each snapshot's contribution to its bar, column by column so it vectorises.
3. `aggregation`: accumulate those into each symbol's open bar, and emit it when the next begins.

A book array has shape (levels, 4, snapshots), with BID_PX, BID_SZ, ASK_PX and ASK_SZ on axis 1.
"""
