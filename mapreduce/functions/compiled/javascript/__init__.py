"""The front end for JavaScript: from a function's text to a tree of nodes."""
