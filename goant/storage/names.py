"""Names of the files that GoAnt maintains."""

JOURNAL_NAME = "journal.sqlite"
FACTORS_NAME = "factors.csv"
COPIED_DATA_NAME = "data.parquet"
LOCK_NAME = ".lock"
LEDGER_NAME = "goant-ledger.sqlite"
COMPARISON_NAME = "comparison.json"
