"""`python -m evolab.study` is `evolab study`."""

from evolab.cli.app import main

if __name__ == "__main__":
    main(only="study")
