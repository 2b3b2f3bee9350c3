"""The SavedModel and its signatures, publishing it, and serving it over REST."""
