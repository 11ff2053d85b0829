site_name: vlashift
site_description: Find where a vision-language-action policy breaks, and mend it

# The site opens from the disk, and loads nothing from outside.
use_directory_urls: false
theme:
  name: material
  font: false
  features: [content.code.copy, toc.follow]

nav:
  - Overview: index.md
  - environments.md
  - tasks.md
  - controls.md
  - shifts.md
  - false-premises.md
  - instructions.md
  - policies.md
  - expert.md
  - lerobot.md
  - evaluation.md
  - search.md
  - reports.md
  - refinement.md
  - training.md
  - absvla.md
  - iva.md
  - papers.md
  - performance.md
  - api.md
  - contributing.md

validation:
  links:
    # Some pages link to files outside docs/, such as ../examples. tests/test_docs.py checks every link's target.
    not_found: info
    anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      custom_templates: docs/templates
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: google
            docstring_options:
              returns_multiple_items: false
              returns_named_value: false
            docstring_section_style: list
            filters: ["!^_"]
            group_by_category: false
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_full_path: true
            show_root_heading: true
            show_source: false
            show_symbol_type_heading: true
