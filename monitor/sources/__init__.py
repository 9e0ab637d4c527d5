"""Where images come from. Every source offers `Item`s."""
