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
#let floats(mark) = {
  let room = page.height - margin.bottom - mark.location().position().y
  mark.value.whole and mark.value.needs > room and room > 6cm
}
#show figure: it => context {
  // Numbered from out here, since Typst may stop moving figures before their places have settled.
  let number = if it.numbering != none { numbering(it.numbering, ..it.counter.at(it.location())) }
  show figure.caption: caption => block(width: 100%, sticky: caption.position == top, align(left, text(9.3pt)[
    #text(accent, weight: "bold")[#it.supplement #number.] #caption.body
  ]))
  let body = block(breakable: false, above: 1em, below: 1.1em, it)
  let needs = measure(body, width: page.width - 2 * margin.x).height + 1em.to-absolute()
  let whole = it.kind == "quarto-float-fig" or needs <= 10cm
  block(height: 0pt, above: 0pt, below: 0.8em)[#metadata((kind: it.kind, needs: needs, whole: whole)) <before-figure>]
  context {
    let marks = query(selector(<before-figure>).before(here())).filter(mark => mark.value.kind == it.kind)
    let alongside = marks.filter(mark => mark.location().page() == marks.last().location().page())
    // It waits for any before it that has floated, so that they stay in order.
    let waits = alongside.len() > 1 and alongside.slice(0, -1).any(floats)
    if not whole { if waits { place.flush() }; it }
    else if waits or alongside.any(floats) { place(if waits { top } else { auto }, float: true, clearance: 1.5em, body) }
    else { body }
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
