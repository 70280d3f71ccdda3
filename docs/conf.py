from skrbf import __version__

project = "skrbf"
release = __version__
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc"]
exclude_patterns = ["_build", "results"]  # results are included by other pages
myst_heading_anchors = 3
numpydoc_show_class_members = False
autodoc_typehints = "none"
html_theme_options = {"page_width": "1200px"}
suppress_warnings = ["myst.header"]
