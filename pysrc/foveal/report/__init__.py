"""What people look at: a run's report, the page about a data set, and plots.

Pages are Jinja templates with inline SVG, which costs a run a fraction of what importing matplotlib would.
"""
