site_name: fedqv
site_dir: build/site
strict: true
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
extra_css: [stylesheets/tables.css]
extra_javascript: [javascripts/tables.js]
hooks: [scripts/docs_hooks.py]
validation: {omitted_files: warn, unrecognized_links: warn, anchors: warn}
markdown_extensions: [tables, pymdownx.highlight, pymdownx.superfences, toc: {permalink: true}]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 2
            members_order: source
            merge_init_into_class: true
            show_root_toc_entry: false
            show_source: false
nav:
  - Start: [index.md, tutorial.md, choosing.md]
  - How to: [extending.md, entering.md, own-data.md, pretrained.md, configuration.md, training.md, runs.md, report.md, wandb.md, backdoors.md, clusters.md, flower.md]
  - Methods: [aggregators.md, attacks.md, fedqv.md, audited.md, guarded.md, data.md, privacy.md, engines.md]
  - Results:
      - reproduction.md
      - results/claims.md
      - results/published.md
      - results/other-papers.md
      - results/leaderboard.md
      - results/audited.md
      - results/guarded.md
      - results/methods.md
      - results/methodology.md
      - performance.md
  - Reference:
      - reference/settings.md
      - reference/aggregators.md
      - reference/attacks.md
      - reference/models.md
      - reference/plugins.md
      - reference/python.md
