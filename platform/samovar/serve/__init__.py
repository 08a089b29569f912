"""``samovar serve``: a supervisor, and the web, worker and beat processes under it."""
