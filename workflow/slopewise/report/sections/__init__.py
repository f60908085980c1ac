"""One module for each section of the report: its `Section` record, the type of its data, and its figures.

`registry` collects the sections, and `pipeline.report_data` computes their data.
"""
