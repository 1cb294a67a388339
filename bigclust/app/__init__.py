"""`bigclust review`: a local server over a finished folder, and the page in `static/` that talks to it."""
