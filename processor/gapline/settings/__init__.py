"""One typed model of every setting, and how it is read."""
