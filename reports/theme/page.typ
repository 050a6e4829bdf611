// The page is set in typst-show.typ.
