"""`fedqv-cli report`: from a folder of runs to a page, tables and curves. docs/report.md describes it."""
