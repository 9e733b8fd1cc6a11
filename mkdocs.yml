site_name: fedqv
site_dir: build/site
strict: true
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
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
  - Start: [index.md, tutorial.md]
  - How to: [configuration.md, runs.md, wandb.md, report.md, backdoors.md, extending.md, own-data.md, clusters.md, flower.md]
  - How it works: [fedqv.md, audited.md, guarded.md, aggregators.md, attacks.md, data.md, privacy.md, engines.md]
  - Measurements: [reproduction.md, claims.md, published.md, leaderboard.md, performance.md]
  - Reference:
      - reference/settings.md
      - reference/aggregators.md
      - reference/attacks.md
      - reference/models.md
      - reference/python.md
