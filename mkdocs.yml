site_name: QitOS
use_directory_urls: false
exclude_docs: |
  *.py
  __pycache__/
hooks: [docs/mkdocs_hooks.py]

theme:
  name: material
  font: false  # or each reader's browser would fetch fonts from Google
  features: [navigation.sections, navigation.footer, content.code.copy, search.highlight]

plugins: [search]
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: index.md
  - Tutorial:
      - tutorial.md
      - choosing.md
  - Guides:
      - concepts.md
      - configuration.md
      - models.md
      - protocols.md
      - tools.md
      - web-and-mcp.md
      - audit-and-documents.md
      - envs.md
      - answers-and-inputs.md
      - long-runs.md
      - teams-and-recipes.md
      - journal.md
      - qita.md
      - experiments.md
      - cheaper-experiments.md
      - packing.md
      - benchmarks.md
      - simulated-users.md
      - why.md
      - bridges.md
      - plugins.md
  - Reference:
      - glossary.md
      - reference.md
      - api.md
      - state.md
      - trace-format.md
      - security.md
      - performance.md
      - migrating.md
      - contributing.md
