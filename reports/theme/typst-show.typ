#let accent = rgb("#17466b")
#let muted = rgb("#566270")

#set document(title: [$title$], date: none)
#set text(font: "Libertinus Serif", size: 10.5pt, lang: "en", region: "GB", fill: rgb("#1d2733"), hyphenate: false)
#set par(leading: 0.55em, spacing: 0.85em)
#set list(spacing: 0.6em, marker: text(accent)[•])
#set page(
  paper: "a4",
  margin: (x: 1.9cm, top: 1.7cm, bottom: 1.9cm),
  footer: context text(8.5pt, muted)[$title$ #h(1fr) #counter(page).display("1 of 1", both: true)],
)

#show heading: set text(accent)
#show heading.where(level: 1): set text(14pt)
#show heading.where(level: 1): set block(above: 1.5em, below: 0.7em)
#show heading.where(level: 2): set text(11.5pt)
#show heading.where(level: 2): set block(above: 1em, below: 0.55em)
#show figure: set block(above: 1.1em, below: 1.2em, breakable: true)
#show figure.where(kind: "quarto-float-fig"): set block(breakable: false)
#show figure.caption: it => block(width: 100%, sticky: it.position == top, align(left, text(9.5pt)[
  #text(accent, weight: "bold")[#it.supplement #context it.counter.display(it.numbering).] #it.body
]))

#let report-title(body) = block(below: 0.6em, text(13pt, body))
#let report-note(body) = block(above: 0.6em, width: 100%, align(left, text(8.5pt, muted, body)))
#let report-alert(body) = block(
  width: 100%, inset: (x: 8pt, y: 6pt), spacing: 0.6em, fill: rgb("#fdf3dc"), stroke: (left: 2.5pt + rgb("#e69f00")), body,
)

// A short table stays on one page. A long one breaks, and repeats its header.
#let report-table(columns, rows, body, note) = block(breakable: rows > 16, width: 100%, above: 0pt, below: 0pt, {
  set text(if columns > 13 { 6pt } else if columns > 8 { 8.5pt } else { 9.5pt })
  set table(
    inset: (x: if columns > 13 { 1.5pt } else { 5pt }, y: 3.4pt),
    stroke: (bottom: 0.3pt + rgb("#d5dbe1")),
  )
  set table.hline(stroke: 0.7pt + accent)
  show table.cell.where(y: 0): set text(accent, weight: "bold")
  show table.cell.where(y: 0): set align(bottom)
  align(left, body)
  report-note(note)
})

#block(below: 0.7em, text(21pt, accent, weight: "bold")[$title$])
