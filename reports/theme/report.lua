local function length(cell)
  return utf8.len(pandoc.utils.stringify(cell.contents))
end

-- In points. A figure is about half as wide as its type is high.
local PAGE_WIDTH, LARGEST_TYPE, SMALLEST_TYPE, FIGURE_WIDTH = 487, 9.2, 5.5, 0.48

local function longest_word(cell)
  local most = 0
  for word in pandoc.utils.stringify(cell.contents):gmatch("[^ %-]+%-?") do
    most = math.max(most, utf8.len(word))
  end
  return most
end

-- Each column's share of the page, and the size of type. A column needs room for its longest word, and would
-- like room for its longest value and for its label on two lines. The type shrinks until the needs are met.
local function fit(result, header)
  local needs, likes, needed, liked = {}, {}, 0, 0
  for at, cell in ipairs(header) do
    local need, like = 1.1 * longest_word(cell), length(cell) / 2
    for _, row in ipairs(result.bodies[1].body) do
      need = math.max(need, math.min(longest_word(row.cells[at]), 24))
      like = math.max(like, math.min(length(row.cells[at]), #header > 3 and 36 or 90))
    end
    needs[at], likes[at] = need + 2, math.max(need, like) + 2.5
    needed, liked = needed + needs[at], liked + likes[at]
  end
  local function size_for(characters)
    return PAGE_WIDTH / (characters * FIGURE_WIDTH)
  end
  local size = math.min(LARGEST_TYPE, size_for(needed), math.max(size_for(liked), 8.3))
  local room, shares = PAGE_WIDTH / (size * FIGURE_WIDTH), {}
  for at in ipairs(header) do
    local squeezed = needs[at] + (likes[at] - needs[at]) * (room - needed) / (liked - needed)
    shares[at] = (room >= liked and likes[at] + (room - liked) / #header or squeezed) / room
  end
  return shares, size
end

-- Reads great_tables' HTML into Pandoc tables. Quarto would do so too, but for PDF it starts a process a table.
local function as_table(block)
  if block.format ~= "html" or not block.text:match('^<table class="gt_table"') then
    return nil
  end
  local result = pandoc.read(block.text, "html").blocks[1]
  local header = result.head.rows[#result.head.rows].cells
  local shares, size = {}, nil
  if quarto.doc.is_format("typst") then
    shares, size = fit(result, header)
  end
  for at, cell in ipairs(header) do
    local side = cell.classes:includes("gt_right") and pandoc.AlignRight or pandoc.AlignLeft
    result.colspecs[at] = { side, shares[at] }
  end
  local notes = pandoc.Blocks({})
  for _, row in ipairs(result.foot.rows) do
    notes:extend(row.cells[1].contents)
  end
  result.foot = pandoc.TableFoot()
  result.attr = pandoc.Attr("", { "report-table" })
  if not quarto.doc.is_format("typst") then
    return { pandoc.Div(result, { class = "report-scroll", tabindex = "0" }), pandoc.Div(notes, { class = "report-note" }) }
  end
  for _, row in ipairs(result.bodies[1].body) do
    for _, cell in ipairs(row.cells) do
      local fill = (cell.attributes.style or ""):match("background%-color: *(#%x+)")
      cell.attributes = fill and { ["typst:fill"] = ('rgb("%s")'):format(fill) } or {}
    end
  end
  result.classes:insert("typst:no-figure")
  local opening = ("#report-table(%d, %d)["):format(#result.colspecs, #result.bodies[1].body)
    .. ("#set text(%.1fpt, hyphenate: %s)\n"):format(math.max(size, SMALLEST_TYPE), size < SMALLEST_TYPE)
  -- Written out now, so that Quarto's many passes do not walk every cell.
  local blocks = pandoc.Blocks({ pandoc.RawBlock("typst", opening .. pandoc.write(pandoc.Pandoc(result), "typst") .. "][") })
  return blocks .. notes .. { pandoc.RawBlock("typst", "]") }
end

-- A div of class report-alert becomes a call of the Typst function of that name, and so on.
local function as_typst(div)
  local class = div.classes[1]
  if quarto.doc.is_format("typst") and class and class:match("^report%-%a+$") then
    return pandoc.Blocks({ pandoc.RawBlock("typst", "#" .. class .. "[") }) .. div.content .. { pandoc.RawBlock("typst", "]") }
  end
end

-- The study's title goes in the PDF's own name and on each of its pages.
local function name_the_study(document)
  document:walk({
    Div = function(div)
      if div.classes[1] == "report-title" and not document.meta.study then
        document.meta.study = pandoc.Inlines({ pandoc.Str(pandoc.utils.stringify(div)) })
      end
    end,
  })
  return document
end

return { { Pandoc = name_the_study }, { Div = as_typst }, { RawBlock = as_table } }
