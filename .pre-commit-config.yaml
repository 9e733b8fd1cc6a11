# The tools come from .venv, so that a commit is checked by the versions that CI uses: make lint creates it.
repos:
  - repo: local
    hooks:
      - {id: ruff, name: ruff, entry: .venv/bin/ruff check --fix, language: system, types: [python]}
      - {id: format, name: ruff format, entry: .venv/bin/ruff format, language: system, types: [python]}
      - {id: imports, name: import-linter, entry: .venv/bin/lint-imports, language: system, pass_filenames: false}
