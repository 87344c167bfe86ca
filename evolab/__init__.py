"""Learn whether one method really beats another on your images."""
