#let accent = rgb("#17466b")
#let muted = rgb("#566270")
#let margin = (x: 1.9cm, top: 1.7cm, bottom: 1.9cm)
#let name = [$title$$if(study)$ · $study$$endif$]

#set document(title: name, date: none)
#set text(font: "Libertinus Serif", size: 10.2pt, lang: "en", region: "GB", fill: rgb("#1d2733"), hyphenate: false)
#set par(leading: 0.53em, spacing: 0.8em)
#set list(spacing: 0.6em, marker: text(accent)[•])
#set page(
  paper: "a4",
  margin: margin,
  footer: text(8.5pt, muted, grid(columns: (1fr, 2cm), name, align(right, context here().page()))),
)

#show link: set text(accent)
#show raw.where(block: true): set text(8.5pt)
#show heading: set text(accent)
#show heading.where(level: 1): set text(14pt)
#show heading.where(level: 1): set block(above: 1.4em, below: 0.65em)
#show heading.where(level: 2): set text(11.5pt)
#show heading.where(level: 2): set block(above: 1.15em, below: 0.6em)
#show figure: set block(above: 1em, below: 1.1em, breakable: true)

// A picture or a short table stays whole. If it does not fit, it opens the next page, and where that would
// leave a wide gap the text runs on to fill it. A long table breaks, and repeats its header.
#show figure: it => {
  block(height: 0pt, above: 0pt, below: 0.8em, context [#metadata(none) <before-figure>])
  context {
    // Numbered from out here, since Typst may stop moving figures before their places have settled.
    let number = if it.numbering != none { numbering(it.numbering, ..it.counter.at(it.location())) }
    show figure.caption: caption => block(width: 100%, sticky: caption.position == top, align(left, text(9.3pt)[
      #text(accent, weight: "bold")[#it.supplement #number.] #caption.body
    ]))
    let whole = block(breakable: false, above: 1em, below: 1.1em, it)
    let needs = measure(whole, width: page.width - 2 * margin.x).height + 1em.to-absolute()
    let start = query(selector(<before-figure>).before(here())).at(-1, default: none)
    let room = page.height - margin.bottom - if start == none { 0pt } else { start.location().position().y }
    if it.kind != "quarto-float-fig" and needs > 10cm { it }
    else if needs <= room or room < 6cm { whole }
    else { place(auto, float: true, clearance: 1.5em, whole) }
  }
}

// If page one runs over, the first section follows straight on.
#let pagebreak(..options) = {
  block(height: 0pt, spacing: 0pt, context [#metadata(none) <before-break>])
  context {
    let start = query(selector(<before-break>).before(here())).at(-1, default: none)
    let sections = query(heading.where(level: 1).before(here()))
    if start == none or start.location().page() != 2 or sections != () { colbreak() }
  }
}

#let report-title(body) = block(below: 0.8em, text(13pt, body))
#let report-note(body) = block(above: 0.6em, width: 100%, align(left, text(8.5pt, muted, body)))
#let report-alert(body) = block(
  width: 100%, inset: (x: 8pt, y: 6pt), spacing: 0.6em, fill: rgb("#fdf3dc"), stroke: (left: 2.5pt + rgb("#e69f00")), body,
)

#let report-table(columns, rows, body, note) = block(width: 100%, above: 0pt, below: 0pt, {
  set table(
    inset: (x: 0.45em, y: 3.2pt),
    stroke: (bottom: 0.3pt + rgb("#d5dbe1")),
  )
  set table.cell(breakable: false)
  set table.hline(stroke: 0.7pt + accent)
  show table.cell.where(y: 0): set text(accent, weight: "bold")
  show table.cell.where(y: 0): set align(bottom)
  align(left, body)
  report-note(note)
})

#block(below: 0.7em, text(21pt, accent, weight: "bold")[$title$])
