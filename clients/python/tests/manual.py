"""Reads the examples in the documentation, so that tests can run them."""

import re

from service import REPOSITORY_ROOT


def find_code_block(page_path, language, containing):
    page = (REPOSITORY_ROOT / page_path).read_text()
    blocks = re.findall(rf"^```{language}\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    (block,) = (block for block in blocks if containing in block)
    return block
