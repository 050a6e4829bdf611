project:
  type: website
  output-dir: _site
  render:
    - reports/*.qmd

website:
  title: Risk report
  search: false
  navbar:
    left:
      - {href: reports/index.qmd, text: Overview}
      - {href: reports/archetypes.qmd, text: Member archetypes}
      - {href: reports/binning.qmd, text: Cluster binning}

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
    path: reports/theme/report.lua

format:
  html:
    css: reports/theme/report.css
    toc: true
    toc-depth: 2
    html-math-method: mathml
    anchor-sections: false
    header-includes: <link rel="icon" href="data:,">
