"""From what happens on Gitea to a queued task: verify, normalise, screen, authorise, admit."""
