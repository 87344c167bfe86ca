"""From a TOML file and options to typed specs."""
