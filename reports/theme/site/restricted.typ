#set page(foreground: place(top + center, dy: 0.7cm, text(9.5pt, rgb("#a4161a"), weight: "bold")[{{ warning }}]))
