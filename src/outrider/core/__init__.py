"""The types and the pure logic that every other layer builds on. Nothing here does I/O.

What the layers exchange is in `events`, `options`, `questions`, `replies/`, `runtime`, `states` and `errors`, and
the limits that they keep are in `limits`. The other modules each read one kind of text (`diff/`, `model_lists`,
`repository_urls`), hide secrets (`redaction`), judge a check (`edited_check_scripts`, `added_tests`,
`missing_dependencies`) or word something for people (`wording`, `summaries`, `next_steps`).
"""
