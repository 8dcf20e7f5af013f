"""The console: a web page on loopback, which is a client of the daemon.

The address after `#` names a view. static/main.js fetches its HTML from the same path under `/api`.

To add a view, write a module in views/ with a `routes` table, list it in `server._VIEWS`, and put its template
in templates/. `responses.view` serves HTML once or as a live feed, and `responses.action` serves a form or a
button with `data-post`. A view that needs a script of its own names it in `data-widget`; main.js lists those.
"""
