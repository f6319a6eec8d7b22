"""A model behind a small JSON API, with a page to try it on.

`app` has the routes, `guard` decides whose requests are answered, and `answers` turns a request into a prediction.
"""
