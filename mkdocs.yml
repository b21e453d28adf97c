site_name: keras_ff
theme: readthedocs
strict: true
validation:
  omitted_files: warn
  anchors: warn
nav:
  - Getting started: index.md
  - Models: models.md
  - Local learning: localize.md
  - Data and saving: data.md
  - Watching a run: callbacks.md
  - Optimizers: optimizers.md
  - The command: command.md
  - How-tos:
      - Your own photos: photos.md
      - Tables: tables.md
      - Sequences: sequences.md
      - New classes: new-classes.md
      - A rate for each layer: layer-rates.md
  - Scale and export: scale.md
  - The mathematics: mathematics.md
  - Results: results.md
  - Extending it: extending.md
  - Architecture: architecture.md
  - API reference: api.md
  - Docstrings: docstrings.md
markdown_extensions:
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_options:
              warn_unknown_params: false
              warn_missing_types: false
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            merge_init_into_class: true
            show_root_heading: true
            show_root_full_path: false
            show_source: false
