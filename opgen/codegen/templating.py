"""The Jinja environment for the templates beside this file."""

import jinja2

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("opgen.codegen"),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
    auto_reload=False,
)
