-- Leaves out of a document what does not apply to the study in hand.

-- A div or span of class "when" stays only if its attribute "is" holds: see docs/documents.md.
local function when(element)
  if not element.classes:includes("when") then
    -- A blank value arrives as a bare, empty span. One with a class may be a shortcode.
    return element == pandoc.Span({}) and {} or nil
  end
  local value = element.attributes.is
  if value == nil or value == "(withheld)" or value:match("{python}") then
    error('A "when" needs is="`{python} ...`", with a verdict or a fact that is not withheld.')
  end
  return (value == "[]{}" or value == "no" or value == "0") and {} or element.content
end

local function holds(div, kind)
  local found = false
  div:walk({ [kind] = function() found = true end })
  return found
end

-- A labelled cell whose plot or table is None takes no number. One that has a table takes its caption.
local function exhibit(div)
  if div.identifier:match("^fig%-") or div.identifier:match("^tbl%-") then
    if #div.content == 0 then
      return {}
    elseif div.attributes["tbl-cap"] and holds(div, "RawBlock") then
      local caption = pandoc.read(div.attributes["tbl-cap"], "markdown").blocks
      return pandoc.Div(div.content .. caption, pandoc.Attr(div.identifier))
    end
  end
end

-- A plot fills the width of the text, and takes the alt text of the div round it.
local function picture(div)
  local alt = div.attributes["fig-alt"]
  div.attributes["fig-alt"] = nil
  return div:walk({
    Image = function(image)
      if image.src:match("%-output%-%d+%.svg$") then
        image.attributes.width = image.attributes.width or "100%"
        image.attributes["fig-alt"] = image.attributes["fig-alt"] or alt
      end
      return image
    end,
  })
end

-- Jupyter gives each cell a random id, which would make every render differ.
local function without_random_id(div)
  if div.classes:includes("cell") and div.identifier:match("^%x+$") then
    div.identifier = ""
    return div
  end
end

local function is_blank(inlines)
  return #inlines:filter(function(inline) return inline.t ~= "Space" and inline.t ~= "SoftBreak" end) == 0
end

-- A paragraph whose words were all left out goes too, and so does a point's bullet.
local function paragraph(block)
  return is_blank(block.content) and {} or nil
end

local function bullets(list)
  list.content = list.content:filter(function(point) return #point > 0 end)
  return #list.content > 0 and list or {}
end

return {
  { Div = when, Span = when },
  { Para = paragraph, Plain = paragraph, BulletList = bullets, Div = exhibit },
  { Div = picture },
  { Div = without_random_id },
}
