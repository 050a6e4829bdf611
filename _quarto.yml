project:
  type: website
  output-dir: _site
  pre-render: reports/theme/before_render.py
  render:
    - reports/*.qmd

website:
  search: false

metadata-files:
  - .riskreport/watched.yml

lang: en-GB
jupyter: python3

# freeze and cache stay off: neither notices changed data.
execute:
  echo: false
  warning: false
  output: asis
  daemon: false

filters:
  - at: pre-ast
    path: reports/theme/conditions.lua
  - at: pre-ast
    path: reports/theme/report.lua

format:
  html:
    # No scripts: a browser blocks Quarto's when a page is opened from the file system.
    minimal: true
    theme: none
    document-css: false
    css: reports/theme/report.css
    toc: true
    toc-depth: 2
    html-math-method: mathml
    header-includes: <link rel="icon" href="data:,">
