"""What all figures share. A section fills a `Chart`, `layout` positions it, and `svg` or `export` writes it.

Only `export` imports matplotlib's `Figure` and `Axes`, which take longer to import and construct than the rest of a
small report. The other modules use its tick locators, paths, markers and fonts.
"""
