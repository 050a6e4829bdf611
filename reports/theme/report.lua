local function length(cell)
  return utf8.len(pandoc.utils.stringify(cell.contents))
end

-- Shares of the page's width: room for a column's longest value, and for its label on two lines.
local function widths(result, header)
  local needs, total = {}, 0
  for at, cell in ipairs(header) do
    local need = length(cell) / 2
    for word in pandoc.utils.stringify(cell.contents):gmatch("[^%s-]+") do
      need = math.max(need, 1.15 * utf8.len(word))
    end
    for _, row in ipairs(result.bodies[1].body) do
      need = math.max(need, math.min(length(row.cells[at]), #header > 3 and 36 or 90))
    end
    needs[at] = need + 2.5
    total = total + needs[at]
  end
  for at, need in ipairs(needs) do
    needs[at] = total < 100 and (need + (100 - total) / #needs) / 100 or need / total
  end
  return needs
end

-- Reads great_tables' HTML into Pandoc tables. Quarto would do so too, but for PDF it starts a process a table.
local function as_table(block)
  if block.format ~= "html" or not block.text:match('^<table class="gt_table"') then
    return nil
  end
  local result = pandoc.read(block.text, "html").blocks[1]
  local header = result.head.rows[#result.head.rows].cells
  local shares = quarto.doc.is_format("typst") and widths(result, header) or {}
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
