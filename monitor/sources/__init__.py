"""Where images come from: files, live feeds and archives. Each offers `Item`s to be read."""
