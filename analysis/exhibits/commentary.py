"""The actuary's Markdown, written out again so that Quarto reads it as plain Markdown and no more.

Left as it is, `$5 to $8` would turn into mathematics, and `@name` into a citation.
"""

import re
import textwrap
from collections.abc import Callable
from urllib.parse import quote, unquote

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from analysis.exhibits.text import escape

_FORMS = {"paragraph": "{}\n\n", "heading": "**{}**\n\n", "strong": "**{}**", "em": "*{}*"}
_FORMS |= {"softbreak": " ", "hardbreak": "\\\n", "th": "{}|", "td": "{}|", "tr": "|{}\n", "table": "{}\n"}


def rewritten(text: str, place_picture: Callable[[str], str]) -> str:
    """`place_picture` gives the address on the site of a picture that the text shows."""

    def write(node: SyntaxTreeNode) -> str:
        if node.type in ("text", "code_inline"):
            return re.sub(r"\S+", lambda word: escape(word[0]), node.content)
        if node.type in ("fence", "code_block"):
            return "\\\n".join(filter(None, map(escape, node.content.splitlines()))) + "\n\n"
        parts = list(map(write, node.children))
        inner = "".join(parts)
        if node.type == "image":
            return f"![{inner}]({place_picture(unquote(str(node.attrs['src'])))})"
        if node.type == "link" and re.match(r"https?:|mailto:|#", address := str(node.attrs["href"])):
            return f"[{inner}]({quote(address, safe='%:/?#=&@+')})"
        if node.type in ("bullet_list", "ordered_list"):
            mark = "-   " if node.type == "bullet_list" else "1.  "
            return "".join(mark + textwrap.indent(part, "    ").lstrip() for part in parts)
        if node.type == "blockquote":
            return textwrap.indent(inner.strip(), "> ", lambda line: True) + "\n\n"
        if node.type == "thead":
            return f"{inner}|{'---|' * len(node.children[0].children)}\n"
        return _FORMS.get(node.type, "{}").format(inner)

    return write(SyntaxTreeNode(MarkdownIt("commonmark", {"html": False}).enable("table").parse(text)))
